"""What both methods' density control shares: the loss-guided rule, and how a Gaussian is split."""

import math
from dataclasses import dataclass

import roma
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.render.conventions import BLAME, STAKE, VIEWS, WEIGHT
from splat4d.scene.gaussians import Gaussians4D


@dataclass(frozen=True)
class Verdict:
    keep: Bool[Tensor, "N"]
    urgency: Float[Tensor, "N"]
    """A Gaussian is split if this is above 1, the most urgent first."""
    max_growth: float
    """The share of the Gaussians that may be split at once."""


@dataclass(frozen=True)
class LossGuided:
    """Splits the Gaussians under the most error, and prunes those that the loss does not depend on."""

    min_blame: float = 0.025
    max_growth: float = 0.15
    min_stake: float = 0.03
    max_pruning: float = 0.2
    """Neighbours can each be spare only because of the other, so few go at once."""

    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"]) -> Verdict:
        # Both scores are weighed against cost, which grows with the pictures and the pixels that a Gaussian is in.
        views = tally[VIEWS].clamp(min=1)
        blame, stake = tally[BLAME] / views.sqrt(), (tally[STAKE] / tally[WEIGHT].maximum(views)).sqrt()
        bar = stake.kthvalue(math.ceil(self.max_pruning * len(stake))).values.clamp(max=self.min_stake)
        return Verdict((stake >= bar) & (tally[VIEWS] > 0), blame / self.min_blame, self.max_growth)


def offspring(verdict: Verdict, keys: Int[Tensor, "N"], budget: int) -> tuple[Int[Tensor, "M"], Float[Tensor, "M"]]:
    """The next generation in the order of `keys`: each one's parent, and which half of it (1, -1, or 0 for all)."""
    kept = verdict.keep.nonzero()[:, 0]
    urgency = verdict.urgency[kept]
    room = min(budget - len(kept), math.ceil(verdict.max_growth * len(kept)), int((urgency > 1).sum()))
    chosen = urgency.topk(max(room, 0), sorted=False).indices
    sides = torch.zeros_like(urgency).index_fill_(0, chosen, 1)
    parents, sides = torch.cat([kept, kept[chosen]]), torch.cat([sides, -sides[chosen]])
    order = keys[parents].argsort(stable=True)
    return parents[order], sides[order]


def halve(parents: Gaussians4D, side: Float[Tensor, "N 1"], in_time: Bool[Tensor, "N 1"]) -> None:
    """Turns each into its half on that side (1 or -1): of its lifetime, or else of its longest axis."""
    longest = torch.nn.functional.one_hot(parents.log_scales.argmax(1), 3) * ~in_time
    rotations = roma.unitquat_to_rotmat(roma.quat_normalize(roma.quat_wxyz_to_xyzw(parents.quaternions)))
    # With these three numbers the halves together look much as the parent did.
    offset, log_shrink, transparency_power = 0.6 * side, 0.4, 0.75
    shift, delay = offset * parents.log_scales.exp() * longest, offset * parents.log_durations.exp() * in_time
    parents.means.add_((rotations * shift[:, None]).sum(2) + parents.velocities * delay)
    parents.times.add_(delay)
    parents.log_scales.sub_(log_shrink * longest)
    parents.log_durations.sub_(log_shrink * in_time)
    parents.opacity_logits[:] = (1 - (-parents.opacity_logits).sigmoid() ** transparency_power).logit(1e-4)
