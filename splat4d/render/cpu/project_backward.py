"""From the sums over each splat's pixels to the gradient of its 4D Gaussian."""

from typing import Any

import numpy as np

from splat4d.kernels import helper, kernel
from splat4d.render.conventions import BLAME, PULL, STAKE, VIEWS, WEIGHT
from splat4d.render.cpu import splats as record
from splat4d.render.cpu.footprint import (
    BASIS,
    Shot,
    camera_axis,
    load_row,
    load_rows,
    project_group,
    slope_limits,
    store_basis,
    store_rows,
    timing,
    to_world,
    whitening,
)
from splat4d.render.cpu.splats import share_range, tile_box
from splat4d.scene.gaussians import (
    COLOUR,
    LOG_DURATION,
    LOG_SCALE,
    MEAN,
    OPACITY_LOGIT,
    QUATERNION,
    TIME,
    VELOCITY,
)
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
    load,
    mix,
    prefetch,
    product,
    rotate,
    sqrt,
    store,
    transpose,
    where,
)

LOOK_AHEAD = 32


@helper
def _sum_pairs(group: int, lanes: int, splats: np.ndarray, pair_sums: np.ndarray, scratch: np.ndarray) -> None:
    """Leaves each field of the group's sums in `scratch`, as one vector."""
    for lane in range(WIDTH):
        sums, index = broadcast(0.0), group * WIDTH + lane
        if lanes >> lane & 1:
            _, _, columns, rows = tile_box(splats, index)
            start = record.first_pair(splats, index)
            prefetch(pair_sums, (start + LOOK_AHEAD) * WIDTH)
            prefetch(pair_sums, (start + LOOK_AHEAD + 1) * WIDTH)
            for pair in range(start, start + columns * rows):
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
            store_rows(
                grads, COLOUR + 3 * (order * shot.directions + term), at, mask, product(d_rgb, (basis, basis, basis))
            )


@helper
def _sum(scratch: np.ndarray, field: int) -> Lanes:
    return load(scratch, field * WIDTH)


@helper
def _slope_gradient(shot: Shot, axis: int, slope: Lanes, d_pixel: Lanes, d_row: Vector, inverse_z: Lanes) -> Lanes:
    low, high = slope_limits(shot, axis)
    through_jacobian = where((slope > low) & (slope < high), dot(d_row, camera_axis(shot, 2)) * inverse_z, 0.0)
    return (d_pixel - through_jacobian) * shot.intrinsics[axis, axis]


@helper
def _group_gradients(
    table: np.ndarray, at: int, mask: Mask, shot: Shot, scratch: np.ndarray, grads: np.ndarray, tally: np.ndarray
) -> None:
    elapsed, inverse_duration = timing(table, at, mask, shot)
    p = project_group(table, at, mask, shot, elapsed)
    store_basis(scratch, shot, p.position)
    _colour_gradients(table, at, mask, shot, scratch, grads)

    # With W = [[ux, uy], [0, vy]], the centre's gradient is Wᵀ (MU, MV),
    # and the covariance's is Wᵀ [[MUU, MUV], [MUV, MVV]] W / 2.
    ux, uy, vy = product(whitening(p), (2 / LOG2E, 2 / LOG2E, 2 / LOG2E))
    mu, mv = _sum(scratch, record.MU), _sum(scratch, record.MV)
    muu, muv, mvv = _sum(scratch, record.MUU), _sum(scratch, record.MUV), _sum(scratch, record.MVV)
    d_x, d_y = ux * mu, uy * mu + vy * mv
    gxx, gxy, gyy = ux * ux * muu, ux * (uy * muu + vy * muv), uy * (uy * muu + 2.0 * vy * muv) + vy * vy * mvv
    d_a, d_b = mix(gxx, p.x_footprint, gxy, p.y_footprint), mix(gxy, p.x_footprint, gyy, p.y_footprint)
    store_rows(grads, LOG_SCALE, at, mask, mix(1.0, product(d_a, p.x_footprint), 1.0, product(d_b, p.y_footprint)))

    d_x_local, d_y_local = product(d_a, p.scales), product(d_b, p.scales)
    twice = 2.0 * p.inverse_norm
    torque = mix(twice, cross(d_x_local, p.x_local), twice, cross(d_y_local, p.y_local))
    d_axis = mix(p.w, torque, 1.0, cross(p.axis, torque))
    store_rows(grads, QUATERNION, at, mask, (-dot(p.axis, torque), d_axis[0], d_axis[1], d_axis[2]))

    d_x_row, d_y_row = rotate(p.w, p.axis, d_x_local), rotate(p.w, p.axis, d_y_local)
    inverse_z = 1.0 / p.position[2]
    x_slope, y_slope = p.position[0] * inverse_z, p.position[1] * inverse_z
    d_x_slope = _slope_gradient(shot, 0, x_slope, d_x, d_x_row, inverse_z)
    d_y_slope = _slope_gradient(shot, 1, y_slope, d_y, d_y_row, inverse_z)
    shrinking = dot(d_x_row, p.x_row) + dot(d_y_row, p.y_row) + d_x_slope * x_slope + d_y_slope * y_slope
    d_z = _sum(scratch, record.D_Z) - shrinking * inverse_z
    d_mean = to_world(shot, (d_x_slope * inverse_z, d_y_slope * inverse_z, d_z))
    store_rows(grads, MEAN, at, mask, d_mean)

    d_log_opacity, age = _sum(scratch, record.M), elapsed * inverse_duration
    d_logit = d_log_opacity / (1.0 + exp(load_row(table, OPACITY_LOGIT, at, mask)))
    d_time = d_log_opacity * age * inverse_duration - dot(d_mean, load_rows(table, VELOCITY, at, mask))
    store_rows(grads, OPACITY_LOGIT, at, mask, (d_logit,))
    store_rows(grads, VELOCITY, at, mask, product(d_mean, (elapsed, elapsed, elapsed)))
    store_rows(grads, TIME, at, mask, (d_time,))
    store_rows(grads, LOG_DURATION, at, mask, (d_log_opacity * age * age,))

    pull_x, pull_y = d_x * (shot.width / 2), d_y * (shot.height / 2)
    _add(tally, VIEWS, at, mask, broadcast(1.0))
    _add(tally, WEIGHT, at, mask, _sum(scratch, record.SUM_WEIGHT))
    _add(tally, BLAME, at, mask, _sum(scratch, record.SUM_BLAME))
    stake = d_log_opacity * (shot.width * shot.height)
    _add(tally, STAKE, at, mask, stake * stake)
    _add(tally, PULL, at, mask, sqrt(pull_x * pull_x + pull_y * pull_y))


@helper
def _add(tally: np.ndarray, row: int, at: int, mask: Mask, value: Lanes) -> None:
    store_rows(tally, row, at, mask, (load_row(tally, row, at, mask) + value,))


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
    """Fills `visible` [N, rounded up to 16] and there `grads` [D, N], and adds to `tally` [5, N]."""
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
