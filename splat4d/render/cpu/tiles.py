"""Lists each tile's splats, front to back. An entry is the bits of the depth above the index of the splat."""

import numba
import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.cpu.splats import FIRST_PAIR, SHARES, Z, share_range, tile_box
from splat4d.simd import WIDTH, lowest_bit

INDEX_BITS = 32
INDEX_MASK = (1 << INDEX_BITS) - 1
DIGITS = 256


@numba.njit(cache=True)
def allocate(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turns `counts` [SHARES, tiles] into write cursors. Returns where each tile, and each share, starts."""
    tile_starts, share_starts = np.empty(counts.shape[1] + 1, np.int64), np.zeros(SHARES + 1, np.int64)
    cursor = 0
    for tile in range(counts.shape[1]):
        tile_starts[tile] = cursor
        for share in range(SHARES):
            count, counts[share, tile] = counts[share, tile], cursor
            share_starts[share + 1] += count
            cursor += count
    tile_starts[-1] = cursor
    for share in range(SHARES):
        share_starts[share + 1] += share_starts[share]
    return tile_starts, share_starts


@kernel
def scatter(
    share: int,
    thread: int,
    splats: np.ndarray,
    in_view: np.ndarray,
    cursors: np.ndarray,
    share_starts: np.ndarray,
    entries: np.ndarray,
) -> None:
    pair = share_starts[share]
    for group in share_range(share, len(in_view)):
        lanes = np.int64(in_view[group])
        while lanes:
            index = group * WIDTH + lowest_bit(lanes)
            lanes &= lanes - 1
            entry = np.int64(np.float32(splats[index, Z]).view(np.int32)) << INDEX_BITS | index
            splats[index, FIRST_PAIR] = np.int32(pair).view(np.float32)
            left, top, columns, rows = tile_box(splats, index)
            for row in range(top, top + rows):
                for column in range(left, left + columns):
                    entries[cursors[share, row, column]] = entry
                    cursors[share, row, column] += 1
                    pair += 1


@helper
def sort_by_depth(entries: np.ndarray, spare: np.ndarray, histogram: np.ndarray) -> None:
    """A stable radix sort, over only those digits in which this tile's depths differ."""
    nearest, furthest = np.iinfo(np.int64).max, 0
    for k in range(len(entries)):
        nearest, furthest = min(nearest, entries[k]), max(furthest, entries[k])
    nearest &= ~INDEX_MASK
    source, target, shift = entries, spare, INDEX_BITS
    while shift < 64 and (furthest - nearest) >> shift > 0:
        for digit in range(DIGITS):
            histogram[digit] = 0
        for k in range(len(source)):
            histogram[(source[k] - nearest) >> shift & (DIGITS - 1)] += 1
        cursor = 0
        for digit in range(DIGITS):
            cursor, histogram[digit] = cursor + histogram[digit], cursor
        for k in range(len(source)):
            digit = (source[k] - nearest) >> shift & (DIGITS - 1)
            target[np.uint32(histogram[digit])] = source[k]
            histogram[digit] += 1
        source, target, shift = target, source, shift + 8
    if shift & 8:
        for k in range(len(source)):
            entries[k] = source[k]
