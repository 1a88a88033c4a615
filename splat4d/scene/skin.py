"""Handles that move rigidly, and the weights that bind Gaussians to them. Handle 0 is the still background's."""

from dataclasses import dataclass, replace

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
        time = min(max(time, 0), len(self.shifts) - 1)
        before, after, share = int(time), min(int(time) + 1, len(self.shifts) - 1), time % 1
        rotations, shifts = (rows[before].lerp(rows[after], share) for rows in (self.rotations, self.shifts))
        return transforms(self.centres, rotations, shifts)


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

    def to(self, device: torch.device | str) -> "Skin":
        return Skin(*(field.to(device) for field in vars(self).values()))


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
