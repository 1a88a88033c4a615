"""The handles while they train, and the weights that bind the movers to them.

A weight is a softmax over a Gaussian's few nearest handles. Each logit is the Gaussian's own plus the field's.
"""

from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from motionsplicer_ns.cloud import Cloud, solid
from motionsplicer_ns.field import SkinningField
from motionsplicer_ns.probes import Probes
from splat4d.render.skinning import skinner_for
from splat4d.scene.gaussians import TIME, Gaussians4D
from splat4d.scene.skin import Motion, carry, is_there, strongest, transforms

MAX_HANDLES = 256
PROBES = 6000
ALWAYS = -torch.inf, torch.inf
NEVER = 1e15
"""A time so far off that even a lasting Gaussian has faded, and costs the rasteriser nothing."""
LOGIT_RATE, FIELD_RATE = 0.05, 0.02


class Rigging:
    def __init__(self, cloud: Cloud, frames: int, grid: bool) -> None:
        zeros = cloud.logits.new_zeros
        self.cloud, self.skinner = cloud, skinner_for(cloud.logits.device)
        self.motion = Motion(zeros(MAX_HANDLES, 3), zeros(frames, MAX_HANDLES, 4), zeros(frames, MAX_HANDLES, 3))
        self.motion.rotations[..., 3] = 1
        self.followed = 1
        """The frames that have a pose so far."""
        self.stays = zeros(MAX_HANDLES, 2) + self.motion.centres.new_tensor(ALWAYS)
        """For each handle, the first and the last frame in which its Gaussians are there."""
        self.has_turnover = False
        """Whether anything has come or gone."""
        self.strain = zeros(MAX_HANDLES)
        """For each handle, the size of the gradients that its logits have gathered."""
        self.field = SkinningField(MAX_HANDLES).to(cloud.logits.device)
        self._grid = grid
        self._optimizer = torch.optim.Adam(self.field.parameters(), FIELD_RATE, (0.9, 0.99), 1e-15, fused=True)
        self.refresh()

    def refresh(self) -> None:
        """After the Gaussians or their handles have changed. The field is costly, so steps share one evaluation."""
        cloud = self.cloud
        self.handles = cloud.handles[:, cloud.movers].contiguous()
        self._gathered = torch.zeros_like(self.handles, dtype=torch.float32)
        self._field_logits = (
            self.field(cloud.gaussians.means[cloud.movers].clone(), self.handles)
            if self._grid
            else self._gathered.clone()
        )
        self._weigh()
        self.mover_stays = self.stays[self.owners] if self.has_turnover else None

    def _weigh(self) -> None:
        self.weights = (self.cloud.logits[:, self.cloud.movers] + self._field_logits.detach()).softmax(0)

    def step(self, d_weights: Float[Tensor, "K M"], visible: Bool[Tensor, "N"], pace: float) -> None:
        d_logits = self.weights * (d_weights - (self.weights * d_weights).sum(0))
        self._gathered += d_logits
        self.cloud.step_logits(d_logits, visible, LOGIT_RATE * pace)
        self._weigh()

    def step_field(self, pace: float) -> None:
        """On the gradient that the steps have gathered."""
        self.strain.index_add_(0, self.handles.flatten(), self._gathered.abs().flatten())
        if self._grid:
            self._optimizer.param_groups[0]["lr"] = FIELD_RATE * pace
            self._field_logits.backward(self._gathered)
            self._optimizer.step()
            self._optimizer.zero_grad()
        self.refresh()

    @property
    def owners(self) -> Int[Tensor, "M"]:
        return strongest(self.handles, self.weights)

    @property
    def transient(self) -> Bool[Tensor, "P"]:
        return self.stays.isfinite().any(1)

    @property
    def history(self) -> Motion:
        return self.motion.until(self.followed)

    def present(self, frame: int) -> Bool[Tensor, "M"]:
        """The movers that are there in this frame, and have not stayed with the background."""
        owners = self.owners
        return (owners > 0) & is_there(self.stays[owners].T, frame)

    def posed(self, frame: int, background: bool = True) -> Gaussians4D:
        """It holds until the next call. Those that are not there are not drawn."""
        gaussians = self.cloud.gaussians
        table = self.skinner.forward(gaussians.table, self.handles, self.weights, self.motion.at(frame))
        if self.mover_stays is not None:
            table[TIME, self.cloud.movers].masked_fill_(~is_there(self.mover_stays.T, frame), NEVER)
        if not background:
            table[TIME, : self.cloud.movers.start] = NEVER
        return replace(gaussians, table=table)

    def background(self) -> Gaussians4D:
        return _columns(self.cloud.gaussians, slice(self.cloud.movers.start))

    def movers(self, frame: int) -> Gaussians4D:
        return _columns(self.posed(frame), self.cloud.movers)

    def enter(self, handles: Int[Tensor, "F"], first: int) -> None:
        """Before that frame they wait where it has them."""
        self.stays[handles, 0], self.has_turnover = first or -torch.inf, True
        self._hold(handles, first, slice(first))

    def retire(self, handles: Int[Tensor, "F"], last: int) -> None:
        self.stays[handles, 1], self.has_turnover = self.stays[handles, 1].clamp(max=last), True
        self._hold(handles, last, slice(last, self.followed))

    def _hold(self, handles: Int[Tensor, "F"], frame: int, rows: slice) -> None:
        for values in self.motion.rotations, self.motion.shifts:
            values[rows, handles] = values[frame, handles]
        self.refresh()

    def probes(self, frame: int | None = None) -> Probes:
        """Of those that are there in this frame, or else of all."""
        cloud, owners = self.cloud, self.owners
        moving = owners > 0 if frame is None else self.present(frame)
        sound = (solid(cloud.gaussians.opacity_logits[cloud.movers, 0]) & moving).nonzero()[:, 0]
        chosen = sound[torch.linspace(0, len(sound) - 1, min(PROBES, len(sound)), device=sound.device).long()]
        fields = cloud.gaussians.means[cloud.movers][chosen], self.handles[:, chosen].long(), self.weights[:, chosen]
        return Probes(*(field.cpu() for field in (*fields, owners[chosen])))

    def unused_handles(self) -> Int[Tensor, "F"]:
        return (self.handles.flatten().bincount(minlength=MAX_HANDLES)[1:] == 0).nonzero()[:, 0] + 1

    def place(self, handles: Int[Tensor, "F"], centres: Float[Tensor, "F 3"], like: Int[Tensor, "F"]) -> None:
        """Gives these handles new centres, and the motion and the stay of the others."""
        motion = self.history
        model = transforms(motion.centres[like], motion.rotations[:, like], motion.shifts[:, like])
        motion.shifts[:, handles], motion.rotations[:, handles] = (
            carry(model, centres) - centres,
            motion.rotations[:, like],
        )
        motion.centres[handles], self.strain[handles], self.stays[handles] = centres, 0, self.stays[like]
        self.field.output.data[handles] = self.field.output.data[like]

    def state_dict(self) -> dict[str, Any]:
        learnt = {"field": self.field.state_dict(), "optimizer": self._optimizer.state_dict()}
        return learnt | {"motion": vars(self.motion), "strain": self.strain, "stays": self.stays}

    def resume(self, state: dict[str, Any]) -> None:
        self.field.load_state_dict(state["field"])
        self._optimizer.load_state_dict(state["optimizer"])
        self.motion = Motion(**state["motion"]).to(self.strain.device)
        self.strain.copy_(state["strain"])
        self.stays.copy_(state.get("stays", self.stays))
        self.has_turnover = bool(self.transient.any())
        self.refresh()


def _columns(gaussians: Gaussians4D, columns: slice) -> Gaussians4D:
    return replace(gaussians, table=gaussians.table[:, columns].contiguous(), parts=gaussians.parts[columns])
