"""Loops over pixels that would take torch and OpenCV dozens of passes. Positions have pixel centres at index + 0.5."""

import numpy as np
from jaxtyping import Bool, Float, UInt8

from splat4d.kernels import compiled, helper

ONE, HALF = np.float32(1), np.float32(0.5)
ROUND_TRIP = 1.5
"""Pixels by which flow there and back may miss its start."""


@helper
def _is_inside(x: float, y: float, width: int, height: int) -> np.bool_:
    return (x > 0) & (x < np.float32(width)) & (y > 0) & (y < np.float32(height))


@helper
def _neighbours(position: float, size: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """And the second one's share. Past the outer centres, the edge goes on."""
    index = max(position - HALF, np.float32(0))
    before = np.uint32(np.int32(index))
    return before, np.uint32(min(before + 1, size - 1)), index - np.float32(before)  # type: ignore[arg-type]


@helper
def _bilinear(picture: np.ndarray, x: float, y: float, channel: int) -> float:
    """Inside the picture."""
    (left, right, across), (top, bottom, down) = _neighbours(x, picture.shape[1]), _neighbours(y, picture.shape[0])
    upper = picture[top, left, channel] * (ONE - across) + picture[top, right, channel] * across
    lower = picture[bottom, left, channel] * (ONE - across) + picture[bottom, right, channel] * across
    return upper + (lower - upper) * down


@compiled
def follow(
    there: Float[np.ndarray, "h w 2"],
    back: Float[np.ndarray, "h w 2"],
    size: tuple[int, int],
    pixels: Float[np.ndarray, "N 2"],
) -> tuple[Float[np.ndarray, "N 2"], Bool[np.ndarray, "N"]]:
    """Where they land, and whether they come back. The flows may be smaller than the picture, which has this size."""
    landed, kept = pixels.copy(), np.zeros(len(pixels), np.bool_)
    zoom_x, zoom_y = np.float32(there.shape[1] / size[0]), np.float32(there.shape[0] / size[1])
    for index in range(len(pixels)):
        x, y = pixels[index, 0], pixels[index, 1]
        if _is_inside(x, y, *size):
            dx, dy = _bilinear(there, x * zoom_x, y * zoom_y, 0), _bilinear(there, x * zoom_x, y * zoom_y, 1)
            landed[index, 0], landed[index, 1] = x + dx, y + dy
            if _is_inside(x + dx, y + dy, *size):
                x, y = (x + dx) * zoom_x, (y + dy) * zoom_y
                missed = (dx + _bilinear(back, x, y, 0)) ** 2 + (dy + _bilinear(back, x, y, 1)) ** 2
                kept[index] = missed < ROUND_TRIP**2 + 0.02 * (dx * dx + dy * dy)
    return landed, kept


@compiled
def see_through(
    projections: Float[np.ndarray, "C 3 4"],
    depths: Float[np.ndarray, "C H W"],
    pictures: UInt8[np.ndarray, "C H W 1"],
    points: Float[np.ndarray, "N 3"],
    shades: Float[np.ndarray, "N"],
    least_change: float,
) -> Bool[np.ndarray, "N"]:
    """The points that two cameras see past, and that look different in one of those."""
    votes, changed = np.zeros(len(points), np.uint8), np.zeros(len(points), np.bool_)
    for camera in range(len(projections)):
        p, picture = projections[camera], pictures[camera]
        for index in range(len(points)):
            a, b, c = points[index, 0], points[index, 1], points[index, 2]
            z = p[2, 0] * a + p[2, 1] * b + p[2, 2] * c + p[2, 3]
            x = (p[0, 0] * a + p[0, 1] * b + p[0, 2] * c + p[0, 3]) / z
            y = (p[1, 0] * a + p[1, 1] * b + p[1, 2] * c + p[1, 3]) / z
            if _is_inside(x, y, depths.shape[2], depths.shape[1]) and 0 < z < depths[camera, int(y), int(x)]:
                votes[index] += 1
                changed[index] |= abs(_bilinear(picture, x, y, 0) - shades[index]) > least_change
    for index in range(len(points)):
        changed[index] &= votes[index] >= 2
    return changed


@compiled
def nearest_on_rays(
    warp: Float[np.ndarray, "3 4"],
    pixels: Float[np.ndarray, "N 2"],
    landed: Float[np.ndarray, "N 2"],
    far: Float[np.ndarray, "N"],
    near: Float[np.ndarray, "N"],
) -> Float[np.ndarray, "N 2"]:
    """The place nearest to `landed` on each pixel's ray, between two nearnesses. `warp` takes (x, y, 1, nearness)."""
    places = np.empty_like(pixels)
    for index in range(len(pixels)):
        a, b = pixels[index, 0], pixels[index, 1]
        x = warp[0, 0] * a + warp[0, 1] * b + warp[0, 2]
        y = warp[1, 0] * a + warp[1, 1] * b + warp[1, 2]
        z = warp[2, 0] * a + warp[2, 1] * b + warp[2, 2]
        far_z, near_z = z + warp[2, 3] * far[index], z + warp[2, 3] * near[index]
        far_x, far_y = (x + warp[0, 3] * far[index]) / far_z, (y + warp[1, 3] * far[index]) / far_z
        dx, dy = (x + warp[0, 3] * near[index]) / near_z - far_x, (y + warp[1, 3] * near[index]) / near_z - far_y
        along = ((landed[index, 0] - far_x) * dx + (landed[index, 1] - far_y) * dy) / (dx * dx + dy * dy + 1e-6)
        along = min(max(along, 0.0), 1.0)
        places[index, 0], places[index, 1] = far_x + along * dx, far_y + along * dy
    return places
