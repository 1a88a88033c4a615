"""Each training frame's pose and exposure, refined by aligning its render to its photograph.

Gauss-Newton needs a few visits to a frame where gradient descent needs hundreds, and no gradient from the rasteriser.
"""

from dataclasses import replace
from functools import partial

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from splat4d.fit.footage import Footage
from splat4d.scene.corrections import Corrections, twist_matrices

CELL = 3
"""Pictures are compared as means of this many pixels a side."""
OUTLIER = 0.05
"""The difference in shade at which a cell counts half."""
DAMPING, STRIDE = 1e-3, 0.8


class Aligner:
    """`observe` frames as they are rendered, then `update` them all at once."""

    def __init__(
        self, footage: Footage, still: Bool[Tensor, "T h w"], poses: bool, exposure: bool, centred: bool = True
    ) -> None:
        self._centred = centred
        self._recorded, self._still, self._refine_poses, self._refine_exposure = footage.cameras, still, poses, exposure
        camera, zeros = footage.cameras[0], partial(torch.zeros, len(footage), device=still.device)
        self._normal_equations, self._brightness = zeros(7, 7), zeros(2, 3)
        self._cells = avg_pool2d(camera.pixel_centres().permute(2, 0, 1), CELL)[:, 1:-1, 1:-1]
        self.adopt(Corrections(footage.frames, zeros(6), zeros(3)))

    @property
    def observations(self) -> tuple[Float[Tensor, "T 7 7"], Float[Tensor, "T 2 3"]]:
        """Since the last update."""
        return self._normal_equations, self._brightness

    def adopt(self, corrections: Corrections) -> None:
        recorded = torch.stack([camera.camera_from_world for camera in self._recorded])
        poses = twist_matrices(corrections.twists) @ recorded
        self.cameras = [replace(c, camera_from_world=pose) for c, pose in zip(self._recorded, poses, strict=True)]
        self.corrections, self.gains = corrections, corrections.log_gains.exp()

    def observe(self, index: int, planes: Float[Tensor, "5 H W"], image: UInt8[Tensor, "3 H W"]) -> None:
        pooled, photograph = avg_pool2d(planes, CELL), avg_pool2d(image.float(), CELL)[:, 1:-1, 1:-1] / 255
        rgb, depth, accumulation = pooled[:3] * self.gains[index, :, None, None], *pooled[3:, 1:-1, 1:-1]
        shade, residual = rgb.mean(0), (photograph - rgb[:, 1:-1, 1:-1]).mean(0)
        still = interpolate(self._still[index, None, None].float(), depth.shape)[0, 0]
        weight = still * (accumulation > 0.9) / (1 + (residual / OUTLIER) ** 2)
        self._brightness[index] = (torch.stack([photograph, rgb[:, 1:-1, 1:-1]]) * weight).sum((2, 3))

        intrinsics = self._recorded[index].intrinsics
        x, y = (self._cells - intrinsics[:2, 2, None, None]) / intrinsics.diagonal()[:2, None, None]
        gx = (shade[1:-1, :-2] - shade[1:-1, 2:]) * (intrinsics[0, 0] / (2 * CELL))
        gy = (shade[:-2, 1:-1] - shade[2:, 1:-1]) * (intrinsics[1, 1] / (2 * CELL))
        gz, nearness = -gx * x - gy * y, accumulation / depth.clamp(min=1e-3)
        # How each cell's shade changes with each number of the twist, and by how much it should.
        rows = torch.stack(
            [y * gz - gy, gx - x * gz, x * gy - y * gx, gx * nearness, gy * nearness, gz * nearness, residual]
        ).flatten(1)
        self._normal_equations[index] = (rows * weight.flatten()) @ rows.T / len(rows[0])

    def update(self) -> None:
        twists, log_gains = self.corrections.twists, self.corrections.log_gains
        if self._refine_poses:
            hessian, gradient = self._normal_equations[:, :6, :6], self._normal_equations[:, :6, 6]
            damping = DAMPING * hessian.diagonal(dim1=1, dim2=2).mean() + 1e-9
            damped = hessian + damping * torch.eye(6, device=twists.device)
            twists += STRIDE * torch.linalg.solve_ex(damped, gradient)[0]
            twists -= self._centred * twists.mean(0)  # or cameras and scene could drift off together
        if self._refine_exposure:
            log_gains += self._brightness[:, 0].log1p() - self._brightness[:, 1].log1p()
            log_gains -= self._centred * log_gains.mean(0)  # so that a new view needs no gain
        self._normal_equations.zero_()
        self._brightness.zero_()
        self.adopt(self.corrections)
