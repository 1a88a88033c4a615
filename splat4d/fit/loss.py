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
from splat4d.scene.look import Look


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
    """The square of the absolute error in colour, averaged over the channels first."""


class PictureLoss:
    """Of a render as it appears with the photograph's look. Results hold until the next call."""

    def __init__(self, ssim_weight: float, depth_weight: float) -> None:
        self.ssim_weight, self.depth_weight, self._workspace = ssim_weight, depth_weight, Workspace()

    def __call__(self, planes: Float[Tensor, "5 H W"], target: Target, look: Look) -> Loss:
        return (self.with_numba if planes.device.type == "cpu" else self.with_torch)(planes, target, look)

    @property
    def _weights(self) -> tuple[float, float, float]:
        return 1 - self.ssim_weight, self.ssim_weight, self.depth_weight

    @torch.enable_grad()
    def with_torch(self, planes: Float[Tensor, "5 H W"], target: Target, look: Look) -> Loss:
        planes = planes.detach().requires_grad_()
        x, y, depth = look(planes[:3].permute(1, 2, 0)).permute(2, 0, 1), target.image / 255, target.depth.float()
        error = (x - y).abs().mean(0)
        depth_error = (planes[DEPTH] - depth).abs() * torch.where(depth > 0, 1 / depth, 0)
        means = error.mean(), 1 - _ssim(x, y).mean(), depth_error.mean()
        terms = torch.stack([weight * mean for weight, mean in zip(self._weights, means, strict=True)])
        return Loss(terms.detach(), torch.autograd.grad(terms.sum(), planes)[0], error.detach().square())

    def with_numba(self, planes: Float[Tensor, "5 H W"], target: Target, look: Look) -> Loss:
        assert look.shade is None
        _, height, width = planes.shape
        array, bands = self._workspace.array, max(min(threads(), height // 32), 1)

        def softened(source: np.ndarray) -> np.ndarray:
            if look.taps is None:
                return source
            result = array("softened", PLANES, height, width)
            loss_kernel.soften(bands, bands, source, look.taps.numpy(), result)
            return result

        grads, error = array("grads", PLANES, height, width), array("error", height, width)
        weights = np.divide(self._weights, np.multiply([3, 3, 1], height * width), dtype=np.float32)
        truth = target.image.numpy(), target.depth.numpy().view(np.uint16)
        sums = np.zeros((3, height), np.float32)
        scratch = self._workspace.per_thread("scratch", loss_kernel.scratch_size(width))
        drawn = softened(planes.numpy())
        loss_kernel.picture_loss(bands, bands, drawn, *truth, look.gain.numpy(), weights, grads, error, sums, scratch)
        return Loss(*map(torch.from_numpy, (sums.sum(1) * weights, softened(grads), error)))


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
