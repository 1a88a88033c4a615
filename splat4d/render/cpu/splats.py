"""The records that the CPU kernels pass to each other. Each is one cache line of sixteen floats."""

import numpy as np

from splat4d.kernels import helper

QUAD = 4
"""The side of the square of pixels that one vector covers."""
TILE_QUADS = 8
"""The side of a tile in quads, so that a tile's quads are the bits of one integer."""
TILE = QUAD * TILE_QUADS

# A splat is a projected Gaussian: log2(alpha) = LOG2_OPACITY + XX dx² + XY dx dy + YY dy². Its box is in quads.
X, Y, XX, XY, YY, LOG2_OPACITY, RED, GREEN, BLUE, Z, LEFT, RIGHT, TOP, BOTTOM = range(14)
FIRST_PAIR = 14
"""An int32: where the splat's run of (splat, tile) pairs starts."""
GHOST = 15

# A pair's sums over its pixels: moments of the gradient on log(alpha), gradients on colour and depth, and tallies.
M, MX, MY, MXX, MXY, MYY, D_RED, D_GREEN, D_BLUE, D_Z, SUM_WEIGHT, SUM_BLAME = range(12)

SHARES = 128
"""The Gaussians are cut into this many jobs whatever the number of threads, so results do not depend on it."""


@helper
def share_range(share: int, groups: int) -> range:
    """The groups of sixteen Gaussians in one job."""
    return range(share * groups // SHARES, (share + 1) * groups // SHARES)


@helper
def quad_box(splats: np.ndarray, index: int) -> tuple[int, int, int, int]:
    """Left, right, top and bottom, all inclusive."""
    return int(splats[index, LEFT]), int(splats[index, RIGHT]), int(splats[index, TOP]), int(splats[index, BOTTOM])


@helper
def tile_box(splats: np.ndarray, index: int) -> tuple[int, int, int, int]:
    left, right, top, bottom = quad_box(splats, index)
    return left >> 3, right >> 3, top >> 3, bottom >> 3


@helper
def first_pair(splats: np.ndarray, index: int) -> int:
    return int(np.float32(splats[index, FIRST_PAIR]).view(np.int32))
