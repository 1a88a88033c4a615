"""Linear blend skinning and its gradient, on either device."""

from typing import Protocol

import roma
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.render.conventions import Gradients
from splat4d.replay import Replay
from splat4d.scene.gaussians import MEAN, QUATERNION
from splat4d.scene.skin import Transforms, carry


class Skinner(Protocol):
    """The weights bind the table's last M Gaussians. Results hold until the next `forward`."""

    def forward(
        self,
        table: Float[Tensor, "D N"],
        handles: Int[Tensor, "K M"],
        weights: Float[Tensor, "K M"],
        transforms: Transforms,
    ) -> Float[Tensor, "D N"]: ...

    def backward(self, gradients: Gradients) -> tuple[Float[Tensor, "K M"], Transforms]:
        """Turns the posed table's gradients into the table's, in place. Gives those of the weights and transforms."""
        ...


def skinner_for(device: torch.device) -> Skinner:
    if device.type == "cpu":
        from splat4d.render.cpu.skinning import CpuSkinner

        return CpuSkinner()
    return TorchSkinner()


class TorchSkinner:
    def __init__(self) -> None:
        self._posed, self._gradients = Replay(_posed), Replay(_gradients)

    def forward(
        self,
        table: Float[Tensor, "D N"],
        handles: Int[Tensor, "K M"],
        weights: Float[Tensor, "K M"],
        transforms: Transforms,
    ) -> Float[Tensor, "D N"]:
        self._inputs = table, handles, weights, transforms
        return self._posed(*self._inputs)

    def backward(self, gradients: Gradients) -> tuple[Float[Tensor, "K M"], Transforms]:
        d_table, d_weights, d_transforms = self._gradients(gradients.table, gradients.visible, *self._inputs)
        gradients.table.copy_(d_table)
        return d_weights, d_transforms


def _posed(
    table: Float[Tensor, "D N"], handles: Int[Tensor, "K M"], weights: Float[Tensor, "K M"], transforms: Transforms
) -> Float[Tensor, "D N"]:
    movers = slice(table.shape[1] - handles.shape[1], None)
    means, quaternions = (slice(MEAN, MEAN + 3), movers), (slice(QUATERNION, QUATERNION + 4), movers)
    blended = (transforms.index_select(0, handles.flatten()).view(*handles.shape, 16) * weights[..., None]).sum(0)
    posed = table.clone()
    posed[means] = carry(blended, table[means].T).T
    posed[quaternions] = roma.quat_product(blended[:, 12:].roll(-1, 1), table[quaternions].T.roll(-1, 1)).roll(1, 1).T
    return posed


@torch.enable_grad()
def _gradients(
    d_posed: Float[Tensor, "D N"],
    visible: Bool[Tensor, "N"],
    table: Float[Tensor, "D N"],
    handles: Int[Tensor, "K M"],
    weights: Float[Tensor, "K M"],
    transforms: Transforms,
) -> tuple[Tensor, ...]:
    inputs = table, weights, transforms = [each.detach().requires_grad_() for each in (table, weights, transforms)]
    return torch.autograd.grad(_posed(table, handles, weights, transforms), inputs, torch.where(visible, d_posed, 0))
