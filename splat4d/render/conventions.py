"""What both rasterisers agree on. The numbers are gsplat's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from jaxtyping import Bool, Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.scene.gaussians import Gaussians4D

if TYPE_CHECKING:
    from splat4d.scene.layer import Layer

BLUR = 0.3
"""Added to the diagonal of each projected covariance, in square pixels."""
VIEW_MARGIN = 0.15
"""Past this share of the picture outside it, perspective stretches a Gaussian no further."""
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.999
LOG2_MIN_ALPHA = math.log2(MIN_ALPHA)
MIN_LIGHT = 1e-4
"""A pixel closes before the Gaussian that would leave it this little transmittance."""

# The planes of a picture: red, green, blue, then these. Colour and depth are blended sums, over black.
DEPTH, ACCUMULATION, PLANES = 3, 4, 5

# The rows of a tally, to which each backward pass adds.
VIEWS = 0
"""The passes in which the Gaussian reached a pixel."""
WEIGHT = 1
"""Its blending weight, summed over pixels."""
BLAME = 2
"""Its blending weight times the error, summed over pixels. The weight includes its fading in time."""
PULL = 3
"""The length of the gradient on its position in the picture, in half-pictures."""
STAKE = 4
"""The square of the gradient on its log opacity, per pixel of the picture: how much the loss depends on it."""
TALLIES = 5


def ghost_levels(layers: Sequence["Layer"]) -> list[float]:
    """Rising to 1. Each adds the picture of the layers that are at least so solid, times its step from the last."""
    return sorted({1.0, *(layer.ghost for layer in layers)})


@dataclass(frozen=True)
class Gradients:
    table: Float[Tensor, "D N"]
    """Meaningful only where `visible`."""
    visible: Bool[Tensor, "N"]


class Rasterizer(Protocol):
    """Results may share memory with the rasteriser: they hold until its next `forward`."""

    def forward(
        self, gaussians: Gaussians4D, camera: Camera, frame: float, negligible: float = 0
    ) -> Float[Tensor, "5 H W"]:
        """It may leave out a Gaussian where its alpha is negligible, which saves a CPU much of its work."""
        ...

    def draw(self, layers: Sequence["Layer"], camera: Camera) -> Float[Tensor, "5 H W"]:
        """Of posed layers. It has no backward pass."""
        ...

    def backward(
        self, plane_grads: Float[Tensor, "5 H W"], error: Float[Tensor, "H W"], tally: Float[Tensor, "5 N"]
    ) -> Gradients:
        """Of the last `forward`."""
        ...
