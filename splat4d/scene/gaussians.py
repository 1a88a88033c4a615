"""4D Gaussians, and the 3D Gaussians that they are at one moment.

A mean, a velocity, a duration and a 3D covariance C describe the same Gaussian as the 4D covariance
[[C + d² v vᵀ, d² v], [d² vᵀ, d²]], and are already its slice. Time is in source frames.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.scene.harmonics import DC, Harmonics, spherical_basis

# The first row of each field in the table. Quaternions are wxyz, of any length.
MEAN, LOG_SCALE, QUATERNION, OPACITY_LOGIT, VELOCITY, TIME, LOG_DURATION, COLOUR = 0, 3, 6, 10, 11, 14, 15, 16

LIFETIME = math.sqrt(2 * math.log(20))
"""Durations from its time at which a Gaussian has faded to a twentieth, and is dropped."""
FOREVER = 30.0
"""The log duration of a Gaussian that never fades."""


def _field(start: int, stop: int | None) -> property:
    return property(lambda self: self.table[start:stop].T)


@dataclass(frozen=True)
class Gaussians3D:
    means: Float[Tensor, "N 3"]
    quaternions: Float[Tensor, "N 4"]
    scales: Float[Tensor, "N 3"]
    opacities: Float[Tensor, "N"]
    coefficients: Float[Tensor, "N S 3"]
    """Of spherical harmonics."""
    alive: Bool[Tensor, "N"]

    def colours(self, eye: Float[Tensor, "3"]) -> Float[Tensor, "N 3"]:
        """Colour moves no Gaussian: the direction carries no gradient."""
        directions = self.coefficients.shape[1]
        if directions == 1:
            return (DC * self.coefficients[:, 0] + 0.5).clamp(min=0)
        towards = torch.nn.functional.normalize(self.means.detach() - eye, dim=1)
        basis = torch.stack(spherical_basis(*towards.T)[:directions], 1)
        return ((basis[..., None] * self.coefficients).sum(1) + 0.5).clamp(min=0)


@dataclass(frozen=True)
class Gaussians4D:
    table: Float[Tensor, "D N"]
    """A column for each Gaussian, so that sixteen neighbours are one vector load and Adam is one kernel."""
    parts: Int[Tensor, "N"]
    """0 is the background."""
    harmonics: Harmonics

    # Views of the table, shaped [N, k].
    means = _field(MEAN, LOG_SCALE)
    log_scales = _field(LOG_SCALE, QUATERNION)
    quaternions = _field(QUATERNION, OPACITY_LOGIT)
    opacity_logits = _field(OPACITY_LOGIT, VELOCITY)
    velocities = _field(VELOCITY, TIME)
    times = _field(TIME, LOG_DURATION)
    log_durations = _field(LOG_DURATION, COLOUR)
    coefficients = _field(COLOUR, None)

    @property
    def mean_colours(self) -> Float[Tensor, "N 3"]:
        """Over all directions and times."""
        return DC * self.coefficients[:, :3] + 0.5

    def __len__(self) -> int:
        return self.table.shape[1]

    def __getitem__(self, index: Int[Tensor, "M"]) -> "Gaussians4D":
        return replace(self, table=columns(self.table, index), parts=self.parts[index])

    def to(self, device: torch.device | str) -> "Gaussians4D":
        return replace(self, table=self.table.to(device), parts=self.parts.to(device))

    def alive(self, frame: float) -> Bool[Tensor, "N"]:
        return ((frame - self.times) * torch.exp(-self.log_durations))[:, 0].abs() < LIFETIME

    def at(self, frame: float) -> Gaussians3D:
        # One split, not a slice per field, so that autograd builds the table's gradient once.
        fields = self.table.split([3, 3, 4, 1, 3, 1, 1, self.harmonics.size])
        means, log_scales, quaternions, opacity_logits, velocities, times, log_durations, coefficients = fields
        elapsed = frame - times
        age = (elapsed * torch.exp(-log_durations))[0]
        series = coefficients.view(self.harmonics.time_order + 1, self.harmonics.directions, 3, len(self)).unbind()
        cosines = self.harmonics.cosines(frame)
        folded = sum((term * cosine for term, cosine in zip(series[1:], cosines[1:], strict=True)), series[0])
        return Gaussians3D(
            means=(means + velocities * elapsed).T,
            quaternions=quaternions.T,
            scales=log_scales.exp().T,
            opacities=opacity_logits[0].sigmoid() * torch.exp(-0.5 * age**2),
            coefficients=folded.permute(2, 0, 1),
            alive=age.abs() < LIFETIME,
        )


def columns(table: Float[Tensor, "*D N"], index: Int[Tensor, "M"]) -> Float[Tensor, "*D M"]:
    if table.device.type != "cpu":
        return table.index_select(-1, index)
    # Most of the time goes on fresh pages, and unlike torch, NumPy asks for huge ones.
    chosen = torch.from_numpy(np.empty((*table.shape[:-1], len(index)), np.float32))
    return torch.gather(table, -1, index.expand_as(chosen), out=chosen)


def joined(groups: Sequence[Gaussians4D]) -> Gaussians4D:
    return Gaussians4D(
        torch.cat([g.table for g in groups], 1), torch.cat([g.parts for g in groups]), groups[0].harmonics
    )
