"""Density strategies: which Gaussians to split and which to prune, from the tally of a pass over the frames."""

import math
from dataclasses import dataclass
from typing import Protocol

import roma
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.render.conventions import BLAME, PULL, VIEWS, WEIGHT
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.order import order_keys

ERROR_FLOOR = 0.1
"""Errors below this share of the picture's range are nobody's fault."""


@dataclass(frozen=True)
class Verdict:
    keep: Bool[Tensor, "N"]
    urgency: Float[Tensor, "N"]
    """A Gaussian is split if this is above 1, the most urgent first."""


class Strategy(Protocol):
    max_growth: float
    """The share of the Gaussians that may be split at once."""

    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "4 N"]) -> Verdict: ...


class LossGuided:
    max_growth = 0.1

    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "4 N"]) -> Verdict:
        views = tally[VIEWS].clamp(min=1)
        return Verdict(tally[WEIGHT] / views > 0.3, tally[BLAME] / views**1.0 / 0.1)


class GradientGuided:
    """The rule of 3D Gaussian Splatting, with its thresholds."""

    max_growth = 1.0

    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "4 N"]) -> Verdict:
        return Verdict(gaussians.opacity_logits[:, 0].sigmoid() > 0.005, tally[PULL] / tally[VIEWS].clamp(min=1) / 2e-4)


STRATEGIES: dict[str, Strategy] = {"loss": LossGuided(), "gradient": GradientGuided()}


def notable(error: Float[Tensor, "H W"]) -> Float[Tensor, "H W"]:
    low, high = error.aminmax()
    return error * (error > low.lerp(high, ERROR_FLOOR))


def control(
    strategy: Strategy, gaussians: Gaussians4D, tally: Float[Tensor, "4 N"], budget: int
) -> tuple[Gaussians4D, Int[Tensor, "M"]]:
    """The next generation, in coherent order, and the parent of each of its Gaussians."""
    verdict = strategy.judge(gaussians, tally)
    kept = verdict.keep.nonzero()[:, 0]
    urgency = verdict.urgency[kept]
    room = min(budget - len(kept), math.ceil(strategy.max_growth * len(kept)), int((urgency > 1).sum()))
    chosen = urgency.topk(max(room, 0), sorted=False).indices
    sides = torch.zeros_like(urgency).index_fill_(0, chosen, 1)
    parents, sides = torch.cat([kept, kept[chosen]]), torch.cat([sides, -sides[chosen]])
    order = order_keys(gaussians)[parents].argsort(stable=True)
    parents, sides = parents[order], sides[order]

    children, split = gaussians[parents], sides.nonzero()[:, 0]
    halves = children[split]
    luck = torch.rand(len(gaussians), device=parents.device)[parents[split], None]
    in_time = (luck < torch.where(halves.parts[:, None] > 0, 0.0, 0.5)) & (halves.log_durations > math.log(1.5))
    halve(halves, sides[split, None], in_time)
    children.table[:, split] = halves.table
    return children, parents


def halve(parents: Gaussians4D, side: Float[Tensor, "N 1"], in_time: Bool[Tensor, "N 1"]) -> None:
    """Turns each into its half on that side (1 or -1): of its lifetime, or else of its longest axis."""
    longest = torch.nn.functional.one_hot(parents.log_scales.argmax(1), 3) * ~in_time
    rotations = roma.unitquat_to_rotmat(roma.quat_normalize(roma.quat_wxyz_to_xyzw(parents.quaternions)))
    offset = 0.6
    delay = offset * side * parents.log_durations.exp() * in_time
    parents.means.add_(
        (rotations * (offset * side * parents.log_scales.exp() * longest)[:, None]).sum(2) + parents.velocities * delay
    )
    parents.times.add_(delay)
    parents.log_scales.sub_(0.4 * longest)
    parents.log_durations.sub_(0.4 * in_time)
    opacity = parents.opacity_logits.sigmoid()
    parents.opacity_logits[:] = (1 - (1 - opacity) ** 0.75).logit(1e-4)
