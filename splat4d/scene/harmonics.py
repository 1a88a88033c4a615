"""Spherindrical harmonics: spherical harmonics in direction, times a cosine series in time."""

import math
from dataclasses import dataclass
from typing import Any

DC = 0.28209479177387814


@dataclass(frozen=True)
class Harmonics:
    degree: int
    """Of the spherical harmonics, 0 to 3."""
    time_order: int
    """Cosines beyond the constant term."""
    start: float
    stop: float
    """The first and last frame of the clip. Cosine n makes n half turns between them."""

    @property
    def directions(self) -> int:
        return (self.degree + 1) ** 2

    @property
    def size(self) -> int:
        """Coefficients of one Gaussian, ordered by cosine, then direction, then channel."""
        return (self.time_order + 1) * self.directions * 3

    def cosines(self, frame: float) -> list[float]:
        phase = min(max((frame - self.start) / max(self.stop - self.start, 1), 0), 1)
        return [math.cos(math.pi * order * phase) for order in range(self.time_order + 1)]


def spherical_basis(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """To degree 3 at a unit direction, in the order and signs of gsplat. Arithmetic alone: tensors or lanes will do."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        x * 0.0 + DC,
        -0.4886025119029199 * y,
        0.4886025119029199 * z,
        -0.4886025119029199 * x,
        1.0925484305920792 * x * y,
        -1.0925484305920792 * y * z,
        0.31539156525252005 * (3.0 * zz - 1.0),
        -1.0925484305920792 * x * z,
        0.5462742152960396 * (xx - yy),
        -0.5900435899266435 * y * (3.0 * xx - yy),
        2.890611442640554 * x * y * z,
        -0.4570457994644658 * y * (5.0 * zz - 1.0),
        0.3731763325901154 * z * (5.0 * zz - 3.0),
        -0.4570457994644658 * x * (5.0 * zz - 1.0),
        1.445305721320277 * z * (xx - yy),
        -0.5900435899266435 * x * (xx - 3.0 * yy),
    )
