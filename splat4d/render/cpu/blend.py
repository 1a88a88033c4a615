"""Blends each tile's splats front to back, forward and backward. One vector is a quad of 4x4 pixels.

A pixel's light is its transmittance, negated once it has closed. The backward pass also runs front to back: what lies
behind a splat is the final colour less what has been blended so far.
"""

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.conventions import ACCUMULATION, LOG2_MIN_ALPHA, MAX_ALPHA, MIN_LIGHT, PLANES
from splat4d.render.cpu.splats import (
    BLUE,
    GHOST,
    GREEN,
    LOG2_OPACITY,
    QUAD,
    RED,
    TILE,
    TILE_QUADS,
    XX,
    XY,
    YY,
    X,
    Y,
    Z,
    first_pair,
    quad_box,
    tile_box,
)
from splat4d.render.cpu.tiles import INDEX_MASK, sort_by_depth
from splat4d.simd import (
    LANE,
    WIDTH,
    Lanes,
    Mask,
    bits,
    broadcast,
    exp2,
    load,
    load_quad,
    lowest_bit,
    prefetch,
    smaller,
    store,
    store_quad,
    totals,
    where,
)

QUADS = TILE_QUADS**2
LANE_X, LANE_Y = LANE % QUAD + 0.5, LANE // QUAD + 0.5
# A quad's state: its light and pixel centres, four channels or their gradients, and two more for the backward pass.
LIGHT, PIXEL_X, PIXEL_Y, CHANNELS, BEHIND, ERROR, STRIDE = (WIDTH * slot for slot in (0, 1, 2, 3, 7, 8, 9))
STATE = QUADS * STRIDE
LOOK_AHEAD = 8


@helper
def _quad_corner(tile: int, quad: int, width: int) -> tuple[int, int]:
    columns = (width + TILE - 1) // TILE
    return tile % columns * TILE + quad % TILE_QUADS * QUAD, tile // columns * TILE + quad // TILE_QUADS * QUAD


@helper
def _inside(x: int, y: int, width: int, height: int) -> Mask:
    return (load(LANE_X, 0) < width - x) & (load(LANE_Y, 0) < height - y)


@helper
def _open_quad(state: np.ndarray, at: int, x: int, y: int, inside: Mask) -> None:
    store(state, at + LIGHT, where(inside, 1.0, 0.0))
    store(state, at + PIXEL_X, load(LANE_X, 0) + x)
    store(state, at + PIXEL_Y, load(LANE_Y, 0) + y)


@helper
def _covered_quads(splats: np.ndarray, index: int, x: int, y: int) -> int:
    """The quads of the tile at pixel (x, y) that lie in the splat's box, as bits."""
    left, right, top, bottom = quad_box(splats, index)
    left, right = max(left - (x >> 2), 0), min(right - (x >> 2), TILE_QUADS - 1)
    top, bottom = max(top - (y >> 2), 0), min(bottom - (y >> 2), TILE_QUADS - 1)
    return ((2 << right) - (1 << left)) * ((0x0101010101010101 >> 8 * (7 - bottom + top)) << 8 * top)


@helper
def _open_quads(state: np.ndarray) -> int:
    quads = 0
    for quad in range(QUADS):
        quads |= min(bits(load(state, quad * STRIDE + LIGHT) > 0), 1) << quad
    return quads


@helper
def _shape(splats: np.ndarray, index: int) -> tuple[float, ...]:
    return (
        splats[index, X],
        splats[index, Y],
        splats[index, XX],
        splats[index, XY],
        splats[index, YY],
        splats[index, LOG2_OPACITY],
    )


@helper
def _channels(splats: np.ndarray, index: int) -> tuple[float, ...]:
    return splats[index, RED], splats[index, GREEN], splats[index, BLUE], splats[index, Z]


@helper
def _dim(state: np.ndarray, at: int, shape: tuple[float, ...]) -> tuple[Lanes, Lanes, Lanes, Lanes, Mask]:
    """Takes one splat's share from a quad's light. Gives the offsets, alpha, the share, and where the splat counted."""
    x, y, xx, xy, yy, log2_opacity = shape
    dx, dy, light = load(state, at + PIXEL_X) - x, load(state, at + PIXEL_Y) - y, load(state, at + LIGHT)
    log2_alpha = dx * (dx * xx + dy * xy) + (dy * yy * dy + log2_opacity)
    reached = (log2_alpha > LOG2_MIN_ALPHA) & (light > 0)
    alpha = where(reached, smaller(exp2(log2_alpha), MAX_ALPHA), 0.0)
    after = light - light * alpha
    store(state, at + LIGHT, where(after > MIN_LIGHT, after, -abs(light)))
    return dx, dy, alpha, where(after > MIN_LIGHT, light * alpha, 0.0), reached


@helper
def _blend_tile(
    tile: int,
    splats: np.ndarray,
    entries: np.ndarray,
    hits: np.ndarray,
    level: float,
    planes: np.ndarray,
    state: np.ndarray,
) -> np.float32:
    """Of the splats that are at least so solid, into `state`. Gives the least solid of them."""
    _, height, width = planes.shape
    for quad in range(QUADS):
        x, y = _quad_corner(tile, quad, width)
        _open_quad(state, quad * STRIDE, x, y, _inside(x, y, width, height))
        for channel in range(4):
            store(state, quad * STRIDE + CHANNELS + channel * WIDTH, broadcast(0.0))

    (x, y), still_open, faintest = _quad_corner(tile, 0, width), 0, np.float32(1)
    for k in range(len(entries)):
        if k % 64 == 0:  # not after every splat, or each loop would wait for the last one's arithmetic
            still_open = _open_quads(state)
        prefetch(splats, (entries[min(k + LOOK_AHEAD, len(entries) - 1)] & INDEX_MASK) * WIDTH)
        index = entries[k] & INDEX_MASK
        if splats[index, GHOST] < level:
            continue
        faintest = min(faintest, splats[index, GHOST])
        shape, channels = _shape(splats, index), _channels(splats, index)
        quads, hit = _covered_quads(splats, index, x, y) & still_open, 0
        while quads:
            at = lowest_bit(quads) * STRIDE
            _, _, _, weight, reached = _dim(state, at, shape)
            for channel in range(4):
                slot = at + CHANNELS + channel * WIDTH
                store(state, slot, load(state, slot) + weight * channels[channel])
            hit |= quads & -quads & -np.int64(bits(reached) != 0)
            quads &= quads - 1
        hits[k] = hit
    return faintest


@helper
def _add_tile(tile: int, state: np.ndarray, share: np.float32, is_first: bool, planes: np.ndarray) -> None:
    _, height, width = planes.shape
    for quad in range(QUADS):
        x, y = _quad_corner(tile, quad, width)
        at, inside = quad * STRIDE, _inside(x, y, width, height)
        store(state, at + CHANNELS + ACCUMULATION * WIDTH, 1.0 - abs(load(state, at + LIGHT)))
        for plane in range(PLANES):
            pixel, value = (plane * height + y) * width + x, share * load(state, at + CHANNELS + plane * WIDTH)
            store_quad(
                planes, pixel, width, inside, value if is_first else value + load_quad(planes, pixel, width, inside)
            )


@kernel
def blend(
    tile: int,
    thread: int,
    splats: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    hits: np.ndarray,
    planes: np.ndarray,
    levels: np.ndarray,
    states: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Sorts `entries`, fills `planes` [5, H, W], and notes in `hits` which quads each entry reached."""
    tile_entries, tile_hits = entries[starts[tile] : starts[tile + 1]], hits[starts[tile] : starts[tile + 1]]
    sort_by_depth(tile_entries, tile_hits, histograms[thread])
    done = np.float32(0)
    for level in levels:
        if level > done:  # a tile with no ghosts is blended once
            faintest = _blend_tile(tile, splats, tile_entries, tile_hits, level, planes, states[thread])
            _add_tile(tile, states[thread], faintest - done, done == 0, planes)
            done = faintest


@helper
def _load_gradients(tile: int, planes: np.ndarray, grads: np.ndarray, error: np.ndarray, state: np.ndarray) -> None:
    _, height, width = planes.shape
    for quad in range(QUADS):
        x, y = _quad_corner(tile, quad, width)
        at, pixel, inside = quad * STRIDE, y * width + x, _inside(x, y, width, height)
        _open_quad(state, at, x, y, inside)
        last = ACCUMULATION * height * width + pixel
        behind = load_quad(grads, last, width, inside) * (load_quad(planes, last, width, inside) - 1.0)
        for channel in range(4):
            grad = load_quad(grads, channel * height * width + pixel, width, inside)
            behind += grad * load_quad(planes, channel * height * width + pixel, width, inside)
            store(state, at + CHANNELS + channel * WIDTH, grad)
        store(state, at + BEHIND, behind)
        store(state, at + ERROR, load_quad(error, pixel, width, inside))


@helper
def _pair_sums(splats: np.ndarray, index: int, quads: int, state: np.ndarray) -> Lanes:
    shape, (red, green, blue, z) = _shape(splats, index), _channels(splats, index)
    m = mx = my = mxx = mxy = myy = d_red = d_green = d_blue = d_z = weights = blame = broadcast(0.0)
    while quads:
        at = lowest_bit(quads) * STRIDE
        quads &= quads - 1
        dx, dy, alpha, weight, _ = _dim(state, at, shape)
        g_red, g_green = load(state, at + CHANNELS), load(state, at + CHANNELS + WIDTH)
        g_blue, g_z = load(state, at + CHANNELS + 2 * WIDTH), load(state, at + CHANNELS + 3 * WIDTH)
        own = weight * (g_red * red + g_green * green + g_blue * blue + g_z * z)
        behind = load(state, at + BEHIND) - own
        store(state, at + BEHIND, behind)
        d_log_alpha = where((weight > 0) & (alpha < MAX_ALPHA), own - behind * (alpha / (1.0 - alpha)), 0.0)
        ex, ey = d_log_alpha * dx, d_log_alpha * dy
        m, mx, my = m + d_log_alpha, mx + ex, my + ey
        mxx, mxy, myy = mxx + ex * dx, mxy + ex * dy, myy + ey * dy
        d_red, d_green, d_blue = d_red + weight * g_red, d_green + weight * g_green, d_blue + weight * g_blue
        d_z, weights, blame = d_z + weight * g_z, weights + weight, blame + weight * load(state, at + ERROR)
    return totals((m, mx, my, mxx, mxy, myy, d_red, d_green, d_blue, d_z, weights, blame))


@helper
def _tile_sums(
    x: int, y: int, splats: np.ndarray, entries: np.ndarray, hits: np.ndarray, sums: np.ndarray, state: np.ndarray
) -> None:
    for k in range(len(entries)):
        prefetch(splats, (entries[min(k + LOOK_AHEAD, len(entries) - 1)] & INDEX_MASK) * WIDTH)
        index = entries[k] & INDEX_MASK
        left, right, top, _ = tile_box(splats, index)
        pair = first_pair(splats, index) + (y // TILE - top) * (right - left + 1) + x // TILE - left
        prefetch(sums, pair * WIDTH)
        store(sums, pair * WIDTH, _pair_sums(splats, index, hits[k], state))


@kernel
def blend_backward(
    tile: int,
    thread: int,
    splats: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    hits: np.ndarray,
    planes: np.ndarray,
    grads: np.ndarray,
    error: np.ndarray,
    pair_sums: np.ndarray,
    states: np.ndarray,
) -> None:
    """Fills `pair_sums` [pairs, 16]. Each pair has its own row, so no two threads add to the same memory."""
    _load_gradients(tile, planes, grads, error, states[thread])
    (x, y), start, stop = _quad_corner(tile, 0, planes.shape[2]), starts[tile], starts[tile + 1]
    _tile_sums(x, y, splats, entries[start:stop], hits[start:stop], pair_sums, states[thread])
