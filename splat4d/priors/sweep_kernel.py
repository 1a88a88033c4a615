"""The plane sweep's inner loop, on sixteen pixels at a time."""

import numpy as np
from jaxtyping import Float, Int

from splat4d.kernels import compiled, helper
from splat4d.simd import (
    LANE,
    WIDTH,
    Lanes,
    as_integers,
    broadcast,
    first,
    floor,
    load,
    load_if,
    load_integer,
    smaller,
    store,
    store_if,
    transpose,
    where,
)

CHANNELS = 4
MISMATCH = 1.0
"""The most that one neighbour can cost, as it may be blocked. It is also the cost where none looks."""
UNSEEN = 1e6
"""A feature that matches nothing."""
PLACES = WIDTH * WIDTH  # scratch memory is sixteen cells, then where each was found


def cells_of(features: Float[np.ndarray, "h w 4"]) -> Float[np.ndarray, "N 16"]:
    """The four corners of each square between pixels, so that a bilinear sample is one load."""
    return np.dstack([features[:-1, :-1], features[:-1, 1:], features[1:, :-1], features[1:, 1:]]).reshape(-1, WIDTH)


@helper
def _cost(
    own: np.ndarray, at: int, count: int, cells: np.ndarray, layout: np.ndarray, x: Lanes, y: Lanes, scratch: np.ndarray
) -> Lanes:
    """Of `count` pixels against the features at (x, y) in one other picture."""
    start, columns, rows = layout[0], layout[1], layout[2]
    left, top = floor(x), floor(y)
    inside = (left > -1) & (left < columns) & (top > -1) & (top < rows)
    store(scratch, PLACES, as_integers(where(inside, top * columns + left, 0.0)))
    for lane in range(WIDTH):
        store(scratch, lane * WIDTH, load(cells, (start + load_integer(scratch, PLACES + lane)) * WIDTH))
    transpose(scratch, 0)
    across, down, cost = x - left, y - top, broadcast(0.0)
    for channel in range(CHANNELS):
        a, b = load(scratch, channel * WIDTH), load(scratch, (CHANNELS + channel) * WIDTH)
        c, d = load(scratch, (2 * CHANNELS + channel) * WIDTH), load(scratch, (3 * CHANNELS + channel) * WIDTH)
        upper, lower = a + (b - a) * across, c + (d - c) * across
        cost += abs(upper + (lower - upper) * down - load_if(own, channel * own[0].size + at, first(count)))
    return where(inside, cost, UNSEEN)


@compiled
def mean_costs(
    own: Float[np.ndarray, "4 h w"],
    cells: Float[np.ndarray, "N 16"],
    layouts: Int[np.ndarray, "C 3"],
    warps: Float[np.ndarray, "C 3 4"],
    planes: Float[np.ndarray, "D"],
) -> Float[np.ndarray, "D h w"]:
    """A layout is a picture's first cell, columns and rows. A warp takes (column, row, 1, nearness) to its indices."""
    _, height, width = own.shape
    costs, scratch = np.empty((len(planes), height, width), np.float32), np.empty(PLACES + WIDTH, np.float32)
    for row in range(height):
        for column in range(0, width, WIDTH):
            at, columns = row * width + column, load(LANE, 0) + column
            for plane in range(len(planes)):
                total, seen = broadcast(MISMATCH), broadcast(1.0)
                for other in range(len(warps)):
                    x = _row_of_warp(warps, other, 0, columns, row, planes[plane])
                    y = _row_of_warp(warps, other, 1, columns, row, planes[plane])
                    z = _row_of_warp(warps, other, 2, columns, row, planes[plane])
                    cost = _cost(own, at, width - column, cells, layouts[other], x / z, y / z, scratch)
                    counts = (z > 0) & (cost < UNSEEN / 1000)
                    total, seen = total + where(counts, smaller(cost, MISMATCH), 0.0), seen + where(counts, 1.0, 0.0)
                store_if(costs, plane * height * width + at, first(width - column), total / seen)
    return costs


@helper
def _row_of_warp(warps: np.ndarray, other: int, axis: int, columns: Lanes, row: int, nearness: float) -> Lanes:
    rest = warps[other, axis, 1] * np.float32(row) + warps[other, axis, 2] + warps[other, axis, 3] * nearness
    return columns * warps[other, axis, 0] + rest
