"""Each training frame's pose and look, refined by aligning its render to its photograph.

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
from splat4d.scene.look import STRONGEST_TAP, Look

CELL = 4
"""Pictures are compared as means of this many pixels a side."""
OUTLIER = 0.05
"""The difference in shade at which a cell counts half."""
DAMPING, STRIDE = 1e-3, 0.8
STENCILS = [[0, 0, 0, 1, -2, 1, 0, 0, 0], [0, 1, 0, 0, -2, 0, 0, 1, 0], [1, 0, -1, 0, 0, 0, -1, 0, 1]]
"""What each tap of a look adds to a pixel, from its 3x3 neighbourhood."""


class Aligner:
    """`observe` frames as they are rendered, then `update` them all at once."""

    def __init__(
        self, footage: Footage, still: Bool[Tensor, "T h w"], poses: bool, looks: bool, centred: bool = True
    ) -> None:
        self._centred = centred
        self._recorded, self._refine_poses, self._refine_looks = footage.cameras, poses, looks
        camera, zeros = footage.cameras[0], partial(torch.zeros, len(footage), device=still.device)
        self._normal_equations, self._brightness, self._tap_equations = zeros(7, 7), zeros(2, 3), zeros(4, 4)
        cells = avg_pool2d(camera.pixel_centres().permute(2, 0, 1), CELL)[:, 1:-1, 1:-1]
        self._cells, self._stencils = cells, cells.new_tensor(STENCILS)
        self._still = interpolate(still[None].byte(), cells.shape[1:])[0]
        self._squared_focals = torch.stack([each.intrinsics[0, :1] for each in footage.cameras]) ** 2
        self.adopt(Corrections.blank(footage.frames).to(still.device))

    @property
    def observations(self) -> tuple[Tensor, ...]:
        """Sums for each frame, since the last update."""
        return self._normal_equations, self._brightness, self._tap_equations

    def adopt(self, corrections: Corrections) -> None:
        recorded = torch.stack([camera.camera_from_world for camera in self._recorded])
        poses = twist_matrices(corrections.twists) @ recorded
        self.cameras = [replace(c, camera_from_world=pose) for c, pose in zip(self._recorded, poses, strict=True)]
        self.corrections = corrections
        gains, softness = corrections.log_gains.exp(), corrections.softness * self._squared_focals
        self.looks = [Look(*look) for look in zip(gains, softness, strict=True)]

    def observe(self, index: int, planes: Float[Tensor, "5 H W"], image: UInt8[Tensor, "3 H W"]) -> None:
        """They may be of half the size."""
        cell, gain = CELL // (self._recorded[index].height // image.shape[1]), self.looks[index].gain
        pooled, photograph = avg_pool2d(planes, cell), avg_pool2d(image.float(), cell)[:, 1:-1, 1:-1] / 255
        rgb, depth, accumulation = pooled[:3] * gain[:, None, None], *pooled[3:, 1:-1, 1:-1]
        shade, residual = rgb.mean(0), (photograph - rgb[:, 1:-1, 1:-1]).mean(0)
        weight = self._still[index] * (accumulation > 0.9) / (1 + (residual / OUTLIER) ** 2)
        self._brightness[index] = (torch.stack([photograph, rgb[:, 1:-1, 1:-1]]) * weight).sum((2, 3))
        if cell == CELL:
            self._observe_softness(index, planes[1], image[1], weight)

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

    def _observe_softness(
        self, index: int, drawn: Float[Tensor, "H W"], image: UInt8[Tensor, "H W"], weight: Float[Tensor, "h w"]
    ) -> None:
        """From one pixel of each cell."""
        inner = slice(1, 1 + weight.shape[0]), slice(1, 1 + weight.shape[1])
        around = drawn.unfold(0, 3, CELL).unfold(1, 3, CELL)[inner].reshape(-1, 9).T
        seen = image[1::CELL, 1::CELL][inner].flatten() / (255 * self.looks[index].gain[1])
        rows = torch.cat([self._stencils @ around, (seen - around[4])[None]])
        self._tap_equations[index] = (rows * weight.flatten()) @ rows.T / len(rows[0])

    def update(self) -> None:
        twists, log_gains, softness, _ = self.corrections.tables
        if self._refine_poses:
            twists += STRIDE * _solved(self._normal_equations)
            twists -= self._centred * twists.mean(0)  # or cameras and scene could drift off together
        if self._refine_looks:  # they are centred, so that a new view needs none
            log_gains += self._brightness[:, 0].log1p() - self._brightness[:, 1].log1p()
            log_gains -= self._centred * log_gains.mean(0)
            taps = _solved(self._tap_equations)
            softness[:] = (taps - taps.mean(0)).clamp(-STRONGEST_TAP, STRONGEST_TAP) / self._squared_focals
        for sums in self.observations:
            sums.zero_()
        self.adopt(self.corrections)


def _solved(equations: Float[Tensor, "T K+1 K+1"]) -> Float[Tensor, "T K"]:
    """The last column is the right-hand side."""
    hessian, gradient = equations[:, :-1, :-1], equations[:, :-1, -1]
    damping = DAMPING * hessian.diagonal(dim1=1, dim2=2).mean() + 1e-9
    return torch.linalg.solve_ex(hessian + damping * torch.eye(hessian.shape[1], device=hessian.device), gradient)[0]
