"""One step of gradient descent on one picture: backdrop, colour correction, loss, and everything that learns."""

import roma
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from motionsplicer_ns.exposures import Exposures
from motionsplicer_ns.framing import Photograph
from motionsplicer_ns.handles import SPACING
from motionsplicer_ns.plates import DEPTH_TOLERANCE
from motionsplicer_ns.rigging import Rigging
from motionsplicer_ns.schedule import STREAM_PACE
from splat4d.camera import Camera
from splat4d.fit.loss import PictureLoss, Target
from splat4d.render.conventions import ACCUMULATION, DEPTH, Gradients
from splat4d.render.picture import rasterizer_for
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.look import Look, vignette
from splat4d.scene.skin import Transforms

SSIM_WEIGHT, MOVER_SSIM_WEIGHT = 0.5, 0.2
"""Cameras disagree on the shade of a wall, which SSIM minds less. A mover has to be brought to its place by colour."""
NEGLIGIBLE = 0.04
"""Times the pace, up to that of streaming: the alpha below which a whole picture may leave Gaussians out."""
HANDLE_RATE = 2e-4


def pose_gradients(
    centres: Float[Tensor, "P 3"], rotations: Float[Tensor, "P 4"], d_transforms: Transforms
) -> tuple[Float[Tensor, "P 4"], Float[Tensor, "P 3"]]:
    """On quaternions of about unit length, and on shifts. Autograd takes several times as long."""
    unit, d_unit = roma.quat_normalize(rotations), d_transforms[:, 12:].roll(-1, 1)
    d_matrices, d_shifts = d_transforms[:, :12].unflatten(1, (3, 4)).split(3, 2)
    torques = torch.linalg.cross(roma.unitquat_to_rotmat(unit), d_matrices - d_shifts * centres[:, None], dim=1).sum(2)
    turning = 2 * roma.quat_product(torch.nn.functional.pad(torques, (0, 1)), unit)
    return turning + d_unit - unit * (unit * d_unit).sum(1, keepdim=True), d_shifts[..., 0].contiguous()


class Descent:
    def __init__(self, rigging: Rigging, cameras: list[Camera], pictures: list[UInt8[Tensor, "3 H W"]]) -> None:
        # Over black, every surface would have to be opaque, and what no camera saw would be a hole.
        self.backdrop = torch.cat([picture[:, ::8, ::8].flatten(1) for picture in pictures], 1).median(1).values / 255
        self._rigging, self.exposures = rigging, Exposures(cameras)
        self._rasterizer = rasterizer_for(self.backdrop.device)
        self._whole_loss, self._mover_loss = PictureLoss(SSIM_WEIGHT, 0), PictureLoss(MOVER_SSIM_WEIGHT, 0)
        self._no_depth = self.backdrop.new_zeros(max(c.width * c.height for c in cameras), dtype=torch.float16)

    def free_handles(self, frame: int) -> None:
        """Steps that move handles will move this frame's."""
        motion = self._rigging.motion
        self._pose = motion.rotations[frame], motion.shifts[frame]
        rates = HANDLE_RATE / SPACING / 2, HANDLE_RATE
        groups = [{"params": tensor, "lr": rate} for tensor, rate in zip(self._pose, rates, strict=True)]
        self._optimizer = torch.optim.Adam(groups, betas=(0.8, 0.99), eps=1e-12, fused=True)

    def step(self, photograph: Photograph, pace: float, move_handles: bool) -> Float[Tensor, "2"]:
        """Gives the L1 and SSIM terms."""
        rigging, cloud, skinned = self._rigging, self._rigging.cloud, self._rigging.handles.numel() > 0
        posed = rigging.posed(photograph.frame, background=photograph.plate is None) if skinned else cloud.gaussians
        terms, gradients = self._compare(
            posed, photograph, NEGLIGIBLE * min(pace, STREAM_PACE) * (photograph.plate is None)
        )
        if skinned:
            d_weights, d_transforms = rigging.skinner.backward(gradients)
            rigging.step(d_weights, gradients.visible, pace)
        if skinned and move_handles:
            d_transforms[0] = 0
            rotations, shifts = self._pose
            rotations.grad, shifts.grad = pose_gradients(rigging.motion.centres, rotations, d_transforms)
            self._optimizer.step()
        cloud.step(gradients, pace)
        return terms

    def _compare(
        self, gaussians: Gaussians4D, photograph: Photograph, negligible: float
    ) -> tuple[Float[Tensor, "2"], Gradients]:
        picture, camera, index = photograph.picture, photograph.camera, photograph.index
        planes = self._rasterizer.forward(gaussians, camera, 0, negligible)
        gain, shade = self.exposures.log_gains[index].exp(), vignette(camera, self.exposures.falloffs[index, 0])
        over, plate = torch.empty_like(planes), photograph.plate
        if plate is None:
            behind = self.backdrop[:, None, None]
        else:
            behind, depth = plate.float().split(3)
            clear = (planes[DEPTH] <= (depth[0] + DEPTH_TOLERANCE) * planes[ACCUMULATION]).float()
            planes = torch.mul(planes, clear, out=over)
        torch.addcmul(planes[:3], 1 - planes[ACCUMULATION], behind, out=over[:3]).mul_(shade)
        over[3:] = 0
        target = Target(picture, self._no_depth[: planes[0].numel()].view_as(planes[0]))
        loss = (self._whole_loss if plate is None else self._mover_loss)(over, target, Look(gain))
        grads = loss.plane_grads
        if plate is None:
            self.exposures.learn(index, camera, picture, over[:3])
        grads[:3] *= shade if plate is None else shade * clear
        torch.mul(grads[0], -behind[0], out=grads[ACCUMULATION])
        grads[ACCUMULATION].addcmul_(grads[1], behind[1], value=-1).addcmul_(grads[2], behind[2], value=-1)
        tally = self._rigging.cloud.tally
        return loss.terms[:2], self._rasterizer.backward(grads, loss.error, tally)
