"""The real `ns-train minute4d`, start to finish: time, peak memory, and the PSNR of what `ns-render dataset` writes.

Other flags go to `ns-train`.
"""

import gzip
import io
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from huggingface_hub.constants import HF_HOME
from platformdirs import user_cache_path

from benchmarks.common import HOLDOUT_EVERY, parser
from dataparsers.formats import read_video
from splat4d import metrics

LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
"""A process starts with its parent's peak memory as its own, so its parent has to be a small one."""
GSPLAT_BUILD = user_cache_path("torch_extensions")


def empty_cache(folder: Path) -> dict[str, str]:
    """Variables with which no prepared stage is reused, but the models and gsplat's build are."""
    cache = Path(tempfile.mkdtemp(prefix="cache", dir=folder))
    GSPLAT_BUILD.mkdir(parents=True, exist_ok=True)
    (cache / GSPLAT_BUILD.name).symlink_to(GSPLAT_BUILD)
    return {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": str(cache)}


def run(folder: Path, command: str, *arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    environment = os.environ | empty_cache(folder)
    start, words = time.perf_counter(), [Path(sysconfig.get_path("scripts"), command), *map(str, arguments)]
    with (folder / "log").open("w") as log:
        result = subprocess.run(
            [sys.executable, "-c", LAUNCHER, *words], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log
        )
    if result.returncode:
        raise SystemExit((folder / "log").read_text())
    return time.perf_counter() - start, int(result.stdout) * 1024 / 1e9


def measure(data: Path | None, downscale_factor: float, keep: Path | None, flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder, source = keep or Path(name), ["--data", data.absolute()] if data else []
        options = "video-data", "--downscale-factor", downscale_factor, "--holdout-every", HOLDOUT_EVERY
        seconds, gigabytes = run(folder, "ns-train", "minute4d", *source, *flags, "--vis", "tensorboard", *options)
        (config,) = folder.glob("outputs/*/*/*/config.yml")
        run(
            folder,
            "ns-render",
            "dataset",
            "--load-config",
            config,
            "--split",
            "test",
            "--rendered-output-names",
            "raw-rgb",
        )
        views, pairs = read_video(data).downscaled(downscale_factor).views, []
        for file in folder.glob("renders/test/raw-rgb/*.npy.gz"):
            rendered, truth = (
                np.load(io.BytesIO(gzip.decompress(file.read_bytes()))),
                views[int(file.name.split(".")[0])].image(),
            )
            pairs.append((torch.from_numpy(rendered), torch.from_numpy(truth) / 255))
    psnr, ssim = (fmean(metric(*pair) for pair in pairs) for metric in (metrics.psnr, metrics.ssim))
    return f"{psnr:.2f} dB and SSIM {ssim:.3f} on {len(pairs)} held-out frames, {seconds:.0f} s, {gigabytes:.2f} GB"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--keep", type=Path, help="an empty folder, in which to leave the run")
    given, flags = options.parse_known_args()
    print(measure(given.data, given.downscale_factor, given.keep, flags))
