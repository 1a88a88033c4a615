"""Each camera's colour gain and vignetting. Without them, the scene would grow a tinted veil before each lens."""

from dataclasses import replace

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from splat4d.camera import Camera
from splat4d.scene.corrections import Corrections
from splat4d.scene.look import slants

STRIDE, SPACING = 0.3, 6
"""The share of the way to one picture's best fit, and the pixels between those that are compared."""
OUTLIER = 0.05
FALLOFFS, FEWEST_CAMERAS = (-0.1, 1.0), 8
"""Fewer cameras share too little of the background to tell its shading from their vignetting."""


class Exposures:
    def __init__(self, cameras: list[Camera]) -> None:
        self._mean_slants = torch.stack([torch.add(*slants(camera)).mean() for camera in cameras])[:, None]
        self._limits = FALLOFFS if len(cameras) >= FEWEST_CAMERAS else (0, 0)
        self._blank = Corrections.blank(list(range(len(cameras)))).to(self._mean_slants.device)
        self.resume(self._blank)

    def resume(self, corrections: Corrections) -> None:
        self.log_gains, self.falloffs = corrections.log_gains.clone(), corrections.falloffs.clone()

    @property
    def corrections(self) -> Corrections:
        return replace(self._blank, log_gains=self.log_gains, falloffs=self.falloffs)

    @property
    def mean_gains(self) -> Float[Tensor, "C 3"]:
        """Over each picture."""
        return (self.log_gains - self.falloffs * self._mean_slants).exp()

    def learn(
        self, index: int, camera: Camera, picture: UInt8[Tensor, "3 H W"], shaded: Float[Tensor, "3 H W"]
    ) -> None:
        """From a whole picture, and its render with the vignetting but not the gain."""
        seen, drawn = picture[:, ::SPACING, ::SPACING] / 255, shaded[:, ::SPACING, ::SPACING]
        drawn = drawn * self.log_gains[index, :, None, None].exp()
        across, down = (axis[::SPACING] for axis in slants(camera))
        residual, slope = (seen - drawn).mean(0), drawn.mean(0) * (self._mean_slants[index] - across - down)
        trusted = slope / (1 + (residual / OUTLIER) ** 2)
        wanted = self.falloffs[index] + STRIDE * (trusted * residual).sum() / ((trusted * slope).sum() + 1e-6)
        change = wanted.clamp(*self._limits) - self.falloffs[index]
        self.falloffs[index] += change
        brighter = ((seen.sum((1, 2)) + 1) / (drawn.sum((1, 2)) + 1)).log()
        self.log_gains[index] += STRIDE * brighter + change * self._mean_slants[index]
        self.log_gains -= self.mean_gains.log().mean(0)  # so that a new view needs no gain
