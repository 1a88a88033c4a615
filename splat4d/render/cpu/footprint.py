"""Sixteen Gaussians as a camera sees them at one moment: what the forward and backward kernels share."""

from typing import NamedTuple

import numpy as np

from splat4d.kernels import helper
from splat4d.render.conventions import BLUR, VIEW_MARGIN
from splat4d.scene.gaussians import (
    LOG_DURATION,
    LOG_SCALE,
    MEAN,
    QUATERNION,
    TIME,
    VELOCITY,
)
from splat4d.scene.harmonics import DC, spherical_basis
from splat4d.simd import (
    LOG2E,
    WIDTH,
    Lanes,
    Mask,
    Vector,
    broadcast,
    clamp,
    dot,
    exp,
    load_if,
    mix,
    product,
    rotate,
    sqrt,
    store,
    store_if,
)

BASIS = WIDTH * WIDTH  # scratch memory is sixteen records, then the sixteen spherical harmonics
_spherical_basis = helper(spherical_basis)


class Shot(NamedTuple):
    """A camera at a moment. Kernels take it field by field, as a parallel loop cannot take a nested tuple."""

    camera_from_world: np.ndarray
    intrinsics: np.ndarray
    width: int
    height: int
    near: float
    frame: float
    cosines: np.ndarray
    directions: int
    log2_opacity: float
    ghost: float
    log2_edge: float
    """The alpha at which a splat's ellipse ends."""


class Projected(NamedTuple):
    """The footprint is the 2x3 matrix F with covariance F Fᵀ."""

    position: Vector  # in the camera's frame
    x_row: Vector  # the Jacobian of the pixel position by the world position
    y_row: Vector
    w: Lanes  # the unit quaternion
    axis: Vector
    inverse_norm: Lanes
    scales: Vector
    x_local: Vector  # the Jacobian in the Gaussian's own axes
    y_local: Vector
    x_footprint: Vector
    y_footprint: Vector
    xx: Lanes  # the covariance in the picture
    xy: Lanes
    yy: Lanes


@helper
def load_row(table: np.ndarray, row: int, at: int, mask: Mask) -> Lanes:
    return load_if(table, row * table.shape[1] + at, mask)


@helper
def load_rows(table: np.ndarray, row: int, at: int, mask: Mask) -> Vector:
    return load_row(table, row, at, mask), load_row(table, row + 1, at, mask), load_row(table, row + 2, at, mask)


@helper
def store_rows(table: np.ndarray, row: int, at: int, mask: Mask, values: tuple[Lanes, ...]) -> None:
    for offset in range(len(values)):
        store_if(table, (row + offset) * table.shape[1] + at, mask, values[offset])


@helper
def camera_axis(shot: Shot, axis: int) -> Vector:
    pose = shot.camera_from_world
    return broadcast(pose[axis, 0]), broadcast(pose[axis, 1]), broadcast(pose[axis, 2])


@helper
def to_world(shot: Shot, v: Vector) -> Vector:
    return mix(1.0, mix(v[0], camera_axis(shot, 0), v[1], camera_axis(shot, 1)), v[2], camera_axis(shot, 2))


@helper
def slope_limits(shot: Shot, axis: int) -> tuple[float, float]:
    size, focal, centre = (shot.width, shot.height)[axis], shot.intrinsics[axis, axis], shot.intrinsics[axis, 2]
    return (-VIEW_MARGIN * size - centre) / focal, ((1 + VIEW_MARGIN) * size - centre) / focal


@helper
def _jacobian_row(shot: Shot, axis: int, offset: Lanes, inverse_z: Lanes) -> Vector:
    low, high = slope_limits(shot, axis)
    zoom = inverse_z * shot.intrinsics[axis, axis]
    slope = clamp(offset * inverse_z, low, high)
    return mix(zoom, camera_axis(shot, axis), -zoom * slope, camera_axis(shot, 2))


@helper
def timing(table: np.ndarray, at: int, mask: Mask, shot: Shot) -> tuple[Lanes, Lanes]:
    """Frames since the Gaussian's time, and the inverse of its duration."""
    return shot.frame - load_row(table, TIME, at, mask), exp(-load_row(table, LOG_DURATION, at, mask))


@helper
def project_group(table: np.ndarray, at: int, mask: Mask, shot: Shot, elapsed: Lanes) -> Projected:
    mean, pose = (
        mix(1.0, load_rows(table, MEAN, at, mask), elapsed, load_rows(table, VELOCITY, at, mask)),
        shot.camera_from_world,
    )
    x = dot(mean, camera_axis(shot, 0)) + pose[0, 3]
    y = dot(mean, camera_axis(shot, 1)) + pose[1, 3]
    z = dot(mean, camera_axis(shot, 2)) + pose[2, 3]
    x_row, y_row = _jacobian_row(shot, 0, x, 1.0 / z), _jacobian_row(shot, 1, y, 1.0 / z)

    w, axis = load_row(table, QUATERNION, at, mask), load_rows(table, QUATERNION + 1, at, mask)
    inverse_norm = 1.0 / sqrt(w * w + dot(axis, axis))
    w, axis = w * inverse_norm, product(axis, (inverse_norm, inverse_norm, inverse_norm))
    logs = load_rows(table, LOG_SCALE, at, mask)
    scales = exp(logs[0]), exp(logs[1]), exp(logs[2])
    x_local, y_local = rotate(-w, axis, x_row), rotate(-w, axis, y_row)
    a, b = product(x_local, scales), product(y_local, scales)
    xx, xy, yy = dot(a, a) + BLUR, dot(a, b), dot(b, b) + BLUR
    return Projected((x, y, z), x_row, y_row, w, axis, inverse_norm, scales, x_local, y_local, a, b, xx, xy, yy)


@helper
def whitening(p: Projected) -> Vector:
    """A splat's UX, UY and VY. They are not finite if the covariance is singular."""
    inverse = 1.0 / p.yy
    slant = p.xy * inverse
    ux = sqrt((0.5 * LOG2E) / (p.xx - p.xy * slant))
    return ux, -ux * slant, sqrt((0.5 * LOG2E) * inverse)


@helper
def store_basis(scratch: np.ndarray, shot: Shot, position: Vector) -> None:
    if shot.directions == 1:
        store(scratch, BASIS, broadcast(DC))
        return
    x, y, z = to_world(shot, position)
    inverse_distance = 1.0 / sqrt(dot(position, position))
    basis = _spherical_basis(x * inverse_distance, y * inverse_distance, z * inverse_distance)
    for term in range(len(basis)):
        store(scratch, BASIS + term * WIDTH, basis[term])
