"""Density control: which Gaussians to split and which to prune, from the tally of one round over the frames."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.fit.density import LossGuided, Verdict, halve, offspring
from splat4d.render.conventions import PULL, VIEWS
from splat4d.scene.gaussians import FOREVER, Gaussians4D
from splat4d.scene.order import order_keys

TIME_SPLITS, SHORTEST_SPLIT = 0.5, 1.5
"""The share of splits that are in time, and the duration in frames below which none is."""
TIGHTENING, MOST_TIGHTENING = 0.002, 0.2
"""The fall in a static Gaussian's log scale for each step that drew it, and at most in a round. Overlap is what makes
a step slow, and the loss grows back the Gaussians that it needs."""


class Strategy(Protocol):
    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"]) -> Verdict: ...


@dataclass(frozen=True)
class GradientGuided:
    """The choices of 3D Gaussian Splatting, with its thresholds."""

    min_pull: float = 2e-4
    min_opacity: float = 0.005

    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"]) -> Verdict:
        pull = tally[PULL] / tally[VIEWS].clamp(min=1)
        return Verdict(gaussians.opacity_logits[:, 0].sigmoid() > self.min_opacity, pull / self.min_pull, max_growth=1)


STRATEGIES: dict[str, Strategy] = {"loss": LossGuided(min_blame=0.04, max_growth=0.25), "gradient": GradientGuided()}


def control(
    strategy: Strategy, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"], budget: int, seed: int
) -> tuple[Gaussians4D, Int[Tensor, "M"]]:
    """The next generation, in coherent order, and the parent of each of its Gaussians."""
    parents, sides = offspring(strategy.judge(gaussians, tally), order_keys(gaussians), budget)
    children, split = gaussians[parents], sides.nonzero()[:, 0]
    halves = children[split]
    luck = torch.rand(len(gaussians), 1, generator=torch.Generator().manual_seed(seed)).to(sides.device)
    divisible = (halves.log_durations > math.log(SHORTEST_SPLIT)) & (halves.log_durations < FOREVER / 2)
    in_time = (luck[parents[split]] < TIME_SPLITS) & divisible
    halve(halves, sides[split, None], in_time)
    children.table[:, split] = halves.table
    tightening = (TIGHTENING * tally[VIEWS, parents]).clamp(max=MOST_TIGHTENING) * (children.parts == 0)
    children.log_scales.sub_(tightening[:, None])
    return children, parents
