"""How one photograph differs from the scene: in exposure, vignetting, and the softness of shake or focus."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera

Taps = Float[Tensor, "3"]
"""The weights of a pixel's neighbours across, down, and down the diagonal. The other diagonal's is minus that."""
STRONGEST_TAP = 0.25


@dataclass(frozen=True)
class Look:
    gain: Float[Tensor, "3"]
    taps: Taps | None = None
    shade: Float[Tensor, "H W"] | None = None

    def __call__(self, rgb: Float[Tensor, "H W 3"]) -> Float[Tensor, "H W 3"]:
        rgb = (rgb if self.taps is None else softened(rgb, self.taps)) * self.gain
        return rgb if self.shade is None else rgb * self.shade[..., None]


def slants(camera: Camera) -> tuple[Float[Tensor, "W"], Float[Tensor, "H 1"]]:
    """Their sum is the square of the tangent of each pixel's angle from the axis."""
    lens = camera.intrinsics
    across, down = (
        ((torch.arange(size, device=lens.device) + 0.5 - lens[axis, 2]) / lens[axis, axis]) ** 2
        for axis, size in enumerate((camera.width, camera.height))
    )
    return across, down[:, None]


def vignette(camera: Camera, falloff: Float[Tensor, ""]) -> Float[Tensor, "H W"]:
    across, down = slants(camera)
    return (-falloff * across).exp() * (-falloff * down).exp()


def softened(picture: Float[Tensor, "H W C"], taps: Taps) -> Float[Tensor, "H W C"]:
    """Colour flows between neighbours, and none past the border. So this is its own transpose."""
    every, first, last = slice(None), slice(-1), slice(1, None)
    result = picture.clone()
    for tap, here, there in (
        (taps[0], (every, first), (every, last)),
        (taps[1], (first, every), (last, every)),
        (taps[2], (first, first), (last, last)),
        (-taps[2], (first, last), (last, first)),
    ):
        flow = tap * (picture[there] - picture[here])
        result[here] += flow
        result[there] -= flow
    return result
