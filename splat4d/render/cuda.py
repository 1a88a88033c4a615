"""The CUDA rasteriser: torch for the time slice and the colour, gsplat for projection and blending."""

import gsplat
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.render.conventions import BLUR, MIN_ALPHA, Gradients
from splat4d.scene.gaussians import Gaussians4D

TILE = 16


class GsplatRasterizer:
    def forward(self, gaussians: Gaussians4D, camera: Camera, frame: float) -> Float[Tensor, "5 H W"]:
        self._table = gaussians.table.detach().requires_grad_()
        moment = Gaussians4D(self._table, gaussians.parts, gaussians.harmonics).at(frame)
        self._opacities = moment.opacities
        size = camera.width, camera.height
        radii, self._centres, depths, conics, _ = gsplat.fully_fused_projection(
            moment.means,
            None,
            moment.quaternions,
            moment.scales,
            camera.camera_from_world[None],
            camera.intrinsics[None],
            *size,
            eps2d=BLUR,
            near_plane=camera.near,
        )
        # A radius of zero keeps a Gaussian out of every tile, with none of the waiting that indexing costs on a GPU.
        radii = radii * (moment.alive & (moment.opacities > MIN_ALPHA))
        grid = -(-camera.width // TILE), -(-camera.height // TILE)
        _, keys, entries = gsplat.isect_tiles(self._centres, radii, depths, TILE, *grid)
        starts = gsplat.isect_offset_encode(keys, 1, *grid)

        # Blank channels change no other gradient, and their own is the blending weight summed against any picture.
        self._probes = self._table.new_zeros(len(gaussians), 2 * torch.is_grad_enabled(), requires_grad=True)
        channels = torch.cat([moment.colours(camera.position), depths.T, self._probes], 1)
        blended, accumulation = gsplat.rasterize_to_pixels(
            self._centres, conics, channels[None], moment.opacities[None], *size, TILE, starts, entries
        )
        self._blended = torch.cat([blended[0, ..., :4], accumulation[0], blended[0, ..., 4:]], -1).permute(2, 0, 1)
        return self._blended[:5].detach()

    def backward(
        self, plane_grads: Float[Tensor, "5 H W"], error: Float[Tensor, "H W"], tally: Float[Tensor, "5 N"]
    ) -> Gradients:
        cotangent = torch.cat([plane_grads, torch.ones_like(error)[None], error[None]])
        inputs = self._table, self._probes, self._centres, self._opacities
        d_table, d_probes, d_centres, d_opacities = torch.autograd.grad(self._blended, inputs, cotangent)
        weight, blame = d_probes.T
        height, width = error.shape
        pull = torch.hypot(d_centres[0, :, 0] * (width / 2), d_centres[0, :, 1] * (height / 2))
        visible = weight > 0
        stake = d_opacities * self._opacities.detach() * (width * height)
        tally += torch.stack([visible.float(), weight, blame, pull, stake**2])
        return Gradients(d_table, visible)
