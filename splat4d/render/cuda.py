"""The CUDA rasteriser: torch for the time slice and the colour, gsplat for projection and blending."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import gsplat
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.render.conventions import BLUR, MIN_ALPHA, PLANES, Gradients, ghost_levels
from splat4d.scene.gaussians import Gaussians3D, Gaussians4D
from splat4d.scene.layer import Layer

TILE = 16


class GsplatRasterizer:
    def forward(
        self, gaussians: Gaussians4D, camera: Camera, frame: float, negligible: float = 0
    ) -> Float[Tensor, "5 H W"]:
        self._table = gaussians.table.detach().requires_grad_()
        moment = Gaussians4D(self._table, gaussians.parts, gaussians.harmonics).at(frame)
        # Blank channels change no other gradient, and their own is the blending weight summed against any picture.
        self._probes = self._table.new_zeros(len(gaussians), 2 * torch.is_grad_enabled(), requires_grad=True)
        self._opacities = moment.opacities
        self._blended = self._blend(moment, torch.cat([moment.colours(camera.position), self._probes], 1), camera)
        return self._blended[:5].detach()

    def draw(self, layers: Sequence[Layer], camera: Camera) -> Float[Tensor, "5 H W"]:
        columns = []
        for layer in layers:
            moment = layer.gaussians.at(layer.frame)
            moment = replace(moment, means=moment.means + moment.means.new_tensor(layer.shift))
            colours, opacities = moment.colours(camera.position), moment.opacities * layer.opacity
            ghosts = torch.full_like(opacities, layer.ghost)
            columns.append((moment.means, moment.quaternions, moment.scales, opacities, colours, moment.alive, ghosts))
        means, quaternions, scales, opacities, colours, alive, ghosts = map(torch.cat, zip(*columns, strict=True))
        planes = colours.new_zeros(PLANES, camera.height, camera.width)
        for below, level in pairwise([0, *ghost_levels(layers)] if len(means) else []):
            solid = Gaussians3D(means, quaternions, scales, opacities, colours[:, None], alive & (ghosts >= level))
            planes += (level - below) * self._blend(solid, colours, camera)
        return planes

    def _blend(self, moment: Gaussians3D, colours: Float[Tensor, "N C"], camera: Camera) -> Float[Tensor, "P H W"]:
        """The planes, then any channels beyond the third."""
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
        channels = torch.cat([colours[:, :3], depths.T, colours[:, 3:]], 1)
        blended, accumulation = gsplat.rasterize_to_pixels(
            self._centres, conics, channels[None], moment.opacities[None], *size, TILE, starts, entries
        )
        return torch.cat([blended[0, ..., :4], accumulation[0], blended[0, ..., 4:]], -1).permute(2, 0, 1)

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
