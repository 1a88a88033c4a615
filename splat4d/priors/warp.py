"""A picture with depth, as another camera would see it."""

import math

import numpy as np
from jaxtyping import Float

from splat4d.kernels import compiled

MOST_STRETCH = 8.0


@compiled
def _tangent(places: np.ndarray, y: int, x: int, dy: int, dx: int, edge: float) -> tuple[float, float, float]:
    """Towards the neighbour whose depth is closer, and NaN if both lie across an edge."""
    here, best, least = places[y, x], (math.nan, math.nan, math.nan), edge * places[y, x, 2]
    for side in (-1, 1):
        if 0 <= y + side * dy < places.shape[0] and 0 <= x + side * dx < places.shape[1]:
            there = places[y + side * dy, x + side * dx]
            if abs(there[2] - here[2]) < least:
                least = abs(there[2] - here[2])
                best = side * (there[0] - here[0]), side * (there[1] - here[1]), side * (there[2] - here[2])
    return best


@compiled
def warp(places: Float[np.ndarray, "h w 3"], edge: float, seen: Float[np.ndarray, "H W 3"]) -> None:
    """`places` has each pixel's position and depth in the other camera, or NaN. Each is drawn as a small flat patch.

    `seen` gets the position from which each of that camera's pixels came, and its depth, if that is less than it was.
    """
    for y in range(places.shape[0]):
        for x in range(places.shape[1]):
            u, v, z = places[y, x]
            if not (
                z > 0
                and -MOST_STRETCH < u < seen.shape[1] + MOST_STRETCH
                and -MOST_STRETCH < v < seen.shape[0] + MOST_STRETCH
            ):
                continue
            (ux, vx, zx), (uy, vy, zy) = _tangent(places, y, x, 0, 1, edge), _tangent(places, y, x, 1, 0, edge)
            area, across, down = ux * vy - uy * vx, 0.6 * (abs(ux) + abs(uy)), 0.6 * (abs(vx) + abs(vy))
            if not (area > 1e-3 and across + down < 2 * MOST_STRETCH):  # it faces away, or was seen edge on
                continue
            for row in range(max(math.ceil(v - down - 0.5), 0), min(math.floor(v + down + 0.5), seen.shape[0])):
                for column in range(
                    max(math.ceil(u - across - 0.5), 0), min(math.floor(u + across + 0.5), seen.shape[1])
                ):
                    du, dv = column + 0.5 - u, row + 0.5 - v
                    dx, dy = (du * vy - dv * uy) / area, (dv * ux - du * vx) / area
                    depth, pixel = z + dx * zx + dy * zy, seen[row, column]
                    if max(abs(dx), abs(dy)) < 0.6 and depth < pixel[2]:
                        pixel[0], pixel[1], pixel[2] = x + 0.5 + dx, y + 0.5 + dy, depth
