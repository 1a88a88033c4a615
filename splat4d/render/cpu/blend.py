"""Blends each tile's splats front to back, forward and backward. One vector is a quad of 4x4 pixels.

A pixel's light is its transmittance, negated once it has closed (the backward pass just zeroes it). That pass also
runs front to back: what lies behind a splat is the final colour less what has been blended so far.
"""

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.conventions import ACCUMULATION, LOG2_MIN_ALPHA, MAX_ALPHA, MIN_LIGHT, PLANES
from splat4d.render.cpu.coverage import cover, covered
from splat4d.render.cpu.splats import (
    BLUE,
    GHOST,
    GREEN,
    LOG2_OPACITY,
    QUAD,
    RED,
    TILE,
    TILE_QUADS,
    UX,
    UY,
    VY,
    X,
    Y,
    Z,
    first_pair,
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
QUAD_X, QUAD_Y = np.tile(QUAD * LANE[:TILE_QUADS], TILE_QUADS), np.repeat(QUAD * LANE[:TILE_QUADS], TILE_QUADS)
# A quad's state: its light, four channels or their gradients, and two more for the backward pass. All fit in L1.
LIGHT, CHANNELS, BEHIND, ERROR, STRIDE = (WIDTH * slot for slot in (0, 1, 5, 6, 7))
# After the quads comes the splat in hand: what each quad adds to its u, each row to its v, and its alphas.
U_STEPS = QUADS * STRIDE
V_STEPS, ALPHAS = U_STEPS + QUADS, U_STEPS + QUADS + WIDTH
STATE = ALPHAS + QUADS * WIDTH
LOOK_AHEAD = 8
Shape = tuple[Lanes, Lanes, float]


@helper
def _quad_corner(tile: int, quad: int, width: int) -> tuple[int, int]:
    columns = (width + TILE - 1) // TILE
    return tile % columns * TILE + quad % TILE_QUADS * QUAD, tile // columns * TILE + quad // TILE_QUADS * QUAD


@helper
def _inside(x: int, y: int, width: int, height: int) -> Mask:
    return (load(LANE_X, 0) < width - x) & (load(LANE_Y, 0) < height - y)


@helper
def _open_quads(state: np.ndarray) -> int:
    quads = 0
    for quad in range(QUADS):
        quads |= min(bits(load(state, quad * STRIDE + LIGHT) > 0), 1) << quad
    return quads


@helper
def _shape(splats: np.ndarray, index: int, x: int, y: int, state: np.ndarray) -> Shape:
    """u and v in the first quad of the tile at pixel (x, y), and the opacity. Leaves the steps in `state`."""
    dx, dy = (load(LANE_X, 0) + x) - splats[index, X], (load(LANE_Y, 0) + y) - splats[index, Y]
    ux, uy, vy = splats[index, UX], splats[index, UY], splats[index, VY]
    for quad in range(0, QUADS, WIDTH):
        store(state, U_STEPS + quad, load(QUAD_X, 0) * ux + load(QUAD_Y, quad) * uy)
    store(state, V_STEPS, load(QUAD_X, 0) * vy)
    return dx * ux + dy * uy, dy * vy, splats[index, LOG2_OPACITY]


@helper
def _channels(splats: np.ndarray, index: int) -> tuple[float, ...]:
    return splats[index, RED], splats[index, GREEN], splats[index, BLUE], splats[index, Z]


@helper
def _reach(shape: Shape, quad: int, state: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """The splat's alpha in a quad, and its u and v."""
    u, v, log2_opacity = shape[0] + state[U_STEPS + quad], shape[1] + state[V_STEPS + quad // TILE_QUADS], shape[2]
    log2_alpha = log2_opacity - v * v - u * u
    return where(log2_alpha > LOG2_MIN_ALPHA, smaller(exp2(log2_alpha), MAX_ALPHA), 0.0), u, v


@helper
def _dim(state: np.ndarray, at: int, alpha: Lanes, is_forward: bool) -> tuple[Lanes, Lanes]:
    """Takes one splat's share from a quad's light. Gives the share, and the light that would be left."""
    light = load(state, at + LIGHT)
    after = light - light * alpha
    store(state, at + LIGHT, where(after > MIN_LIGHT, after, -abs(light) if is_forward else broadcast(0.0)))
    return where(after > MIN_LIGHT, light * alpha, 0.0), after


@helper
def _blend_tile(
    tile: int,
    splats: np.ndarray,
    entries: np.ndarray,
    hits: np.ndarray,
    level: float,
    log2_edge: float,
    planes: np.ndarray,
    state: np.ndarray,
    scratch: np.ndarray,
) -> np.float32:
    """Of the splats that are at least so solid, into `state`. Gives the least solid of them."""
    _, height, width = planes.shape
    for quad in range(QUADS):
        x, y = _quad_corner(tile, quad, width)
        store(state, quad * STRIDE + LIGHT, where(_inside(x, y, width, height), 1.0, 0.0))
        for channel in range(4):
            store(state, quad * STRIDE + CHANNELS + channel * WIDTH, broadcast(0.0))

    (x, y), still_open, faintest = _quad_corner(tile, 0, width), 0, np.float32(1)
    for k in range(len(entries)):
        if k % 64 == 0:  # not after every splat, or each loop would wait for the last one's arithmetic
            still_open = _open_quads(state)
        if k % WIDTH == 0:
            cover(splats, entries, k, x, y, log2_edge, scratch)
        index = entries[k] & INDEX_MASK
        if splats[index, GHOST] < level:
            continue
        faintest = min(faintest, splats[index, GHOST])
        shape, channels = _shape(splats, index, x, y, state), _channels(splats, index)
        hits[k] = quads = covered(scratch, k % WIDTH) & still_open
        while quads:
            quad = lowest_bit(quads)
            quads &= quads - 1
            weight, _ = _dim(state, quad * STRIDE, _reach(shape, quad, state)[0], True)
            for channel in range(4):
                slot = quad * STRIDE + CHANNELS + channel * WIDTH
                store(state, slot, load(state, slot) + weight * channels[channel])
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
    job: int,
    thread: int,
    order: np.ndarray,
    splats: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    hits: np.ndarray,
    planes: np.ndarray,
    levels: np.ndarray,
    log2_edge: float,
    states: np.ndarray,
    scratches: np.ndarray,
    histograms: np.ndarray,
) -> None:
    """Sorts `entries`, fills `planes` [5, H, W], and notes in `hits` which quads each entry reached."""
    tile = order[job]
    tile_entries, tile_hits = entries[starts[tile] : starts[tile + 1]], hits[starts[tile] : starts[tile + 1]]
    sort_by_depth(tile_entries, tile_hits, histograms[thread])
    done = np.float32(0)
    for level in levels:
        if level > done:  # a tile with no ghosts is blended once
            faintest = _blend_tile(
                tile, splats, tile_entries, tile_hits, level, log2_edge, planes, states[thread], scratches[thread]
            )
            _add_tile(tile, states[thread], faintest - done, done == 0, planes)
            done = faintest


@helper
def _load_gradients(tile: int, planes: np.ndarray, grads: np.ndarray, error: np.ndarray, state: np.ndarray) -> None:
    _, height, width = planes.shape
    for quad in range(QUADS):
        x, y = _quad_corner(tile, quad, width)
        at, pixel, inside = quad * STRIDE, y * width + x, _inside(x, y, width, height)
        store(state, at + LIGHT, where(inside, 1.0, 0.0))
        last = ACCUMULATION * height * width + pixel
        behind = load_quad(grads, last, width, inside) * (load_quad(planes, last, width, inside) - 1.0)
        for channel in range(4):
            grad = load_quad(grads, channel * height * width + pixel, width, inside)
            behind += grad * load_quad(planes, channel * height * width + pixel, width, inside)
            store(state, at + CHANNELS + channel * WIDTH, grad)
        store(state, at + BEHIND, behind)
        store(state, at + ERROR, load_quad(error, pixel, width, inside))


@helper
def _pair_sums(shape: Shape, channels: tuple[float, ...], quads: int, state: np.ndarray) -> Lanes:
    rest, slot = quads, ALPHAS
    while rest:  # in a loop of their own, as one loop would run out of registers
        store(state, slot, _reach(shape, lowest_bit(rest), state)[0])
        rest, slot = rest & rest - 1, slot + WIDTH
    slot, (red, green, blue, z) = ALPHAS, channels
    m = mu = mv = muu = muv = mvv = d_red = d_green = d_blue = d_z = weights = blame = broadcast(0.0)
    while quads:
        quad = lowest_bit(quads)
        at, alpha, (_, u, v) = quad * STRIDE, load(state, slot), _reach(shape, quad, state)
        quads, slot = quads & quads - 1, slot + WIDTH
        weight, after = _dim(state, at, alpha, False)
        g_red, g_green = load(state, at + CHANNELS), load(state, at + CHANNELS + WIDTH)
        g_blue, g_z = load(state, at + CHANNELS + 2 * WIDTH), load(state, at + CHANNELS + 3 * WIDTH)
        own = g_red * red + g_green * green + g_blue * blue + g_z * z
        behind = load(state, at + BEHIND) - weight * own
        store(state, at + BEHIND, behind)
        d_log_alpha = where((after > MIN_LIGHT) & (alpha < MAX_ALPHA), weight * (own - behind / after), 0.0)
        eu, ev = d_log_alpha * u, d_log_alpha * v
        m, mu, mv = m + d_log_alpha, mu + eu, mv + ev
        muu, muv, mvv = muu + eu * u, muv + eu * v, mvv + ev * v
        d_red, d_green, d_blue = d_red + weight * g_red, d_green + weight * g_green, d_blue + weight * g_blue
        d_z, weights, blame = d_z + weight * g_z, weights + weight, blame + weight * load(state, at + ERROR)
    return totals((m, mu, mv, muu, muv, mvv, d_red, d_green, d_blue, d_z, weights, blame))


@helper
def _pair(splats: np.ndarray, index: int, x: int, y: int) -> int:
    left, top, columns, _ = tile_box(splats, index)
    return first_pair(splats, index) + (y // TILE - top) * columns + x // TILE - left


@helper
def _tile_sums(
    x: int, y: int, splats: np.ndarray, entries: np.ndarray, hits: np.ndarray, sums: np.ndarray, state: np.ndarray
) -> None:
    for k in range(len(entries)):
        prefetch(splats, (entries[min(k + 2 * LOOK_AHEAD, len(entries) - 1)] & INDEX_MASK) * WIDTH)
        prefetch(sums, _pair(splats, entries[min(k + LOOK_AHEAD, len(entries) - 1)] & INDEX_MASK, x, y) * WIDTH)
        index = entries[k] & INDEX_MASK
        own = _pair_sums(_shape(splats, index, x, y, state), _channels(splats, index), hits[k], state)
        store(sums, _pair(splats, index, x, y) * WIDTH, own)


@kernel
def blend_backward(
    job: int,
    thread: int,
    order: np.ndarray,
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
    tile = order[job]
    _load_gradients(tile, planes, grads, error, states[thread])
    (x, y), start, stop = _quad_corner(tile, 0, planes.shape[2]), starts[tile], starts[tile + 1]
    _tile_sums(x, y, splats, entries[start:stop], hits[start:stop], pair_sums, states[thread])
