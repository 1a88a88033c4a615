"""A sample of the movers, on the CPU, from which tracking and grouping work."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from splat4d.scene.skin import Transforms, carry

TOUCHING = 0.02
"""In the cameras' distance from the subject, like every length here."""


@dataclass(frozen=True)
class Contacts:
    """Pairs of handles whose Gaussians touch in the first frame."""

    pairs: Int[Tensor, "2 L"]
    points: Float[Tensor, "L 3"]
    counts: Float[Tensor, "L"]

    def gaps(self, transforms: Transforms) -> Float[Tensor, "*T L 3"]:
        """Between where the two take their point."""
        return carry(transforms[..., self.pairs[0], :] - transforms[..., self.pairs[1], :], self.points)


@dataclass(frozen=True)
class Probes:
    points: Float[Tensor, "n 3"]
    handles: Int[Tensor, "K n"]
    weights: Float[Tensor, "K n"]
    owners: Int[Tensor, "n"]
    """The handle with most weight, which is never the background's."""

    def posed(self, transforms: Transforms) -> Float[Tensor, "n 3"]:
        return carry((transforms[self.handles] * self.weights[..., None]).sum(0), self.points)

    def of(self, handles: Int[Tensor, "F"]) -> "Probes":
        own = torch.isin(self.owners, handles)
        return Probes(self.points[own], self.handles[:, own], self.weights[:, own], self.owners[own])

    @cached_property
    def contacts(self) -> Contacts:
        points = self.points.numpy()
        near = torch.from_numpy(KDTree(points).query(points, 10, distance_upper_bound=TOUCHING)[1])
        one, slot = (near < len(points)).nonzero().T
        other = near[one, slot]
        one, other = (ends[self.owners[one] != self.owners[other]] for ends in (one, other))
        low, high = torch.stack([self.owners[one], self.owners[other]]).aminmax(dim=0)
        keys, link, counts = (low << 16 | high).unique(return_inverse=True, return_counts=True)
        sums = torch.zeros(len(keys), 3).index_add_(0, link, self.points[one] + self.points[other])
        return Contacts(torch.stack([keys >> 16, keys & 0xFFFF]), sums / (2 * counts[:, None]), counts.float())
