"""4D Gaussians to splats: time slice, projection and colour."""

from typing import Any

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.cpu.footprint import BASIS, Shot, load_row, load_rows, project_group, store_basis, timing, whitening
from splat4d.render.cpu.splats import GHOST, TILE, share_range, tile_box
from splat4d.scene.gaussians import (
    COLOUR,
    LIFETIME,
    OPACITY_LOGIT,
)
from splat4d.simd import (
    LOG2E,
    WIDTH,
    Lanes,
    Mask,
    as_integers,
    bits,
    broadcast,
    exp,
    first,
    floor,
    larger,
    load,
    log2,
    lowest_bit,
    mix,
    smaller,
    sqrt,
    store,
    transpose,
)


@helper
def _tile_span(centre: Lanes, reach: Lanes, size: int) -> tuple[Lanes, Lanes, Mask]:
    """The first tile with a pixel centre within reach, how many have one, and whether any has."""
    low, high = larger(-floor(reach + 0.5 - centre), 0.0), smaller(floor(centre + reach - 0.5), size - 1.0)
    start = floor(low * (1 / TILE))
    return as_integers(start), as_integers(floor(high * (1 / TILE)) - start + 1.0), (low < high + 0.5) & (reach > 0)


@helper
def _splat_group(table: np.ndarray, at: int, shot: Shot, scratch: np.ndarray) -> int:
    """Leaves sixteen splats in `scratch`, and returns which of them are in view, as bits."""
    mask = first(table.shape[1] - at)
    elapsed, inverse_duration = timing(table, at, mask, shot)
    age = elapsed * inverse_duration
    mask = mask & (abs(age) < LIFETIME)
    if not bits(mask):
        return 0
    p = project_group(table, at, mask, shot, elapsed)
    z, (ux, uy, vy) = p.position[2], whitening(p)
    x = p.position[0] / z * shot.intrinsics[0, 0] + shot.intrinsics[0, 2]
    y = p.position[1] / z * shot.intrinsics[1, 1] + shot.intrinsics[1, 2]
    log2_opacity = -log2(1.0 + exp(-load_row(table, OPACITY_LOGIT, at, mask))) - 0.5 * LOG2E * age * age
    log2_opacity += shot.log2_opacity
    reach = (log2_opacity - shot.log2_edge) * (2 / LOG2E)  # squared, in standard deviations
    left, columns, across = _tile_span(x, sqrt(reach * p.xx), shot.width)
    top, rows, down = _tile_span(y, sqrt(reach * p.yy), shot.height)
    mask = mask & across & down & (z > shot.near) & (ux > 0) & (abs(x) + abs(y) + ux < np.inf)
    if not bits(mask):
        return 0

    store_basis(scratch, shot, p.position)
    rgb = broadcast(0.5), broadcast(0.5), broadcast(0.5)
    for order in range(len(shot.cosines)):
        for term in range(shot.directions):
            coefficients = load_rows(table, COLOUR + 3 * (order * shot.directions + term), at, mask)
            rgb = mix(1.0, rgb, load(scratch, BASIS + term * WIDTH) * shot.cosines[order], coefficients)
    red, green, blue = larger(rgb[0], 0.0), larger(rgb[1], 0.0), larger(rgb[2], 0.0)
    fields = x, y, ux, uy, vy, log2_opacity, red, green, blue, z, left, top, columns, rows
    for field in range(len(fields)):
        store(scratch, field * WIDTH, fields[field])
    store(scratch, GHOST * WIDTH, broadcast(shot.ghost))
    transpose(scratch, 0)
    return bits(mask)


@kernel
def project(
    share: int,
    thread: int,
    table: np.ndarray,
    first_group: int,
    splats: np.ndarray,
    in_view: np.ndarray,
    counts: np.ndarray,
    scratches: np.ndarray,
    *shot_fields: Any,
) -> None:
    """Fills `splats` [N, 16] where `in_view` [N / 16] has a bit, and adds to `counts` [SHARES, rows, columns].

    Several tables can be projected into the same splats, each from its own first group on.
    """
    scratch, shot = scratches[thread], Shot(*shot_fields)
    own, past_last = share_range(share, len(in_view)), first_group + (table.shape[1] + WIDTH - 1) // WIDTH
    for group in range(max(own.start, first_group), min(own.stop, past_last)):
        in_view[group] = lanes = _splat_group(table, (group - first_group) * WIDTH, shot, scratch)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            store(splats, (group * WIDTH + lane) * WIDTH, load(scratch, lane * WIDTH))
            left, top, columns, rows = tile_box(splats, group * WIDTH + lane)
            for row in range(top, top + rows):
                for column in range(left, left + columns):
                    counts[share, row, column] += 1
