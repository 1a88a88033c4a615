"""Learning rates. They are far above the usual ones, as runs are short, and each Gaussian has its own."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.fit.footage import Footage
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import DC, Harmonics

PLAIN, PIXELS, PIXELS_PER_LIFETIME, LIFETIMES = range(4)
BETAS = 0.6, 0.9
"""Adam's. Most Gaussians get a few dozen steps in all, so its memory is short."""
LONG = 64
"""Frames. Past this duration, noise limits a Gaussian more than the number of its steps does."""


def row_rates(harmonics: Harmonics, device: torch.device) -> tuple[Float[Tensor, "D"], Int[Tensor, "D"]]:
    """For each row of the table, a rate and its unit."""
    rows = [
        *[(0.12, PIXELS)] * 3,  # mean
        *[(0.12, PLAIN)] * 3,  # log scale
        *[(0.015, PLAIN)] * 4,  # quaternion
        (0.3, PLAIN),  # opacity logit
        *[(0.15, PIXELS_PER_LIFETIME)] * 3,  # velocity
        (0.08, LIFETIMES),  # time
        (0.08, PLAIN),  # log duration
        *[(0.02 / DC, PLAIN)] * 3,  # colour
        *[(0.012 / DC / harmonics.size**0.5, PLAIN)] * (harmonics.size - 3),  # higher harmonics, whose noise adds up
    ]
    rates, units = zip(*rows, strict=True)
    return torch.tensor(rates, device=device), torch.tensor(units, device=device)


def units(gaussians: Gaussians4D, footage: Footage) -> Float[Tensor, "4 N"]:
    """What each of the four units means for each Gaussian."""
    eyes = torch.stack([camera.position for camera in footage.cameras])
    nearest = torch.bucketize(gaussians.times[:, 0], torch.tensor(footage.frames[:-1], device=eyes.device))
    distances = (gaussians.means.T - eyes.T.index_select(1, nearest)).square().sum(0).sqrt()
    pixel = distances / footage.cameras[0].intrinsics[0, 0]
    duration = gaussians.log_durations[:, 0].exp().clamp(1, len(footage))
    # The longer a Gaussian lives, the more steps it gets, and the more pictures it must reconcile.
    slowing = duration**-0.1 * (duration / LONG).clamp(min=1) ** -0.4
    return torch.stack([torch.ones_like(pixel), pixel, pixel / duration, duration]) * slowing


def decay(progress: float) -> float:
    """Nearly flat while the Gaussians are still being split, then steep."""
    return 0.15 ** (progress**4)
