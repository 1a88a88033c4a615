"""The canonical Gaussians while they train: their optimiser, their density, and the handles that each may follow."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.camera import Camera
from splat4d.fit.adam import VisibleAdam
from splat4d.fit.density import LossGuided, halve, offspring
from splat4d.render.conventions import TALLIES, VIEWS, Gradients
from splat4d.scene.gaussians import Gaussians4D, joined
from splat4d.scene.harmonics import DC
from splat4d.scene.order import order_keys

SLOTS = 6
"""The handles among which one Gaussian's weight is shared."""
OPAQUE_LOGIT, FADED_LOGIT = -1.2, -4.0
BACKGROUND_PACE = 0.6
"""Once there are movers, so that it does not take on their errors."""
PLAIN, PIXELS = range(2)


def solid(opacity_logits: Float[Tensor, "M"]) -> Bool[Tensor, "M"]:
    """The more opaque half, at least. The rest is haze, which says little about where a surface is."""
    return opacity_logits >= opacity_logits.nanmedian().clamp(max=OPAQUE_LOGIT)


@dataclass(frozen=True)
class Density:
    rule: LossGuided
    fading: float
    """The fall in the background's opacity logits for each step that drew them. Floaters do not earn it back."""
    keep_opaque: bool
    """Even if the loss does not depend on them, as a mover may be hiding them for now. And all but the
    faded, of those that no step drew."""
    mover_urgency: float = 1


class Cloud:
    """Movers come last. `handles` and `logits` have a column for every Gaussian, so that all are rearranged alike."""

    def __init__(self, gaussians: Gaussians4D, cameras: list[Camera]) -> None:
        table, self._cameras = gaussians.table, cameras
        rows = [
            *[(0.15, PIXELS)] * 3,  # mean
            *[(0.04, PLAIN)] * 3,  # log scale
            *[(0.008, PLAIN)] * 4,  # quaternion
            (0.08, PLAIN),  # opacity logit
            *[(0.0, PLAIN)] * 5,  # velocity, time and duration
            *[(0.008 / DC, PLAIN)] * 3,  # colour
            *[(0.001 / DC, PLAIN)] * (gaussians.harmonics.size - 3),  # higher harmonics
        ]
        self._rates, self._unit_of_row = (torch.tensor(c, device=table.device) for c in zip(*rows, strict=True))
        self._optimizer, self._binder = VisibleAdam(table), VisibleAdam(table.new_zeros(SLOTS, len(gaussians)))
        self._adopt(gaussians, torch.zeros_like(self.logits, dtype=torch.int32))
        self.rebind()

    @property
    def logits(self) -> Float[Tensor, "K N"]:
        return self._binder.table

    def _adopt(self, gaussians: Gaussians4D, handles: Int[Tensor, "K N"]) -> None:
        self.gaussians, self.handles = gaussians, handles
        self.movers = slice(len(gaussians) - int(handles.any(0).sum()), None)
        self.tally = gaussians.table.new_zeros(TALLIES, len(gaussians))
        eyes, focals = (
            torch.stack(v) for v in zip(*((c.position, c.intrinsics[0, 0]) for c in self._cameras), strict=True)
        )
        pixel = torch.cdist(gaussians.means, eyes) @ (1 / focals / len(focals))
        self._units = torch.stack([torch.ones_like(pixel), pixel])
        self._units[:, : self.movers.start] *= BACKGROUND_PACE if self.movers.start < len(gaussians) else 1

    def step(self, gradients: Gradients, pace: float) -> None:
        self._optimizer.step(gradients.table, gradients.visible, self._rates * pace, self._units, self._unit_of_row)

    def step_logits(self, grads: Float[Tensor, "K M"], visible: Bool[Tensor, "N"], rate: float) -> None:
        padded, moving = torch.empty_like(self.logits), torch.zeros_like(visible)
        padded[:, self.movers], moving[self.movers] = grads, visible[self.movers]
        rows = torch.zeros_like(self._unit_of_row[:SLOTS])
        self._binder.step(padded, moving, grads.new_full((SLOTS,), rate), self._units, rows)

    def rearrange(
        self, gaussians: Gaussians4D, sources: Int[Tensor, "M"], bound: Bool[Tensor, "M"] | None = None
    ) -> None:
        """Go on with these Gaussians, each with the state of its source. Those not `bound` lose their handles."""
        handles = self.handles[:, sources] * (1 if bound is None else bound)
        order = (order_keys(gaussians) % 2**32 + (handles.any(0).long() << 32)).argsort(stable=True)
        gaussians, sources = gaussians[order], sources[order]
        self._optimizer.regroup(gaussians.table, sources)
        self._binder.regroup(self.logits[:, sources], sources)
        self._adopt(gaussians, handles[:, order].contiguous())

    def rebind(self) -> None:
        """Restores the order, after `handles` has changed."""
        self.rearrange(self.gaussians, torch.arange(len(self.gaussians), device=self.handles.device))

    def add_background(self, extra: Gaussians4D) -> None:
        places = torch.arange(len(self.gaussians) + len(extra), device=self.handles.device)
        self.rearrange(joined([self.gaussians, extra]), places % len(self.gaussians), places < len(self.gaussians))

    def add_movers(self, extra: Gaussians4D, handles: Int[Tensor, "K M"], logits: Float[Tensor, "K M"]) -> None:
        gaussians = joined([self.gaussians, extra])
        sources = torch.arange(len(gaussians), device=self.handles.device) % len(self.gaussians)
        self._optimizer.regroup(gaussians.table, sources)
        self._binder.regroup(torch.cat([self.logits, logits], 1), sources)
        for optimizer in self._optimizer, self._binder:
            for moment in optimizer.state[optimizer.table].values():
                moment[..., len(self.gaussians) :] = 0
        self.gaussians, self.handles = gaussians, torch.cat([self.handles, handles.int()], 1)
        self.rebind()

    def control_density(self, density: Density, budget: int) -> None:
        verdict = density.rule.judge(self.gaussians, self.tally)
        verdict.urgency[self.movers] *= density.mover_urgency
        if density.keep_opaque:
            bar = torch.where(self.tally[VIEWS] > 0, OPAQUE_LOGIT, FADED_LOGIT)
            verdict = replace(verdict, keep=verdict.keep | (self.gaussians.opacity_logits[:, 0] > bar))
        parents, sides = offspring(verdict, torch.zeros_like(self.handles[0]), budget)
        children, split = self.gaussians[parents], sides.nonzero()[:, 0]
        halves = children[split]
        halve(halves, sides[split, None], torch.zeros_like(split, dtype=torch.bool)[:, None])
        children.table[:, split] = halves.table
        fading = density.fading * self.tally[VIEWS, parents] * (parents < self.movers.start)
        children.opacity_logits.sub_(fading[:, None])
        self.rearrange(children, parents)

    def state_dict(self) -> dict[str, Any]:
        optimizers = {"optimizer": self._optimizer.state_dict(), "binder": self._binder.state_dict()}
        return optimizers | {"handles": self.handles, "logits": self.logits, "tally": self.tally, "units": self._units}

    def resume(self, gaussians: Gaussians4D, state: dict[str, Any]) -> None:
        device = gaussians.table.device
        self._optimizer, self._binder = VisibleAdam(gaussians.table), VisibleAdam(state["logits"].to(device))
        self._optimizer.load_state_dict(state["optimizer"])
        self._binder.load_state_dict(state["binder"])
        self._adopt(gaussians, state["handles"].to(device))
        self.tally.copy_(state["tally"])
        self._units.copy_(state["units"])
