"""Linear blend skinning and its gradient, on either device."""

from typing import Protocol

import roma
import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.render.conventions import Gradients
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
    def forward(
        self,
        table: Float[Tensor, "D N"],
        handles: Int[Tensor, "K M"],
        weights: Float[Tensor, "K M"],
        transforms: Transforms,
    ) -> Float[Tensor, "D N"]:
        self._movers = slice(table.shape[1] - handles.shape[1], None)
        self._inputs = [t.detach().requires_grad_() for t in (*self._fields(table), weights, transforms)]
        means, quaternions, weights, transforms = self._inputs
        blended = (transforms.index_select(0, handles.flatten()).view(*handles.shape, 16) * weights[..., None]).sum(0)
        turned = roma.quat_product(blended[:, 12:].roll(-1, 1), quaternions.roll(-1, 1)).roll(1, 1)
        self._outputs, posed = (carry(blended, means), turned), table.clone()
        for field, output in zip(self._fields(posed), self._outputs, strict=True):
            field.copy_(output.detach())
        return posed

    def backward(self, gradients: Gradients) -> tuple[Float[Tensor, "K M"], Transforms]:
        fields, visible = self._fields(gradients.table), gradients.visible[self._movers, None]
        grads = torch.autograd.grad(self._outputs, self._inputs, [torch.where(visible, field, 0) for field in fields])
        for field, grad in zip(fields, grads, strict=False):
            field.copy_(grad)
        return grads[2], grads[3]

    def _fields(self, table: Float[Tensor, "D N"]) -> tuple[Float[Tensor, "M 3"], Float[Tensor, "M 4"]]:
        return table[MEAN : MEAN + 3, self._movers].T, table[QUATERNION : QUATERNION + 4, self._movers].T
