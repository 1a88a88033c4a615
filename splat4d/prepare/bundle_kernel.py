"""The sums of bundle adjustment. A corner is a ray in its first frame, and a nearness (inverse depth) along it.

So a point at infinity, or one seen by a camera that only turns, is no special case.
"""

from typing import Any

import numpy as np

from splat4d.kernels import compiled

NOISE, DRIFT = 0.27, 0.05
"""The error expected of a sighting, in pixels; and what each frame of following adds."""
NEARNESS_PRIOR = 0.5
"""Draws the nearness of a corner with no parallax to the usual one, which also fixes the scale."""
HOST, TARGET, FOCAL, NEARNESS, ERROR = 0, 6, 12, 13, 14


@compiled
def _linearise(
    poses: np.ndarray, lenses: np.ndarray, host: int, target: int, start: Any, seen: Any, nearness: float, rows: Any
) -> float:
    """Fills `rows` [2, 15] with a sighting's error and its derivatives, in standard deviations. Returns its square."""
    a, b, lens = poses[host], poses[target], lenses[target]
    x, y = (start[0] - lenses[host, 2]) / lenses[host, 0], (start[1] - lenses[host, 3]) / lenses[host, 1]
    turn, point = rows[2:5], rows[5]  # scratch
    for i in range(3):
        for j in range(3):
            turn[i, j] = b[i, 0] * a[j, 0] + b[i, 1] * a[j, 1] + b[i, 2] * a[j, 2]
        turn[i, 3] = b[i, 3] - turn[i, 0] * a[0, 3] - turn[i, 1] * a[1, 3] - turn[i, 2] * a[2, 3]
        point[i] = turn[i, 0] * x + turn[i, 1] * y + turn[i, 2] + nearness * turn[i, 3]
    z, weight = max(point[2], 0.05), 1 / (NOISE + DRIFT * (target - host))
    for axis in range(2):
        row, scale, slope = rows[axis], weight * lens[axis] / z, point[axis] / z
        gx, gy, gz = scale * (1 - axis), scale * axis, -scale * slope
        row[TARGET], row[TARGET + 1] = point[1] * gz - z * gy, z * gx - point[0] * gz
        row[TARGET + 2] = point[0] * gy - point[1] * gx
        row[TARGET + 3], row[TARGET + 4], row[TARGET + 5] = nearness * gx, nearness * gy, nearness * gz
        hx = scale * turn[axis, 0] + gz * turn[2, 0]
        hy = scale * turn[axis, 1] + gz * turn[2, 1]
        hz = scale * turn[axis, 2] + gz * turn[2, 2]
        row[HOST], row[HOST + 1], row[HOST + 2] = hy - y * hz, x * hz - hx, y * hx - x * hy
        row[HOST + 3], row[HOST + 4], row[HOST + 5] = -nearness * hx, -nearness * hy, -nearness * hz
        row[FOCAL] = weight * lens[axis] * slope - hx * x - hy * y
        row[NEARNESS] = scale * turn[axis, 3] + gz * turn[2, 3]
        row[ERROR] = weight * (seen[axis] - lens[2 + axis] - lens[axis] * slope)
    return rows[0, ERROR] ** 2 + rows[1, ERROR] ** 2


@compiled
def fit_corners(
    poses: np.ndarray, lenses: np.ndarray, corners: Any, chosen: np.ndarray, usual: float, points: np.ndarray
) -> None:
    """Improves each chosen row of `points` [N, 3]: its nearness, the precision of that, and its mean square error."""
    (firsts, offsets, pixels), rows = corners, np.zeros((6, 15))
    prior = NEARNESS_PRIOR / (usual or 1) ** 2
    for corner in chosen:
        first, offset, point = firsts[corner], offsets[corner], points[corner]
        count = min(offsets[corner + 1] - offset, len(poses) - first)
        for last_pass in (False, True):
            precision, pull, total = prior, prior * (usual - point[0]), 0.0
            for k in range(1, count):
                total += _linearise(poses, lenses, first, first + k, pixels[offset], pixels[offset + k], point[0], rows)
                precision += rows[0, NEARNESS] ** 2 + rows[1, NEARNESS] ** 2
                pull += rows[0, NEARNESS] * rows[0, ERROR] + rows[1, NEARNESS] * rows[1, ERROR]
            point[1], point[2] = precision, total / max(count - 1, 1)
            if last_pass or not usual:
                break
            point[0] = min(max(point[0] + pull / precision, 0), 10 * usual)


@compiled
def reduced_system(
    poses: np.ndarray,
    lenses: np.ndarray,
    corners: Any,
    chosen: np.ndarray,
    trust: np.ndarray,
    nearnesses: np.ndarray,
    usual: float,
    start: int,
    band: np.ndarray,
    border: np.ndarray,
) -> None:
    """The normal equations of the poses from `start` on, with the corners eliminated.

    `band[i, d]` joins unknowns i and i + d. `border` [n + 1, 2] has the focal length's column and the right-hand side.
    """
    (firsts, offsets, pixels), rows, link = corners, np.zeros((6, 15)), np.zeros(band.shape[1])
    prior = NEARNESS_PRIOR / (usual or 1) ** 2
    for place, corner in enumerate(chosen):
        first, offset, nearness = firsts[corner], offsets[corner], nearnesses[corner]
        count, base = min(offsets[corner + 1] - offset, len(poses) - first), 6 * max(first - start, 0)
        weight = trust[place]
        precision, with_focal, with_error = weight * prior, 0.0, weight * prior * (usual - nearness)
        link[:] = 0
        for k in range(1, count):
            _linearise(poses, lenses, first, first + k, pixels[offset], pixels[offset + k], nearness, rows)
            for row in rows[:2]:
                precision += weight * row[NEARNESS] ** 2
                with_focal += weight * row[NEARNESS] * row[FOCAL]
                with_error += weight * row[NEARNESS] * row[ERROR]
                border[-1, 0] += weight * row[FOCAL] ** 2
                border[-1, 1] += weight * row[FOCAL] * row[ERROR]
                for i in range(0 if first >= start else 6 if first + k >= start else 12, 12):
                    at, value = 6 * (first - start) + i + (6 * k - 6) * (i >= TARGET), weight * row[i]
                    link[at - base] += value * row[NEARNESS]
                    border[at, 0] += value * row[FOCAL]
                    border[at, 1] += value * row[ERROR]
                    for j in range(i, 12):
                        band[at, j - i + (6 * k - 6) * (i < TARGET <= j)] += value * row[j]
        if not usual or (not nearness and with_error < 0):
            continue  # it stays at infinity
        size = 6 * (first + count - start) - base
        for i in range(size):
            share, line, rest = link[i] / precision, band[base + i], link[i:size]
            for j in range(len(rest)):
                line[j] -= share * rest[j]
            border[base + i, 0] -= share * with_focal
            border[base + i, 1] -= share * with_error
        border[-1, 0] -= with_focal**2 / precision
        border[-1, 1] -= with_focal * with_error / precision
