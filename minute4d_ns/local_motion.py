"""One object's motion from a frame to the next, as rigid motions of overlapping neighbourhoods."""

from dataclasses import dataclass

import roma
import torch
from jaxtyping import Float
from torch import Tensor

NODES, ANCHORS, FEWEST = 32, 600, 8
REACHES = 3.0, 0.6, 0.25
"""Of a neighbourhood, in radii of the object. The widest that is nearly rigid is taken, as it has the least noise."""
NOISE = 0.25
"""In pixels."""


@dataclass(frozen=True)
class LocalMotion:
    nodes: Float[Tensor, "M 3"]
    shifts: Float[Tensor, "M 3"]
    turns: Float[Tensor, "M 3 3"]
    """About the nodes."""

    @staticmethod
    def fitted(starts: Float[Tensor, "N 3"], ends: Float[Tensor, "N 3"], pixel: float) -> "LocalMotion":
        """`pixel` is the length of one at the object's distance."""
        chosen = torch.randperm(len(starts), generator=torch.Generator().manual_seed(0))[:ANCHORS]
        starts, ends = starts[chosen], ends[chosen]
        nodes, radius = starts[:NODES], float((starts - starts.mean(0)).norm(dim=1).median()) + pixel
        middle, distances = starts.mean(0), torch.cdist(nodes, starts) / radius
        closeness = torch.exp(-0.5 * (distances / torch.tensor(REACHES)[:, None, None]) ** 2)
        turns, offsets, misses = _rigid((starts - middle) / pixel, (ends - middle) / pixel, closeness.flatten(0, 1))
        misfits = ((misses.view_as(closeness) / NOISE**2).log1p() * closeness[-1]).sum(2) / closeness[-1].sum(1)
        narrowing = torch.arange(len(REACHES))[:, None]
        best = (misfits * 1.4**narrowing + 0.2 * narrowing).argmin(0) * len(nodes) + torch.arange(len(nodes))
        arrived = (turns[best] * (nodes - middle)[:, None]).sum(2) + offsets[best] * pixel + middle
        return LocalMotion(nodes, arrived - nodes, turns[best])

    @staticmethod
    def straight(shift: Float[Tensor, "3"]) -> "LocalMotion":
        return LocalMotion(torch.zeros(1, 3), shift[None], torch.eye(3)[None])

    def reversed(self) -> "LocalMotion":
        return LocalMotion(self.nodes + self.shifts, -self.shifts, self.turns.mT)

    def __call__(self, points: Float[Tensor, "N 3"]) -> tuple[Float[Tensor, "N 3"], Float[Tensor, "N 3 3"]]:
        """Where they go, and how they turn."""
        nearest = torch.addmm(self.nodes.square().sum(1), points, self.nodes.T, alpha=-2).argmin(1)
        nodes, turns = self.nodes[nearest], self.turns[nearest]
        return nodes + self.shifts[nearest] + (turns * (points - nodes)[:, None]).sum(2), turns


def _rigid(
    starts: Float[Tensor, "N 3"], ends: Float[Tensor, "N 3"], weights: Float[Tensor, "M N"]
) -> tuple[Float[Tensor, "M 3 3"], Float[Tensor, "M 3"], Float[Tensor, "M N"]]:
    """A robust rigid motion for each row of weights, and each point's square miss under it. Lengths are in pixels."""
    pairs = (ends[:, :, None] * starts[:, None]).flatten(1)
    terms, trust = torch.cat([starts, ends, pairs, torch.ones(len(starts), 1)], 1).double(), torch.ones(())
    lengths = terms[:, :6].square().sum(1)
    for noise in 4 * NOISE, NOISE, NOISE:
        sums = (weights * trust + 1e-9).double() @ terms
        before, after, products, _ = (sums / sums[:, -1:]).split([3, 3, 9, 1], 1)
        spread = products.view(-1, 3, 3) - after[:, :, None] * before[:, None]
        turns = roma.special_procrustes(spread + 0.3 * torch.eye(3))  # so that a thin limb does not spin
        offsets = after - (turns * before[:, None]).sum(2)
        # |turn @ start + offset - end|², multiplied out so that it is one matrix product
        factors = [
            2 * (turns * offsets[..., None]).sum(1),
            -2 * offsets,
            -2 * turns.flatten(1),
            offsets.square().sum(1, True),
        ]
        misses = torch.addmm(lengths, torch.cat(factors, 1), terms.T).float().clamp(min=0)
        trust = 1 / (1 + misses / noise**2)
    return turns.float(), offsets.float(), misses
