"""The CPU form of the picture loss. Rows stream through two rings, so SSIM's maps never leave the cache."""

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.conventions import ACCUMULATION, DEPTH
from splat4d.simd import (
    LANE,
    WIDTH,
    Lanes,
    Mask,
    broadcast,
    exp2,
    first,
    floor,
    load,
    load_if,
    shifted,
    sign,
    store,
    store_if,
    total,
    where,
)

RADIUS, TAPS = 5, 11
WINDOW = np.exp(-0.5 * (np.arange(-RADIUS, RADIUS + 1, dtype=np.float32) / 1.5) ** 2)
WINDOW /= WINDOW.sum()
C1, C2 = 0.01**2, 0.03**2
BLOCK, RING = 4, 16
"""Rows that are blurred downwards together, so that they share their loads; and the rows that a ring holds."""
# Lines of scratch memory: a block of four maps blurred downwards, then rings for four moments and three derivatives.
MOMENTS, DERIVATIVES, LINES = 4 * BLOCK, 4 * BLOCK + 4 * RING, 4 * BLOCK + 7 * RING


def scratch_size(width: int) -> int:
    return LINES * (-(-width // WIDTH) + 2 | 1) * WIDTH  # a vector of zeros either side; odd, to spread over the cache


@helper
def _windowed(taps: tuple[Lanes, ...]) -> Lanes:
    blurred = taps[RADIUS] * WINDOW[RADIUS]
    for tap in range(RADIUS):
        blurred += (taps[tap] + taps[TAPS - 1 - tap]) * WINDOW[tap]
    return blurred


@helper
def _ring_at(pitch: int, ring: int, line: int, row: int) -> int:
    return (ring + line * RING + row % RING) * pitch + WIDTH


@helper
def _two_rows(scratch: np.ndarray, pitch: int, ring: int, line: int, row: int, x: int) -> tuple[Lanes, Lanes]:
    return load(scratch, _ring_at(pitch, ring, line, row) + x), load(scratch, _ring_at(pitch, ring, line, row + 1) + x)


@helper
def _blur_down(scratch: np.ndarray, pitch: int, ring: int, maps: int, top: int, width: int) -> None:
    """The block of rows from `top` on."""
    for line in range(maps):
        for x in range(0, width, WIDTH):
            where_from, row = (scratch, pitch, ring, line), top - RADIUS
            rows = _two_rows(*where_from, row, x) + _two_rows(*where_from, row + 2, x)
            more = _two_rows(*where_from, row + 4, x) + _two_rows(*where_from, row + 6, x)
            last = _two_rows(*where_from, row + 8, x) + _two_rows(*where_from, row + 10, x)
            taps, at = rows + more + last + _two_rows(*where_from, row + 12, x), line * BLOCK * pitch + WIDTH + x
            store(scratch, at, _windowed(taps))
            store(scratch, at + pitch, _windowed(taps[1:]))
            store(scratch, at + 2 * pitch, _windowed(taps[2:]))
            store(scratch, at + 3 * pitch, _windowed(taps[3:]))


@helper
def _blur_across(scratch: np.ndarray, pitch: int, line: int, offset: int, x: int) -> Lanes:
    """Of one row of the block. Shuffles are cheaper than loads that straddle two cache lines."""
    at = (line * BLOCK + offset) * pitch + WIDTH + x
    middle = load(scratch, at)
    return _windowed(shifted(load(scratch, at - WIDTH), middle)[11:] + shifted(middle, load(scratch, at + WIDTH))[:6])


@helper
def _pixels(plane: np.ndarray, image: np.ndarray, gain: float, row: int, x: int) -> tuple[Lanes, Lanes, Mask]:
    height, width = plane.shape
    inside = first(width - x if 0 <= row < height else 0)
    return load_if(plane, row * width + x, inside) * gain, load_if(image, row * width + x, inside) * (1 / 255), inside


@helper
def _ssim_row(scratch: np.ndarray, pitch: int, row: int, offset: int, width: int, is_inside: bool) -> float:
    """Puts half of SSIM's derivatives in their rings, and gives the sum of 1 - SSIM."""
    dissimilarity = broadcast(0.0)
    for x in range(0, width, WIDTH):
        mean_a, mean_b = _blur_across(scratch, pitch, 0, offset, x), _blur_across(scratch, pitch, 1, offset, x)
        cross, power = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
        light, structure = 2.0 * cross + C1, 2.0 * (_blur_across(scratch, pitch, 3, offset, x) - cross) + C2
        light_norm, structure_norm = power + C1, _blur_across(scratch, pitch, 2, offset, x) - power + C2
        inside = first(width - x if is_inside else 0)
        inverse = where(inside, 1.0 / (light_norm * structure_norm), 0.0)
        ssim = light * structure * inverse
        by_mean = (mean_b * (structure - light) - mean_a * ssim * (structure_norm - light_norm)) * inverse
        for line, half_derivative in enumerate((by_mean, -ssim * light_norm * inverse, light * inverse)):
            store(scratch, _ring_at(pitch, DERIVATIVES, line, row) + x, half_derivative)
        dissimilarity += where(inside, 1.0 - ssim, 0.0)
    return total(dissimilarity)


@helper
def _ssim_band(
    plane: np.ndarray,
    image: np.ndarray,
    gain: float,
    top: int,
    bottom: int,
    weight: float,
    grads: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Adds to `grads` and `sums`. Each of the three stages runs RADIUS rows behind the one before."""
    (height, width), pitch = plane.shape, len(scratch) // LINES
    for at in range(0, MOMENTS * pitch, WIDTH):
        store(scratch, at, broadcast(0.0))
    for newest in range(top - 2 * RADIUS, bottom + 2 * RADIUS, BLOCK):
        for row in range(newest, newest + BLOCK):
            for x in range(0, width, WIDTH):
                a, b, _ = _pixels(plane, image, gain, row, x)
                for line, value in enumerate((a, b, a * a + b * b, a * b)):
                    store(scratch, _ring_at(pitch, MOMENTS, line, row) + x, value)
        if newest + BLOCK <= top:
            continue

        start = newest - RADIUS
        _blur_down(scratch, pitch, MOMENTS, 4, start, width)
        for row in range(start, start + BLOCK):
            dissimilarity = _ssim_row(scratch, pitch, row, row - start, width, 0 <= row < height)
            if top <= row < bottom:
                sums[1, row] += dissimilarity

        start -= RADIUS
        _blur_down(scratch, pitch, DERIVATIVES, 3, start, width)
        for row in range(max(start, top), min(start + BLOCK, bottom)):
            for x in range(0, width, WIDTH):
                a, b, inside = _pixels(plane, image, gain, row, x)
                d_ssim = _blur_across(scratch, pitch, 0, row - start, x)
                d_ssim += a * _blur_across(scratch, pitch, 1, row - start, x)
                d_ssim += b * _blur_across(scratch, pitch, 2, row - start, x)
                at = row * width + x
                store_if(grads, at, inside, load_if(grads, at, inside) - d_ssim * (2 * weight * gain))


@helper
def _half_float(pattern: Lanes) -> Lanes:
    """The value of a float16 that is not negative, from its bits. Not every CPU has an instruction for it."""
    exponent = floor(pattern * (1 / 1024))
    fraction = pattern * (1 / 1024) - exponent
    return where(exponent > 0, exp2(exponent - 15.0) * (1.0 + fraction), fraction * 2.0**-14)


@helper
def _absolute_row(
    planes: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray,
    gain: np.ndarray,
    row: int,
    weights: np.ndarray,
    grads: np.ndarray,
    error: np.ndarray,
) -> tuple[float, float]:
    """Fills `grads` and `error`, and gives the sums of L1 and of the relative error in depth."""
    size, stop, l1, relative = depth.size, (row + 1) * depth.shape[1], broadcast(0.0), broadcast(0.0)
    for at in range(row * depth.shape[1], stop, WIDTH):
        inside, absolute = first(stop - at), broadcast(0.0)
        for channel in range(3):
            pixel = channel * size + at
            difference = load_if(planes, pixel, inside) * gain[channel] - load_if(image, pixel, inside) * (1 / 255)
            store_if(grads, pixel, inside, sign(difference) * (weights[0] * gain[channel]))
            absolute += abs(difference)
        store_if(error, at, inside, absolute * absolute * (1 / 9))
        truth = _half_float(load_if(depth, at, inside))
        difference, inverse = load_if(planes, DEPTH * size + at, inside) - truth, where(truth > 0, 1.0 / truth, 0.0)
        l1, relative = l1 + absolute, relative + abs(difference) * inverse
        store_if(grads, DEPTH * size + at, inside, sign(difference) * inverse * weights[2])
        store_if(grads, ACCUMULATION * size + at, inside, broadcast(0.0))
    return total(l1), total(relative)


@kernel
def picture_loss(
    band: int,
    thread: int,
    bands: int,
    planes: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray,
    gain: np.ndarray,
    weights: np.ndarray,
    grads: np.ndarray,
    error: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Each row's unweighted terms go in `sums` [3, H], so that they do not depend on the number of bands."""
    top, bottom = band * len(depth) // bands, (band + 1) * len(depth) // bands
    for row in range(top, bottom):
        sums[0, row], sums[2, row] = _absolute_row(planes, image, depth, gain, row, weights, grads, error)
    for channel in range(3 if weights[1] else 0):
        pictures = planes[channel], image[channel], gain[channel]
        _ssim_band(*pictures, top, bottom, weights[1], grads[channel], sums, scratch[thread])


@helper
def _inflow(plane: np.ndarray, row: int, x: int, down: int, across: int, here: Lanes, inside: Mask) -> Lanes:
    """From the two neighbours in one direction, where the picture has them."""
    (height, width), flow = plane.shape, broadcast(0.0)
    for side in -1, 1:
        other, columns = row + side * down, load(LANE, 0) + (x + side * across)
        there = inside & (columns > -1) & (columns < (width if 0 <= other < height else 0))
        flow += where(there, load_if(plane, other * width + x + side * across, there) - here, 0.0)
    return flow


@kernel
def soften(band: int, thread: int, bands: int, planes: np.ndarray, taps: np.ndarray, result: np.ndarray) -> None:
    """As `look.softened`, on the colour. The other planes are copied."""
    count, height, width = planes.shape
    for channel in range(count):
        plane, out = planes[channel], result[channel]
        for row in range(band * height // bands, (band + 1) * height // bands):
            for x in range(0, width, WIDTH):
                inside = first(width - x)
                value = here = load_if(plane, row * width + x, inside)
                if channel < DEPTH:
                    value += taps[0] * _inflow(plane, row, x, 0, 1, here, inside)
                    value += taps[1] * _inflow(plane, row, x, 1, 0, here, inside)
                    value += taps[2] * _inflow(plane, row, x, 1, 1, here, inside)
                    value -= taps[2] * _inflow(plane, row, x, 1, -1, here, inside)
                store_if(out, row * width + x, inside, value)
