"""One step of gradient descent on one picture: backdrop, colour correction, loss, and everything that learns."""

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from motionsplicer_ns.handles import SPACING
from motionsplicer_ns.rigging import Rigging
from splat4d.camera import Camera
from splat4d.fit.density import notable
from splat4d.fit.loss import PictureLoss, Target
from splat4d.render.conventions import ACCUMULATION, Gradients
from splat4d.render.picture import rasterizer_for
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.skin import transforms

SSIM_WEIGHT = 0.2
GAIN_STRIDE, GAIN_SPACING = 0.3, 6
HANDLE_RATE = 2e-4


class Descent:
    def __init__(self, rigging: Rigging, cameras: list[Camera], pictures: list[UInt8[Tensor, "3 H W"]]) -> None:
        # Over black, every surface would have to be opaque, and what no camera saw would be a hole.
        self.backdrop = torch.cat([picture[:, ::8, ::8].flatten(1) for picture in pictures], 1).median(1).values / 255
        self.log_gains = self.backdrop.new_zeros(len(cameras), 3)
        self._rigging, self._cameras = rigging, cameras
        self._rasterizer, self._loss = rasterizer_for(self.backdrop.device), PictureLoss(SSIM_WEIGHT, 0)
        self._no_depth = self.backdrop.new_zeros(max(c.width * c.height for c in cameras), dtype=torch.float16)

    def free_handles(self, frame: int) -> None:
        """Steps that move handles will move this frame's."""
        motion = self._rigging.motion
        self._pose = [rows[frame].detach().requires_grad_() for rows in (motion.rotations, motion.shifts)]
        rates = HANDLE_RATE / SPACING / 2, HANDLE_RATE
        groups = [{"params": tensor, "lr": rate} for tensor, rate in zip(self._pose, rates, strict=True)]
        self._optimizer = torch.optim.Adam(groups, betas=(0.8, 0.99), eps=1e-12, fused=True)

    def step(
        self, frame: int, camera: int, picture: UInt8[Tensor, "3 H W"], pace: float, move_handles: bool
    ) -> Float[Tensor, "2"]:
        """Gives the L1 and SSIM terms."""
        rigging, cloud, skinned = self._rigging, self._rigging.cloud, self._rigging.handles.numel() > 0
        terms, gradients = self._compare(rigging.posed(frame) if skinned else cloud.gaussians, camera, picture)
        if skinned:
            d_weights, d_transforms = rigging.skinner.backward(gradients)
            rigging.step(d_weights, gradients.visible, pace)
        if skinned and move_handles:
            d_transforms[0] = 0
            transforms(rigging.motion.centres, *self._pose).backward(d_transforms)
            self._optimizer.step()
            self._optimizer.zero_grad()
        cloud.step(gradients, pace)
        return terms

    def _compare(
        self, gaussians: Gaussians4D, camera: int, picture: UInt8[Tensor, "3 H W"]
    ) -> tuple[Float[Tensor, "2"], Gradients]:
        planes, gain = self._rasterizer.forward(gaussians, self._cameras[camera], 0), self.log_gains[camera].exp()
        over = torch.empty_like(planes)
        torch.addcmul(planes[:3], 1 - planes[ACCUMULATION], self.backdrop[:, None, None], out=over[:3])
        over[3:] = 0
        loss = self._loss(over, Target(picture, self._no_depth[: planes[0].numel()].view_as(planes[0])), gain)
        loss.plane_grads[ACCUMULATION] = torch.tensordot(-self.backdrop, loss.plane_grads[:3], 1)

        seen, drawn = (image[:3, ::GAIN_SPACING, ::GAIN_SPACING] for image in (picture, over))
        self.log_gains[camera] += GAIN_STRIDE * ((seen.sum((1, 2)) / 255 + 1) / (drawn.sum((1, 2)) * gain + 1)).log()
        self.log_gains -= self.log_gains.mean(0)  # so that a new view needs no gain
        tally = self._rigging.cloud.tally
        return loss.terms[:2], self._rasterizer.backward(loss.plane_grads, notable(loss.error), tally)
