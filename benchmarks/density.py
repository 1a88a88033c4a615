"""Loss-guided against gradient density control: time, peak memory, count and held-out PSNR, each in its own process.

Both run for the default steps. The loss-guided rule then runs for fewer, until it falls below the other's PSNR.
"""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Literal

from benchmarks.common import HOLDOUT_EVERY, parser, train
from dataparsers.formats import read_video
from minute4d_ns.settings import Minute4DSettings
from splat4d.metrics import mean_psnr
from splat4d.render.device import usable_device
from splat4d.splits import split

SHORTER = 1, 0.8, 0.6, 0.4, 0.3, 0.2


def run(
    data: Path | None, downscale_factor: float, rule: Literal["loss", "gradient"], steps: int | None
) -> tuple[float, int]:
    splits = split(read_video(data), downscale_factor, None, HOLDOUT_EVERY)
    fit, seconds = train(splits, Minute4DSettings(density=rule), usable_device(), steps)
    psnr, gigabytes = (
        mean_psnr(fit.scene, splits.held_out.views),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    )
    print(
        f"| {rule} | {fit.steps:,} | {seconds:.0f} s | {gigabytes:.2f} GB | {len(fit.gaussians):,} | {psnr:.2f} dB |",
        flush=True,
    )
    return psnr, fit.steps


def run_apart(*arguments: object) -> tuple[float, int]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run, *arguments).result()


if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    print("| rule | steps | time in steps | peak memory | Gaussians | PSNR |\n|---|---|---|---|---|---|", flush=True)
    goal, steps = run_apart(given.data, given.downscale_factor, "gradient", None)
    for share in SHORTER:
        if run_apart(given.data, given.downscale_factor, "loss", round(share * steps))[0] < goal:
            break
