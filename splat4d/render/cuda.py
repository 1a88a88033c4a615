"""The CUDA rasteriser: torch for the time slice and the colour, gsplat for projection and blending.

gsplat waits for the GPU to count its tiles, so only what comes before and after it can be replayed.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import gsplat
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.render.conventions import BLUR, MIN_ALPHA, PLANES, Gradients, ghost_levels
from splat4d.replay import Replay
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.layer import Layer

TILE = 16


class Splats(NamedTuple):
    """As gsplat takes them."""

    means: Float[Tensor, "N 3"]
    quaternions: Float[Tensor, "N 4"]
    scales: Float[Tensor, "N 3"]
    opacities: Float[Tensor, "N"]
    colours: Float[Tensor, "N 3"]
    drawn: Bool[Tensor, "N"]


class GsplatRasterizer:
    def __init__(self) -> None:
        self._slicers: dict[int, Replay[Splats]] = defaultdict(lambda: Replay(_sliced))
        self._gradients = Replay(_gradients)

    def forward(
        self, gaussians: Gaussians4D, camera: Camera, frame: float, negligible: float = 0
    ) -> Float[Tensor, "5 H W"]:
        self._shot = _shot(Layer(gaussians, frame), camera)
        *fields, drawn = self._slicers[0](*self._shot)
        self._fields = [field.detach().requires_grad_() for field in fields]
        # Blank channels change no other gradient, and their own is the blending weight summed against any picture.
        # gsplat would pad six channels to eight.
        self._probes = gaussians.table.new_zeros(len(gaussians), 4, requires_grad=True)
        self._blended = self._blend(Splats._make([*self._fields, drawn]), camera, self._probes)
        return _planes(*(each.detach() for each in self._blended))

    def draw(self, layers: Sequence[Layer], camera: Camera) -> Float[Tensor, "5 H W"]:
        sliced = [_placed(self._slicers[number](*_shot(each, camera)), each) for number, each in enumerate(layers)]
        splats = sliced[0] if len(sliced) == 1 else Splats(*map(torch.cat, zip(*sliced, strict=True)))
        planes = splats.means.new_zeros(PLANES, camera.height, camera.width)
        for below, level in pairwise([0, *ghost_levels(layers)] if len(splats.means) else []):
            solid = [own.drawn & (layer.ghost >= level) for layer, own in zip(layers, sliced, strict=True)]
            planes.add_(_planes(*self._blend(splats._replace(drawn=torch.cat(solid)), camera)), alpha=level - below)
        return planes

    def _blend(
        self, splats: Splats, camera: Camera, *probes: Float[Tensor, "N C"]
    ) -> tuple[Float[Tensor, "1 H W 4+C"], Float[Tensor, "1 H W 1"]]:
        """Colour, depth and the probes; and the accumulation."""
        size = camera.width, camera.height
        radii, self._centres, depths, conics, _ = gsplat.fully_fused_projection(
            splats.means,
            None,
            splats.quaternions,
            splats.scales,
            camera.camera_from_world[None],
            camera.intrinsics[None],
            *size,
            eps2d=BLUR,
            near_plane=camera.near,
        )
        grid = -(-camera.width // TILE), -(-camera.height // TILE)
        channels = torch.cat([splats.colours, depths.T, *probes], 1)
        # A radius of zero keeps a Gaussian out of every tile, with none of the waiting that indexing costs on a GPU.
        _, keys, entries = gsplat.isect_tiles(self._centres, radii * splats.drawn, depths, TILE, *grid)
        starts = gsplat.isect_offset_encode(keys, 1, *grid)
        return gsplat.rasterize_to_pixels(
            self._centres, conics, channels[None], splats.opacities[None], *size, TILE, starts, entries
        )

    def backward(
        self, plane_grads: Float[Tensor, "5 H W"], error: Float[Tensor, "H W"], tally: Float[Tensor, "5 N"]
    ) -> Gradients:
        ones, (height, width) = torch.ones_like(error), error.shape
        cotangents = torch.stack([*plane_grads[:4], ones, error, ones, ones], -1)[None], plane_grads[None, 4, ..., None]
        grads = torch.autograd.grad(self._blended, [self._probes, self._centres, *self._fields], cotangents)
        gradients, tallied = self._gradients(*grads[:2], float(width), float(height), *grads[2:], *self._shot)
        tally += tallied
        return gradients


def _shot(layer: Layer, camera: Camera) -> tuple[Any, ...]:
    """The arguments of `_sliced`."""
    table, harmonics = layer.gaussians.table.detach(), layer.gaussians.harmonics
    eye = layer.seen_from(camera).position if harmonics.degree else None
    return table, harmonics, eye, float(layer.frame), *harmonics.cosines(layer.frame)[1:]


def _sliced(table: Float[Tensor, "D N"], harmonics: Harmonics, eye: Any, frame: float, *cosines: float) -> Splats:
    moment = Gaussians4D(table, table[0], harmonics).sliced(frame, [1, *cosines])
    fields = moment.means, moment.quaternions, moment.scales, moment.opacities, moment.colours(eye)
    return Splats._make([*(field.contiguous() for field in fields), moment.alive & (moment.opacities > MIN_ALPHA)])


def _placed(splats: Splats, layer: Layer) -> Splats:
    if any(layer.shift):
        splats = splats._replace(means=splats.means + splats.means.new_tensor(layer.shift))
    return splats if layer.opacity == 1 else splats._replace(opacities=splats.opacities * layer.opacity)


def _planes(channels: Float[Tensor, "1 H W C"], accumulation: Float[Tensor, "1 H W 1"]) -> Float[Tensor, "5 H W"]:
    return torch.cat([channels[0, ..., :4], accumulation[0]], -1).permute(2, 0, 1)


@torch.enable_grad()
def _gradients(
    d_probes: Float[Tensor, "N 4"], d_centres: Float[Tensor, "1 N 2"], width: float, height: float, *rest: Any
) -> tuple[Gradients, Float[Tensor, "5 N"]]:
    """And what to add to the tally. The rest are the gradients on the five fields of the splats, and their shot."""
    d_fields, table = rest[:5], rest[5].detach().requires_grad_()
    splats = _sliced(table, *rest[6:])
    (d_table,) = torch.autograd.grad(splats[:5], table, d_fields)
    weight, blame = d_probes.T[:2]
    pull = torch.hypot(d_centres[0, :, 0] * (width / 2), d_centres[0, :, 1] * (height / 2))
    visible, stake = weight > 0, d_fields[3] * splats.opacities.detach() * (width * height)
    return Gradients(d_table, visible), torch.stack([visible.float(), weight, blame, pull, stake**2])
