"""Gaussians that neither move nor fade, from the fields of a plain splat."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.scene.gaussians import COLOUR, FOREVER, Gaussians4D
from splat4d.scene.harmonics import Harmonics


def static_gaussians(
    means: Float[Tensor, "N 3"],
    log_scales: Float[Tensor, "N 3"],
    quaternions: Float[Tensor, "N 4"],
    opacity_logits: Float[Tensor, "N"],
    coefficients: Float[Tensor, "N K"],
) -> Gaussians4D:
    """All background, on the CPU. The number of coefficients gives the degree of the harmonics."""
    harmonics = Harmonics(math.isqrt(coefficients.shape[1] // 3) - 1, 0, 0, 0)
    gaussians = Gaussians4D(torch.zeros(COLOUR + harmonics.size, len(means)), torch.zeros(len(means)).int(), harmonics)
    gaussians.means[:], gaussians.log_scales[:], gaussians.quaternions[:] = means, log_scales, quaternions
    gaussians.opacity_logits[:, 0], gaussians.coefficients[:] = opacity_logits, coefficients
    gaussians.log_durations[:] = FOREVER
    return gaussians
