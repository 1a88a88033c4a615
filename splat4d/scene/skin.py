"""Handles that move rigidly, and the weights that bind Gaussians to them. Handle 0 is the still background's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import roma
import torch
from jaxtyping import Float, Int
from torch import Tensor

Transforms = Float[Tensor, "*P 16"]
"""A rigid motion in a form that blends: the rows of its 3x4 matrix, then its quaternion."""


@dataclass(frozen=True)
class Motion:
    """A handle takes point x to R (x - centre) + centre + shift."""

    centres: Float[Tensor, "P 3"]
    rotations: Float[Tensor, "T P 4"]
    """Quaternions as roma has them, xyzw, and without jumps in sign."""
    shifts: Float[Tensor, "T P 3"]

    def to(self, device: torch.device | str) -> "Motion":
        return Motion(*(tensor.to(device) for tensor in vars(self).values()))

    def until(self, stop: int) -> "Motion":
        return replace(self, rotations=self.rotations[:stop], shifts=self.shifts[:stop])

    def at(self, time: float) -> Transforms:
        """Counted from the first row, and held at both ends."""
        return transforms(self.centres, *self._between_rows(time))

    def mixed(self, shares: Sequence[tuple[float, float]]) -> Transforms:
        """Of several times, each with its share."""
        (rotations, shifts), taken = self._between_rows(shares[0][0]), shares[0][1]
        for time, share in shares[1:]:
            (other_rotations, other_shifts), taken = self._between_rows(time), taken + share
            rotations = continuous(torch.stack([rotations, other_rotations]))
            rotations, shifts = rotations[0].lerp(rotations[1], share / taken), shifts.lerp(other_shifts, share / taken)
        return transforms(self.centres, rotations, shifts)

    def _between_rows(self, time: float) -> tuple[Float[Tensor, "P 4"], Float[Tensor, "P 3"]]:
        time = min(max(time, 0), len(self.shifts) - 1)
        before, after, share = int(time), min(int(time) + 1, len(self.shifts) - 1), time % 1
        return self.rotations[before].lerp(self.rotations[after], share), self.shifts[before].lerp(
            self.shifts[after], share
        )


@dataclass(frozen=True)
class Hierarchy:
    """Handles make up parts, and parts make up objects. Number 0 of each is the background."""

    part_of_handle: Int[Tensor, "P"]
    object_of_part: Int[Tensor, "Q"]
    parents: Int[Tensor, "Q"]
    """0 for the root of an object."""
    pivots: Float[Tensor, "Q 3"]
    """In the first frame: where a part turns on its parent, or the middle of a root."""

    def to(self, device: torch.device | str) -> "Hierarchy":
        return Hierarchy(*(tensor.to(device) for tensor in vars(self).values()))


@dataclass(frozen=True)
class Skin:
    """Of the last M Gaussians. The others are background."""

    handles: Int[Tensor, "K M"]
    weights: Float[Tensor, "K M"]
    motion: Motion
    hierarchy: Hierarchy
    stays: Float[Tensor, "M 2"] | None = None
    """The first and the last time, counted as the motion's rows are, at which each is there. None is always."""

    @property
    def owners(self) -> Int[Tensor, "M"]:
        return strongest(self.handles, self.weights)

    def to(self, device: torch.device | str) -> "Skin":
        return Skin(*(None if field is None else field.to(device) for field in vars(self).values()))


def transforms(
    centres: Float[Tensor, "P 3"], rotations: Float[Tensor, "*T P 4"], shifts: Float[Tensor, "*T P 3"]
) -> Transforms:
    rotations = roma.quat_normalize(rotations)
    matrices = roma.unitquat_to_rotmat(rotations)
    offsets = centres + shifts - (matrices * centres[:, None]).sum(-1)
    return torch.cat([torch.cat([matrices, offsets[..., None]], -1).flatten(-2), rotations.roll(1, -1)], -1)


def carry(transforms: Transforms, points: Float[Tensor, "*P 3"]) -> Float[Tensor, "*P 3"]:
    matrices = transforms[..., :12].unflatten(-1, (3, 4))
    return (matrices[..., :3] * points[..., None, :]).sum(-1) + matrices[..., 3]


def is_there(stay: Any, time: float) -> Any:
    """For a first and a last time, which may be tensors. A time between frames counts as the nearer."""
    return (stay[0] - 0.5 <= time) & (time < stay[1] + 0.5)


def strongest(handles: Int[Tensor, "K M"], weights: Float[Tensor, "K M"]) -> Int[Tensor, "M"]:
    return handles.gather(0, weights.max(0, keepdim=True).indices)[0].long()


def continuous(quaternions: Float[Tensor, "T *P 4"]) -> Float[Tensor, "T *P 4"]:
    """The same rotations, with no jump in sign from row to row."""
    signs = torch.where((quaternions[1:] * quaternions[:-1]).sum(-1, keepdim=True) < 0, -1, 1).cumprod(0)
    return torch.cat([quaternions[:1], quaternions[1:] * signs])
