"""MotionSplicer with each kind of discovery, and the paper's four ablations, which start from its own."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.common import parser, run_steps
from benchmarks.rig_scores import part_overlaps, score
from dataparsers.formats import read_rig
from motionsplicer_ns.fit import Fit
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.demo.film import RIG_SHOOT
from splat4d.render.device import usable_device
from splat4d.splits import split_rig

PAPER = MotionSplicerSettings(discovery="sam")
VARIANTS = {
    "motion": MotionSplicerSettings(discovery="motion"),
    "sam": PAPER,
    "sam2-only": replace(PAPER, unify_and_split=False),
    "no-difference-image": replace(PAPER, difference_image=False),
    "no-grid": replace(PAPER, grid=False),
    "no-replay": replace(PAPER, replay=False),
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--frames", type=int, nargs=2)
    options.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    given, device = options.parse_args(), usable_device()
    recording = read_rig(given.data)
    splits = split_rig(recording, given.downscale_factor, given.frames)
    for name in given.variants:
        torch.manual_seed(0)
        fit = Fit(splits, VARIANTS[name], device)
        run_steps(fit, device)
        line = f"{name}: {score(fit.scene, splits)}"
        if not given.data:
            overlaps = part_overlaps(fit.scene, splits, RIG_SHOOT, recording.downscaled(given.downscale_factor))
            line += f", IoU {np.mean([*overlaps.values()]):.3f}"
        print(line, flush=True)
