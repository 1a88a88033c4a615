"""What the benchmarks share."""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from minute4d_ns.fit import Fit
from minute4d_ns.settings import Minute4DSettings
from splat4d.prepare.completion import complete
from splat4d.prepare.settings import PreparationSettings
from splat4d.recording import Recording
from splat4d.render.device import usable_device
from splat4d.splits import Splits, split

HOLDOUT_EVERY = 8
DEFAULTS = PreparationSettings()


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, help="a recording; without it, the demo scene")
    options.add_argument("--downscale-factor", type=float, default=1)
    return options


def prepared(
    recording: Recording,
    downscale_factor: float = 1,
    holdout_every: int | None = None,
    settings: PreparationSettings = DEFAULTS,
) -> Splits:
    """As `video-data` gives it."""
    completion = partial(complete, settings=settings, device=usable_device())
    return split(recording, downscale_factor, None, holdout_every, completion)


def now(device: torch.device) -> float:
    """Once the device has finished its work."""
    torch.get_device_module(device).synchronize()
    return time.perf_counter()


def run_steps(method: Any, device: torch.device) -> float:
    """Their seconds. The first, which may compile kernels, is left out."""
    method.step(0)
    start = now(device)
    for step in range(1, method.steps):
        method.step(step)
    return now(device) - start


def train(
    splits: Splits, settings: Minute4DSettings, device: torch.device, steps: int | None = None
) -> tuple[Fit, float]:
    torch.manual_seed(0)
    fit = Fit(splits, settings, device, steps)
    return fit, run_steps(fit, device)
