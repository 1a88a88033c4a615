"""The loss of one picture, and its gradient: L1 and SSIM on colour, relative L1 on depth."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from splat4d.fit import loss_kernel
from splat4d.fit.loss_kernel import C1, C2, RADIUS, WINDOW
from splat4d.kernels import Workspace, threads
from splat4d.render.conventions import DEPTH, PLANES


@dataclass(frozen=True)
class Target:
    image: UInt8[Tensor, "3 H W"]
    depth: Float[Tensor, "H W"]
    """In float16, and 0 where it is not known."""


@dataclass(frozen=True)
class Loss:
    terms: Float[Tensor, "3"]
    """L1, 1 - SSIM and depth, weighted."""
    plane_grads: Float[Tensor, "5 H W"]
    error: Float[Tensor, "H W"]
    """The absolute error in colour, averaged over the channels."""


class PictureLoss:
    """Results hold until the next call. `gain` is the exposure, by which the render is multiplied."""

    def __init__(self, ssim_weight: float, depth_weight: float) -> None:
        self.weights = 1 - ssim_weight, ssim_weight, depth_weight
        self._workspace = Workspace()

    def __call__(self, planes: Float[Tensor, "5 H W"], target: Target, gain: Float[Tensor, "3"]) -> Loss:
        return (self.with_numba if planes.device.type == "cpu" else self.with_torch)(planes, target, gain)

    @torch.enable_grad()
    def with_torch(self, planes: Float[Tensor, "5 H W"], target: Target, gain: Float[Tensor, "3"]) -> Loss:
        planes = planes.detach().requires_grad_()
        x, y, depth = planes[:3] * gain[:, None, None], target.image / 255, target.depth.float()
        error = (x - y).abs().mean(0)
        depth_error = (planes[DEPTH] - depth).abs() * torch.where(depth > 0, 1 / depth, 0)
        means = error.mean(), 1 - _ssim(x, y).mean(), depth_error.mean()
        terms = torch.stack([weight * mean for weight, mean in zip(self.weights, means, strict=True)])
        return Loss(terms.detach(), torch.autograd.grad(terms.sum(), planes)[0], error.detach())

    def with_numba(self, planes: Float[Tensor, "5 H W"], target: Target, gain: Float[Tensor, "3"]) -> Loss:
        _, height, width = planes.shape
        array, bands = self._workspace.array, max(min(threads(), height // 32), 1)
        grads, error = array("grads", PLANES, height, width), array("error", height, width)
        weights = (np.divide(self.weights, [3, 3, 1]) / (height * width)).astype(np.float32)
        pictures = planes.numpy(), target.image.numpy(), target.depth.numpy().view(np.uint16), gain.numpy()
        sums = np.zeros((height, 3), np.float32)
        scratch = self._workspace.per_thread("scratch", loss_kernel.scratch_size(width))
        loss_kernel.picture_loss(bands, bands, *pictures, weights, grads, error, sums, scratch)
        return Loss(*map(torch.from_numpy, (sums.sum(0) * weights, grads, error)))


@cache
def _window(device: torch.device) -> Float[Tensor, "1 1 1 11"]:
    return torch.from_numpy(WINDOW).to(device)[None, None, None]


def _ssim(x: Float[Tensor, "3 H W"], y: Float[Tensor, "3 H W"]) -> Float[Tensor, "3 H W"]:
    """With zeros outside the picture, so that its border is fitted too."""
    maps, window = torch.cat([x, y, x * x + y * y, x * y])[None], _window(x.device).expand(12, -1, -1, -1)
    maps = torch.conv2d(maps, window, padding=(0, RADIUS), groups=12)
    mean_x, mean_y, squares, product = torch.conv2d(maps, window.mT, padding=(RADIUS, 0), groups=12)[0].chunk(4)
    cross, power = mean_x * mean_y, mean_x**2 + mean_y**2
    return (2 * cross + C1) * (2 * (product - cross) + C2) / ((power + C1) * (squares - power + C2))
