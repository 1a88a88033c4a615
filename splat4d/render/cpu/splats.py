"""The records that the CPU kernels pass to each other. Each is one cache line of sixteen floats."""

import numpy as np

from splat4d.kernels import helper
from splat4d.simd import WIDTH, load_integer

QUAD = 4
"""The side of the square of pixels that one vector covers."""
TILE_QUADS = 8
"""The side of a tile in quads, so that a tile's quads are the bits of one integer."""
TILE = QUAD * TILE_QUADS

# A splat is a projected Gaussian: log2(alpha) = LOG2_OPACITY - u² - v², where u = UX dx + UY dy and v = VY dy.
X, Y, UX, UY, VY, LOG2_OPACITY, RED, GREEN, BLUE, Z = range(10)
# These are int32s: its box of tiles, and where its run of (splat, tile) pairs starts.
LEFT, TOP, COLUMNS, ROWS, FIRST_PAIR = range(10, 15)
GHOST = 15

# A pair's sums over its pixels: moments of the gradient on log(alpha), gradients on colour and depth, and tallies.
M, MU, MV, MUU, MUV, MVV, D_RED, D_GREEN, D_BLUE, D_Z, SUM_WEIGHT, SUM_BLAME = range(12)

SHARES = 128
"""The Gaussians are cut into this many jobs whatever the number of threads, so results do not depend on it."""


@helper
def share_range(share: int, groups: int) -> range:
    """The groups of sixteen Gaussians in one job."""
    return range(share * groups // SHARES, (share + 1) * groups // SHARES)


@helper
def tile_box(splats: np.ndarray, index: int) -> tuple[int, int, int, int]:
    """Left, top, columns and rows."""
    at = index * WIDTH
    return (
        load_integer(splats, at + LEFT),
        load_integer(splats, at + TOP),
        load_integer(splats, at + COLUMNS),
        load_integer(splats, at + ROWS),
    )


@helper
def first_pair(splats: np.ndarray, index: int) -> int:
    return load_integer(splats, index * WIDTH + FIRST_PAIR)
