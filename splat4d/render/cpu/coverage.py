"""Which quads of a tile a splat's ellipse reaches. A third of those in its box lie outside it."""

import numpy as np

from splat4d.kernels import helper
from splat4d.render.cpu.splats import LOG2_OPACITY, QUAD, TILE_QUADS, UX, UY, VY, X, Y
from splat4d.render.cpu.tiles import INDEX_MASK
from splat4d.simd import WIDTH, broadcast, byte_span, clamp, load, load_integer, prefetch, sqrt, store, transpose

SLACK = 0.01
"""In log2(alpha), against rounding."""


@helper
def cover(
    splats: np.ndarray, entries: np.ndarray, start: int, x: int, y: int, log2_edge: float, scratch: np.ndarray
) -> None:
    """For sixteen entries from `start` on, in the tile at pixel (x, y). `covered` reads the result from `scratch`."""
    for lane in range(WIDTH):
        prefetch(splats, (entries[min(start + WIDTH + lane, len(entries) - 1)] & INDEX_MASK) * WIDTH)
        store(scratch, lane * WIDTH, load(splats, (entries[min(start + lane, len(entries) - 1)] & INDEX_MASK) * WIDTH))
    transpose(scratch, 0)
    ux, uy, vy = load(scratch, UX * WIDTH), load(scratch, UY * WIDTH), load(scratch, VY * WIDTH)
    # The ellipse is the disc u² + v² < reach, and a row of quads is a strip of v. Across, the unit is a quad.
    reach = load(scratch, LOG2_OPACITY * WIDTH) - (log2_edge - SLACK)
    centre, top = (load(scratch, X * WIDTH) - (x + 0.5)) * (1 / QUAD), ((y + 0.5) - load(scratch, Y * WIDTH)) * vy
    per_u, rightmost = (1 / QUAD) / ux, -uy * sqrt(reach / (uy * uy + vy * vy))
    per_v = -uy / vy * per_u
    for half in range(2):
        quads = broadcast(0.0)
        for row in range(TILE_QUADS // 2):
            bottom = top + (QUAD - 1) * vy
            v_left, v_right = clamp(-rightmost, top, bottom), clamp(rightmost, top, bottom)
            left = centre + v_left * per_v - sqrt(reach - v_left * v_left) * per_u
            right = centre + v_right * per_v + sqrt(reach - v_right * v_right) * per_u  # NaN if the strip misses
            quads = byte_span(clamp(left + 1 / QUAD, 0, TILE_QUADS), clamp(right + 1.0, 0, TILE_QUADS), row, quads)
            top += QUAD * vy
        store(scratch, half * WIDTH, quads)


@helper
def covered(scratch: np.ndarray, lane: int) -> int:
    """The quads, as bits."""
    return load_integer(scratch, WIDTH + lane) << 32 | load_integer(scratch, lane) & 0xFFFFFFFF
