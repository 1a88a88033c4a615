"""A whole CPU training step, over a baseline rasteriser's forward and backward pass on the same projected Gaussians.

Every step of a run without seg-track is timed, density control and pose refinement included. The baseline runs after
every 50th.
"""

import importlib
import sys
import time
from pathlib import Path
from statistics import fmean
from types import ModuleType

import numpy as np
import torch

from benchmarks.common import HOLDOUT_EVERY, parser
from dataparsers.formats import read_video
from minute4d_ns.fit import Fit
from minute4d_ns.settings import Minute4DSettings
from splat4d.render.cpu import splats as record
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.simd import LOG2E
from splat4d.splits import split

EVERY = 50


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
    steps, baselines = [], []
    for step in range(fit.steps):
        start = time.perf_counter()
        fit.step(step)
        steps.append(time.perf_counter() - start)
        if step % EVERY == 0:
            baselines.append(time_baseline(module, fit._rasterizer))
    ours, theirs = fmean(steps[1:]), fmean(baselines[1:])  # the first of each compiles
    return f"step {1e3 * ours:.1f} ms, baseline {1e3 * theirs:.1f} ms, ratio {ours / theirs:.2f}"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--baseline", type=Path, required=True, help="simd_raster.py")
    print(measure(**vars(options.parse_args())))
