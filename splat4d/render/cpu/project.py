"""4D Gaussians to splats and back, sixteen at a time: time slice, projection and colour."""

from typing import Any, NamedTuple

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.conventions import BLAME, BLUR, MIN_ALPHA, NEAR, PULL, VIEW_MARGIN, VIEWS, WEIGHT
from splat4d.render.cpu import splats as record
from splat4d.render.cpu.splats import QUAD, share_range, tile_box
from splat4d.scene.gaussians import (
    COLOUR,
    LIFETIME,
    LOG_DURATION,
    LOG_SCALE,
    MEAN,
    OPACITY_LOGIT,
    QUATERNION,
    TIME,
    VELOCITY,
)
from splat4d.scene.harmonics import DC, spherical_basis
from splat4d.simd import (
    LANE,
    LOG2E,
    WIDTH,
    Lanes,
    Mask,
    Vector,
    bits,
    broadcast,
    cross,
    dot,
    exp,
    first,
    floor,
    larger,
    load,
    load_if,
    log2,
    lowest_bit,
    mix,
    product,
    rotate,
    smaller,
    sqrt,
    store,
    store_if,
    transpose,
    where,
)

LOG2_MIN_ALPHA = float(np.log2(MIN_ALPHA))
BASIS = WIDTH * WIDTH  # scratch memory is sixteen records, then the sixteen spherical harmonics
_spherical_basis = helper(spherical_basis)


class Shot(NamedTuple):
    """A camera at a moment. Kernels take it field by field, as a parallel loop cannot take a nested tuple."""

    camera_from_world: np.ndarray
    intrinsics: np.ndarray
    width: int
    height: int
    frame: float
    cosines: np.ndarray
    directions: int


class Projected(NamedTuple):
    """What the forward and the backward pass both need. The footprint is the 2x3 matrix F with covariance F Fᵀ."""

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
def _row(table: np.ndarray, row: int, at: int, mask: Mask) -> Lanes:
    return load_if(table, row * table.shape[1] + at, mask)


@helper
def _rows(table: np.ndarray, row: int, at: int, mask: Mask) -> Vector:
    return _row(table, row, at, mask), _row(table, row + 1, at, mask), _row(table, row + 2, at, mask)


@helper
def _put(table: np.ndarray, row: int, at: int, mask: Mask, values: tuple[Lanes, ...]) -> None:
    for offset in range(len(values)):
        store_if(table, (row + offset) * table.shape[1] + at, mask, values[offset])


@helper
def _camera_axis(shot: Shot, axis: int) -> Vector:
    pose = shot.camera_from_world
    return broadcast(pose[axis, 0]), broadcast(pose[axis, 1]), broadcast(pose[axis, 2])


@helper
def _to_world(shot: Shot, v: Vector) -> Vector:
    return mix(1.0, mix(v[0], _camera_axis(shot, 0), v[1], _camera_axis(shot, 1)), v[2], _camera_axis(shot, 2))


@helper
def _slope_limits(shot: Shot, axis: int) -> tuple[float, float]:
    size, focal, centre = (shot.width, shot.height)[axis], shot.intrinsics[axis, axis], shot.intrinsics[axis, 2]
    return (-VIEW_MARGIN * size - centre) / focal, ((1 + VIEW_MARGIN) * size - centre) / focal


@helper
def _jacobian_row(shot: Shot, axis: int, offset: Lanes, inverse_z: Lanes) -> Vector:
    low, high = _slope_limits(shot, axis)
    zoom = inverse_z * shot.intrinsics[axis, axis]
    slope = smaller(larger(offset * inverse_z, low), high)
    return mix(zoom, _camera_axis(shot, axis), -zoom * slope, _camera_axis(shot, 2))


@helper
def _timing(table: np.ndarray, at: int, mask: Mask, shot: Shot) -> tuple[Lanes, Lanes]:
    """Frames since the Gaussian's time, and the inverse of its duration."""
    return shot.frame - _row(table, TIME, at, mask), exp(-_row(table, LOG_DURATION, at, mask))


@helper
def _project(table: np.ndarray, at: int, mask: Mask, shot: Shot, elapsed: Lanes) -> Projected:
    mean, pose = (
        mix(1.0, _rows(table, MEAN, at, mask), elapsed, _rows(table, VELOCITY, at, mask)),
        shot.camera_from_world,
    )
    x = dot(mean, _camera_axis(shot, 0)) + pose[0, 3]
    y = dot(mean, _camera_axis(shot, 1)) + pose[1, 3]
    z = dot(mean, _camera_axis(shot, 2)) + pose[2, 3]
    x_row, y_row = _jacobian_row(shot, 0, x, 1.0 / z), _jacobian_row(shot, 1, y, 1.0 / z)

    w, axis = _row(table, QUATERNION, at, mask), _rows(table, QUATERNION + 1, at, mask)
    inverse_norm = 1.0 / sqrt(w * w + dot(axis, axis))
    w, axis = w * inverse_norm, product(axis, (inverse_norm, inverse_norm, inverse_norm))
    logs = _rows(table, LOG_SCALE, at, mask)
    scales = exp(logs[0]), exp(logs[1]), exp(logs[2])
    x_local, y_local = rotate(-w, axis, x_row), rotate(-w, axis, y_row)
    a, b = product(x_local, scales), product(y_local, scales)
    xx, xy, yy = dot(a, a) + BLUR, dot(a, b), dot(b, b) + BLUR
    return Projected((x, y, z), x_row, y_row, w, axis, inverse_norm, scales, x_local, y_local, a, b, xx, xy, yy)


@helper
def _store_basis(scratch: np.ndarray, shot: Shot, position: Vector) -> None:
    if shot.directions == 1:
        store(scratch, BASIS, broadcast(DC))
        return
    x, y, z = _to_world(shot, position)
    inverse_distance = 1.0 / sqrt(dot(position, position))
    basis = _spherical_basis(x * inverse_distance, y * inverse_distance, z * inverse_distance)
    for term in range(len(basis)):
        store(scratch, BASIS + term * WIDTH, basis[term])


@helper
def _quad_span(centre: Lanes, reach: Lanes, size: int) -> tuple[Lanes, Lanes, Mask]:
    """The first and last quad with a pixel centre within reach, and whether there is one."""
    low, high = larger(-floor(reach + 0.5 - centre), 0.0), smaller(floor(centre + reach - 0.5), size - 1.0)
    return floor(low * (1 / QUAD)), floor(high * (1 / QUAD)), (low < high + 0.5) & (reach > 0)


@helper
def _splat_group(table: np.ndarray, at: int, shot: Shot, scratch: np.ndarray) -> int:
    """Leaves sixteen splats in `scratch`, and returns which of them are in view, as bits."""
    mask = first(table.shape[1] - at)
    elapsed, inverse_duration = _timing(table, at, mask, shot)
    age = elapsed * inverse_duration
    mask = mask & (abs(age) < LIFETIME)
    if not bits(mask):
        return 0
    p = _project(table, at, mask, shot, elapsed)
    z, determinant = p.position[2], p.xx * p.yy - p.xy * p.xy
    x = p.position[0] / z * shot.intrinsics[0, 0] + shot.intrinsics[0, 2]
    y = p.position[1] / z * shot.intrinsics[1, 1] + shot.intrinsics[1, 2]
    log2_opacity = -log2(1.0 + exp(-_row(table, OPACITY_LOGIT, at, mask))) - 0.5 * LOG2E * age * age
    reach = (log2_opacity - LOG2_MIN_ALPHA) * (2 / LOG2E)  # squared, in standard deviations
    left, right, across = _quad_span(x, sqrt(reach * p.xx), shot.width)
    top, bottom, down = _quad_span(y, sqrt(reach * p.yy), shot.height)
    mask = mask & across & down & (z > NEAR) & (determinant > 0) & (abs(x) + abs(y) < np.inf)
    if not bits(mask):
        return 0

    _store_basis(scratch, shot, p.position)
    rgb = broadcast(0.5), broadcast(0.5), broadcast(0.5)
    for order in range(len(shot.cosines)):
        for term in range(shot.directions):
            coefficients = _rows(table, COLOUR + 3 * (order * shot.directions + term), at, mask)
            rgb = mix(1.0, rgb, load(scratch, BASIS + term * WIDTH) * shot.cosines[order], coefficients)
    k = -0.5 * LOG2E / determinant
    red, green, blue = larger(rgb[0], 0.0), larger(rgb[1], 0.0), larger(rgb[2], 0.0)
    fields = x, y, k * p.yy, -2.0 * k * p.xy, k * p.xx, log2_opacity, red, green, blue, z, left, right, top, bottom
    for field in range(len(fields)):
        store(scratch, field * WIDTH, fields[field])
    transpose(scratch, 0)
    return bits(mask)


@kernel
def project(
    share: int,
    thread: int,
    table: np.ndarray,
    splats: np.ndarray,
    in_view: np.ndarray,
    counts: np.ndarray,
    scratches: np.ndarray,
    *shot_fields: Any,
) -> None:
    """Fills `splats` [N, 16] where `in_view` [N / 16] has a bit, and counts them in `counts` [SHARES, rows, columns]."""
    scratch, shot = scratches[thread], Shot(*shot_fields)
    for group in share_range(share, len(in_view)):
        in_view[group] = lanes = _splat_group(table, group * WIDTH, shot, scratch)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            store(splats, (group * WIDTH + lane) * WIDTH, load(scratch, lane * WIDTH))
            left, right, top, bottom = tile_box(splats, group * WIDTH + lane)
            for row in range(top, bottom + 1):
                for column in range(left, right + 1):
                    counts[share, row, column] += 1


@helper
def _sum_pairs(group: int, lanes: int, splats: np.ndarray, pair_sums: np.ndarray, scratch: np.ndarray) -> None:
    """Leaves each field of the group's sums in `scratch`, as one vector."""
    for lane in range(WIDTH):
        sums, index = broadcast(0.0), group * WIDTH + lane
        if lanes >> lane & 1:
            left, right, top, bottom = tile_box(splats, index)
            start = record.first_pair(splats, index)
            for pair in range(start, start + (right - left + 1) * (bottom - top + 1)):
                sums += load(pair_sums, pair * WIDTH)
            clamped = (abs(load(LANE, 0) - record.GREEN) < 2) & (load(splats, index * WIDTH) < 1e-30)
            sums = where(clamped, 0.0, sums)  # a channel held at zero passes no gradient
        store(scratch, lane * WIDTH, sums)
    transpose(scratch, 0)


@helper
def _colour_gradients(
    table: np.ndarray, at: int, mask: Mask, shot: Shot, scratch: np.ndarray, grads: np.ndarray
) -> None:
    d_rgb = _sum(scratch, record.D_RED), _sum(scratch, record.D_GREEN), _sum(scratch, record.D_BLUE)
    for order in range(len(shot.cosines)):
        for term in range(shot.directions):
            basis = load(scratch, BASIS + term * WIDTH) * shot.cosines[order]
            _put(grads, COLOUR + 3 * (order * shot.directions + term), at, mask, product(d_rgb, (basis, basis, basis)))


@helper
def _sum(scratch: np.ndarray, field: int) -> Lanes:
    return load(scratch, field * WIDTH)


@helper
def _slope_gradient(shot: Shot, axis: int, slope: Lanes, d_pixel: Lanes, d_row: Vector, inverse_z: Lanes) -> Lanes:
    low, high = _slope_limits(shot, axis)
    through_jacobian = where((slope > low) & (slope < high), dot(d_row, _camera_axis(shot, 2)) * inverse_z, 0.0)
    return (d_pixel - through_jacobian) * shot.intrinsics[axis, axis]


@helper
def _group_gradients(
    table: np.ndarray, at: int, mask: Mask, shot: Shot, scratch: np.ndarray, grads: np.ndarray, tally: np.ndarray
) -> None:
    elapsed, inverse_duration = _timing(table, at, mask, shot)
    p = _project(table, at, mask, shot, elapsed)
    _store_basis(scratch, shot, p.position)
    _colour_gradients(table, at, mask, shot, scratch, grads)

    # With Q the inverse covariance, the centre's gradient is Q (MX, MY) and the covariance's is Q [[MXX, MXY], [MXY, MYY]] Q / 2.
    inverse = 1.0 / (p.xx * p.yy - p.xy * p.xy)
    qa, qb, qc = p.yy * inverse, -p.xy * inverse, p.xx * inverse
    mx, my = _sum(scratch, record.MX), _sum(scratch, record.MY)
    mxx, mxy, myy = _sum(scratch, record.MXX), _sum(scratch, record.MXY), _sum(scratch, record.MYY)
    d_x, d_y = qa * mx + qb * my, qb * mx + qc * my
    gxx = qa * (qa * mxx + 2.0 * qb * mxy) + qb * qb * myy
    gxy = qa * (qb * mxx + qc * mxy) + qb * (qb * mxy + qc * myy)
    gyy = qc * (qc * myy + 2.0 * qb * mxy) + qb * qb * mxx
    d_a, d_b = mix(gxx, p.x_footprint, gxy, p.y_footprint), mix(gxy, p.x_footprint, gyy, p.y_footprint)
    _put(grads, LOG_SCALE, at, mask, mix(1.0, product(d_a, p.x_footprint), 1.0, product(d_b, p.y_footprint)))

    d_x_local, d_y_local = product(d_a, p.scales), product(d_b, p.scales)
    twice = 2.0 * p.inverse_norm
    torque = mix(twice, cross(d_x_local, p.x_local), twice, cross(d_y_local, p.y_local))
    d_axis = mix(p.w, torque, 1.0, cross(p.axis, torque))
    _put(grads, QUATERNION, at, mask, (-dot(p.axis, torque), d_axis[0], d_axis[1], d_axis[2]))

    d_x_row, d_y_row = rotate(p.w, p.axis, d_x_local), rotate(p.w, p.axis, d_y_local)
    inverse_z = 1.0 / p.position[2]
    x_slope, y_slope = p.position[0] * inverse_z, p.position[1] * inverse_z
    d_x_slope = _slope_gradient(shot, 0, x_slope, d_x, d_x_row, inverse_z)
    d_y_slope = _slope_gradient(shot, 1, y_slope, d_y, d_y_row, inverse_z)
    shrinking = dot(d_x_row, p.x_row) + dot(d_y_row, p.y_row) + d_x_slope * x_slope + d_y_slope * y_slope
    d_z = _sum(scratch, record.D_Z) - shrinking * inverse_z
    d_mean = _to_world(shot, (d_x_slope * inverse_z, d_y_slope * inverse_z, d_z))
    _put(grads, MEAN, at, mask, d_mean)

    d_log_opacity, age = _sum(scratch, record.M), elapsed * inverse_duration
    d_logit = d_log_opacity / (1.0 + exp(_row(table, OPACITY_LOGIT, at, mask)))
    d_time = d_log_opacity * age * inverse_duration - dot(d_mean, _rows(table, VELOCITY, at, mask))
    _put(grads, OPACITY_LOGIT, at, mask, (d_logit,))
    _put(grads, VELOCITY, at, mask, product(d_mean, (elapsed, elapsed, elapsed)))
    _put(grads, TIME, at, mask, (d_time,))
    _put(grads, LOG_DURATION, at, mask, (d_log_opacity * age * age,))

    pull_x, pull_y = d_x * (shot.width / 2), d_y * (shot.height / 2)
    _add(tally, VIEWS, at, mask, broadcast(1.0))
    _add(tally, WEIGHT, at, mask, _sum(scratch, record.SUM_WEIGHT))
    _add(tally, BLAME, at, mask, _sum(scratch, record.SUM_BLAME))
    _add(tally, PULL, at, mask, sqrt(pull_x * pull_x + pull_y * pull_y))


@helper
def _add(tally: np.ndarray, row: int, at: int, mask: Mask, value: Lanes) -> None:
    _put(tally, row, at, mask, (_row(tally, row, at, mask) + value,))


@kernel
def project_backward(
    share: int,
    thread: int,
    table: np.ndarray,
    splats: np.ndarray,
    in_view: np.ndarray,
    pair_sums: np.ndarray,
    grads: np.ndarray,
    visible: np.ndarray,
    tally: np.ndarray,
    scratches: np.ndarray,
    *shot_fields: Any,
) -> None:
    """Fills `visible` [N, rounded up to 16] and there `grads` [D, N], and adds to `tally` [4, N]."""
    scratch, shot = scratches[thread], Shot(*shot_fields)
    for group in share_range(share, len(in_view)):
        lanes = 0
        if in_view[group]:
            _sum_pairs(group, in_view[group], splats, pair_sums, scratch)
            mask = _sum(scratch, record.SUM_WEIGHT) > 0
            lanes = bits(mask)
            if lanes:
                _group_gradients(table, group * WIDTH, mask, shot, scratch, grads, tally)
        for lane in range(WIDTH):
            visible[group * WIDTH + lane] = lanes >> lane & 1
