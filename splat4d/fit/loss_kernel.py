"""The CPU form of the picture loss. Rows stream through two rings of eleven, so SSIM's maps never leave the cache."""

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.conventions import ACCUMULATION, DEPTH
from splat4d.simd import (
    WIDTH,
    Lanes,
    Mask,
    broadcast,
    exp2,
    first,
    floor,
    load,
    load_if,
    sign,
    store,
    store_if,
    total,
    where,
)

RADIUS, TAPS = 5, 11
WINDOW = np.exp(-0.5 * (np.arange(-RADIUS, RADIUS + 1, dtype=np.float32) / 1.5) ** 2)
WINDOW /= WINDOW.sum()
TWO_WINDOWS = np.tile(WINDOW, 2)
C1, C2 = 0.01**2, 0.03**2
# Lines of scratch memory: the row about to be blurred, then a ring for each of four moments and three derivatives.
MOMENTS, DERIVATIVES, LINES = 4, 4 + 4 * TAPS, 4 + 7 * TAPS


def scratch_size(width: int) -> int:
    return LINES * (-(-width // WIDTH) + 2) * WIDTH  # a vector of zeros either side of each line


@helper
def _blur_across(scratch: np.ndarray, pitch: int, maps: int, ring: int, row: int, width: int) -> None:
    for line in range(maps):
        target = (ring + line * TAPS + (row + TAPS) % TAPS) * pitch
        for x in range(WIDTH, WIDTH + width, WIDTH):
            at = line * pitch + x
            blurred = load(scratch, at) * WINDOW[RADIUS]
            for tap in range(1, RADIUS + 1):
                blurred += (load(scratch, at - tap) + load(scratch, at + tap)) * WINDOW[RADIUS + tap]
            store(scratch, target + x, blurred)


@helper
def _ring_weights(row: int) -> tuple[float, ...]:
    """The window, centred on `row`, in the order of the ring's slots."""
    k = RADIUS + TAPS - (row + TAPS) % TAPS
    w = TWO_WINDOWS[k % TAPS :]
    return w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10]


@helper
def _blur_down(scratch: np.ndarray, pitch: int, ring: int, x: int, weights: tuple[float, ...]) -> Lanes:
    blurred = broadcast(0.0)
    for slot in range(TAPS):
        blurred += load(scratch, (ring + slot) * pitch + WIDTH + x) * weights[slot]
    return blurred


@helper
def _pixels(plane: np.ndarray, image: np.ndarray, gain: float, row: int, x: int) -> tuple[Lanes, Lanes, Mask]:
    height, width = plane.shape
    inside = first(width - x if 0 <= row < height else 0)
    return load_if(plane, row * width + x, inside) * gain, load_if(image, row * width + x, inside) * (1 / 255), inside


@helper
def _colour_band(
    plane: np.ndarray,
    image: np.ndarray,
    gain: float,
    top: int,
    bottom: int,
    weights: np.ndarray,
    grads: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    height, width = plane.shape
    pitch, l1, dissimilarity = len(scratch) // LINES, broadcast(0.0), broadcast(0.0)
    for at in range(0, MOMENTS * pitch, WIDTH):
        store(scratch, at, broadcast(0.0))
    for newest in range(top - 2 * RADIUS, bottom + 2 * RADIUS):
        for x in range(0, width, WIDTH):
            a, b, _ = _pixels(plane, image, gain, newest, x)
            for line, value in enumerate((a, b, a * a + b * b, a * b)):
                store(scratch, line * pitch + WIDTH + x, value)
        _blur_across(scratch, pitch, 4, MOMENTS, newest, width)
        if newest < top:
            continue

        row, window = newest - RADIUS, _ring_weights(newest - RADIUS)
        for x in range(0, width, WIDTH):
            mean_a, mean_b = (
                _blur_down(scratch, pitch, MOMENTS, x, window),
                _blur_down(scratch, pitch, MOMENTS + TAPS, x, window),
            )
            cross, power = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
            light, structure = (
                2.0 * cross + C1,
                2.0 * (_blur_down(scratch, pitch, MOMENTS + 3 * TAPS, x, window) - cross) + C2,
            )
            light_norm, structure_norm = (
                power + C1,
                _blur_down(scratch, pitch, MOMENTS + 2 * TAPS, x, window) - power + C2,
            )
            inside = first(width - x if 0 <= row < height else 0)
            inverse = where(inside, 1.0 / (light_norm * structure_norm), 0.0)
            ssim = light * structure * inverse
            by_mean = (mean_b * (structure - light) - mean_a * ssim * (structure_norm - light_norm)) * inverse
            for line, half_derivative in enumerate((by_mean, -ssim * light_norm * inverse, light * inverse)):
                store(scratch, line * pitch + WIDTH + x, half_derivative)
            if top <= row < bottom:
                dissimilarity += where(inside, 1.0 - ssim, 0.0)
        _blur_across(scratch, pitch, 3, DERIVATIVES, row, width)
        if row - RADIUS < top:
            continue

        row, window = row - RADIUS, _ring_weights(row - RADIUS)
        for x in range(0, width, WIDTH):
            a, b, inside = _pixels(plane, image, gain, row, x)
            d_ssim = _blur_down(scratch, pitch, DERIVATIVES, x, window)
            d_ssim += a * _blur_down(scratch, pitch, DERIVATIVES + TAPS, x, window)
            d_ssim += b * _blur_down(scratch, pitch, DERIVATIVES + 2 * TAPS, x, window)
            store_if(grads, row * width + x, inside, (sign(a - b) * weights[0] - d_ssim * (2 * weights[1])) * gain)
            l1 += abs(a - b)
    sums[0], sums[1] = total(l1), total(dissimilarity)


@helper
def _half_float(pattern: Lanes) -> Lanes:
    """The value of a float16 that is not negative, from its bits. Not every CPU has an instruction for it."""
    exponent = floor(pattern * (1 / 1024))
    fraction = pattern * (1 / 1024) - exponent
    return where(exponent > 0, exp2(exponent - 15.0) * (1.0 + fraction), fraction * 2.0**-14)


@helper
def _depth_and_error_band(
    planes: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray,
    gain: np.ndarray,
    top: int,
    bottom: int,
    weight: float,
    grads: np.ndarray,
    error: np.ndarray,
) -> float:
    size, stop, relative = depth.size, bottom * depth.shape[1], broadcast(0.0)
    for at in range(top * depth.shape[1], stop, WIDTH):
        inside, absolute = first(stop - at), broadcast(0.0)
        for channel in range(3):
            pixel = channel * size + at
            absolute += abs(load_if(planes, pixel, inside) * gain[channel] - load_if(image, pixel, inside) * (1 / 255))
        store_if(error, at, inside, absolute * (1 / 3))
        truth = _half_float(load_if(depth, at, inside))
        difference, inverse = load_if(planes, DEPTH * size + at, inside) - truth, where(truth > 0, 1.0 / truth, 0.0)
        relative += abs(difference) * inverse
        store_if(grads, DEPTH * size + at, inside, sign(difference) * inverse * weight)
        store_if(grads, ACCUMULATION * size + at, inside, broadcast(0.0))
    return total(relative)


@kernel
def picture_loss(
    job: int,
    thread: int,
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
    """A job is a band of rows in one channel, depth being the fourth. Its unweighted terms go in `sums`."""
    bands, height = len(sums) // 4, len(depth)
    channel, top, bottom = job // bands, job % bands * height // bands, (job % bands + 1) * height // bands
    if channel == DEPTH:
        sums[job, 2] = _depth_and_error_band(planes, image, depth, gain, top, bottom, weights[2], grads, error)
    else:
        _colour_band(
            planes[channel],
            image[channel],
            gain[channel],
            top,
            bottom,
            weights,
            grads[channel],
            sums[job],
            scratch[thread],
        )
