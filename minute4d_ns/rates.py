"""Learning rates. They are far above the usual ones, as runs are short, and each Gaussian has its own."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.fit.footage import Footage
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import DC, Harmonics

PLAIN, PIXELS, PIXELS_PER_LIFETIME, LIFETIMES = range(4)


def row_rates(harmonics: Harmonics, device: torch.device) -> tuple[Float[Tensor, "D"], Int[Tensor, "D"]]:
    """For each row of the table, a rate and its unit."""
    rows = [
        *[(0.4, PIXELS)] * 3,
        *[(0.06, PLAIN)] * 3,
        *[(0.03, PLAIN)] * 4,
        (0.15, PLAIN),
        *[(0.5, PIXELS_PER_LIFETIME)] * 3,
        (0.04, LIFETIMES),
        (0.04, PLAIN),
        *[(0.025 / DC, PLAIN)] * 3,
        *[(0.008 / DC, PLAIN)] * (harmonics.size - 3),
    ]
    rates, units = zip(*rows, strict=True)
    return torch.tensor(rates, device=device), torch.tensor(units, device=device)


def units(gaussians: Gaussians4D, footage: Footage) -> Float[Tensor, "4 N"]:
    eyes = torch.stack([camera.position for camera in footage.cameras])
    nearest = torch.bucketize(gaussians.times[:, 0], torch.tensor(footage.frames[:-1], device=eyes.device))
    pixel = (gaussians.means - eyes[nearest]).norm(dim=1) / footage.cameras[0].intrinsics[0, 0]
    duration = gaussians.log_durations[:, 0].exp().clamp(1, footage.frames[-1] - footage.frames[0] + 1)
    # The longer a Gaussian lives, the more steps it gets, and the more pictures it must reconcile.
    return torch.stack([torch.ones_like(pixel), pixel, pixel / duration, duration]) * duration**-0.2


def decay(progress: float) -> float:
    return 0.1 ** (progress**2.0)
