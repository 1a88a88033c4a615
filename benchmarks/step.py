"""The CPU step's three ratios: its rasteriser against a baseline, its share outside kernels, and its gain from threads.

Every step of a run without seg-track is timed, density control and pose refinement included. After every 50th, both
rasterisers draw the same projected Gaussians. In the last fifth of the run, every other ten steps have one thread.
"""

import importlib
import sys
import time
from pathlib import Path
from statistics import fmean
from types import ModuleType
from unittest.mock import patch

import numba
import numpy as np
import torch

from benchmarks.common import HOLDOUT_EVERY, parser
from dataparsers.formats import read_video
from minute4d_ns.fit import Fit
from minute4d_ns.settings import Minute4DSettings
from splat4d.render.conventions import PLANES, TALLIES
from splat4d.render.cpu import splats as record
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.simd import LOG2E
from splat4d.splits import split

EVERY = 50


class KernelClock:
    """In place of the lock that each kernel takes."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds.append(time.perf_counter() - self._start)


def time_ours(fit: Fit, rasterizer: CpuRasterizer, index: int, clock: KernelClock) -> tuple[float, float]:
    """A forward and a backward pass; and the same without projection, which the baseline is spared."""
    tally, grads = torch.zeros(TALLIES, len(fit.gaussians)), torch.rand(PLANES, *fit.footage.depths.shape[1:])
    clock.seconds.clear()
    start = time.perf_counter()
    rasterizer.forward(fit.gaussians, fit.footage.cameras[index], fit.footage.frames[index])
    rasterizer.backward(grads, grads[0], tally)
    seconds = time.perf_counter() - start
    return seconds, seconds - clock.seconds[0] - clock.seconds[-1]


def time_baseline(baseline: ModuleType, rasterizer: CpuRasterizer) -> float:
    """On the splats that `rasterizer` drew last."""
    in_view = np.unpackbits(rasterizer._in_view.astype("<u2").view(np.uint8), bitorder="little")
    drawn, ours = rasterizer._splats[np.flatnonzero(in_view)], rasterizer._blended[-1][:3].transpose(1, 2, 0)
    splats, depths = drawn[:, : record.Z].copy(), drawn[:, record.Z].copy()
    ux, uy, vy = drawn[:, record.UX : record.VY + 1].T
    splats[:, record.UX : record.VY + 1] = np.stack([ux * ux, ux * uy, uy * uy + vy * vy], 1) * (2 / LOG2E)
    splats[:, record.LOG2_OPACITY] = np.exp2(splats[:, record.LOG2_OPACITY])
    start = time.perf_counter()
    image, gradients = baseline.rasterize(splats, depths, ours.shape[1], ours.shape[0])
    gradients(image)
    seconds = time.perf_counter() - start
    assert np.abs(image - ours).mean() < 1e-3, "the baseline drew another picture"
    return seconds


def measure(data: Path | None, downscale_factor: float, baseline: Path) -> str:
    sys.path.append(str(baseline.parent))
    module = importlib.import_module(baseline.stem)
    fit = Fit(split(read_video(data), downscale_factor, None, HOLDOUT_EVERY), Minute4DSettings(), torch.device("cpu"))
    clock, threads, steps, passes, late = KernelClock(), numba.get_num_threads(), [], [], ([], [])
    with patch("splat4d.kernels._ONE_AT_A_TIME", clock):
        for step in range(fit.steps):
            is_late = 0.8 * fit.steps < step < fit.steps - 1
            alone = is_late and step // 10 % 2 == 1
            for library in numba, torch:
                library.set_num_threads(1 if alone else threads)
            clock.seconds.clear()
            start = time.perf_counter()
            fit.step(step)
            seconds = time.perf_counter() - start
            if is_late:
                late[alone].append(seconds)
            if not alone:
                steps.append((seconds, sum(clock.seconds)))
            if step % EVERY == 0 and not alone:
                ours = time_ours(fit, fit._rasterizer, step % len(fit.footage), clock)
                passes.append((*ours, time_baseline(module, fit._rasterizer)))
    # The first of each compiles.
    (whole, in_kernels), (ours, blending, theirs) = np.mean(steps[1:], 0), np.mean(passes[1:], 0)
    return (
        f"step {1e3 * whole:.1f} ms, baseline {1e3 * theirs:.1f} ms, ratio {whole / theirs:.2f}\n"
        f"rasteriser {theirs / blending:.2f} times as fast as the baseline, {theirs / ours:.2f} with projection\n"
        f"outside kernels {1 - in_kernels / whole:.1%} of a step\n"
        f"{threads} threads {fmean(late[True]) / fmean(late[False]):.2f} times as fast as one"
    )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--baseline", type=Path, required=True, help="simd_raster.py")
    print(measure(**vars(options.parse_args())))
