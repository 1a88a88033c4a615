"""Skinning on the CPU. A transform is one vector, so blending costs one multiplication for each handle."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.kernels import Workspace, helper, kernel
from splat4d.render.conventions import Gradients
from splat4d.render.cpu.footprint import load_row, load_rows, store_rows
from splat4d.scene.gaussians import MEAN, QUATERNION
from splat4d.scene.skin import Transforms
from splat4d.simd import (
    WIDTH,
    Lanes,
    Vector,
    bits,
    broadcast,
    cross,
    dot,
    first,
    load,
    load_if,
    lowest_bit,
    mix,
    store,
    total,
    transpose,
)

JOBS = 8
"""Each has its own sums, so results do not depend on the number of threads."""


class CpuSkinner:
    def __init__(self) -> None:
        self._workspace = Workspace()

    def forward(
        self,
        table: Float[Tensor, "D N"],
        handles: Int[Tensor, "K M"],
        weights: Float[Tensor, "K M"],
        transforms: Transforms,
    ) -> Float[Tensor, "D N"]:
        self._inputs = [tensor.detach().contiguous().numpy() for tensor in (table, handles, weights, transforms)]
        self._scratch = self._workspace.per_thread("scratch", WIDTH * WIDTH)
        posed = torch.from_numpy(self._workspace.array("posed", *table.shape)).copy_(table)
        _skin(JOBS, *self._inputs, posed.numpy(), self._scratch)
        return posed

    def backward(self, gradients: Gradients) -> tuple[Float[Tensor, "K M"], Transforms]:
        _, _, weights, transforms = self._inputs
        d_weights, d_transforms = np.zeros_like(weights), np.zeros((JOBS, *transforms.shape), np.float32)
        grads, visible = gradients.table.numpy(), gradients.visible.view(torch.uint8).numpy()
        _skin_backward(JOBS, *self._inputs, grads, visible, d_weights, d_transforms, self._scratch)
        return torch.from_numpy(d_weights), torch.from_numpy(d_transforms.sum(0))


@helper
def _groups(job: int, movers: int) -> range:
    groups = (movers + WIDTH - 1) // WIDTH
    return range(job * groups // JOBS * WIDTH, (job + 1) * groups // JOBS * WIDTH, WIDTH)


@helper
def _blend(mover: int, handles: np.ndarray, weights: np.ndarray, transforms: np.ndarray, scratch: np.ndarray) -> None:
    """Leaves each number of sixteen Gaussians' blended transforms in `scratch`, as one vector."""
    for lane in range(min(WIDTH, handles.shape[1] - mover)):
        blended = broadcast(0.0)
        for slot in range(len(handles)):
            blended += load(transforms, handles[slot, mover + lane] * WIDTH) * weights[slot, mover + lane]
        store(scratch, lane * WIDTH, blended)
    transpose(scratch, 0)


@helper
def _three(scratch: np.ndarray, field: int) -> Vector:
    return load(scratch, field * WIDTH), load(scratch, (field + 1) * WIDTH), load(scratch, (field + 2) * WIDTH)


@helper
def _quaternion_product(aw: Lanes, a: Vector, bw: Lanes, b: Vector) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    x, y, z = mix(1.0, mix(aw, b, bw, a), 1.0, cross(a, b))
    return aw * bw - dot(a, b), x, y, z


@kernel
def _skin(
    job: int,
    thread: int,
    table: np.ndarray,
    handles: np.ndarray,
    weights: np.ndarray,
    transforms: np.ndarray,
    posed: np.ndarray,
    scratches: np.ndarray,
) -> None:
    scratch, movers = scratches[thread], handles.shape[1]
    for mover in _groups(job, movers):
        at, mask = table.shape[1] - movers + mover, first(movers - mover)
        _blend(mover, handles, weights, transforms, scratch)
        mean = load_rows(table, MEAN, at, mask)
        for axis in range(3):
            moved = dot(_three(scratch, 4 * axis), mean) + load(scratch, (4 * axis + 3) * WIDTH)
            store_rows(posed, MEAN + axis, at, mask, (moved,))
        w, v = load_row(table, QUATERNION, at, mask), load_rows(table, QUATERNION + 1, at, mask)
        store_rows(
            posed, QUATERNION, at, mask, _quaternion_product(load(scratch, 12 * WIDTH), _three(scratch, 13), w, v)
        )


@kernel
def _skin_backward(
    job: int,
    thread: int,
    table: np.ndarray,
    handles: np.ndarray,
    weights: np.ndarray,
    transforms: np.ndarray,
    grads: np.ndarray,
    visible: np.ndarray,
    d_weights: np.ndarray,
    d_transforms: np.ndarray,
    scratches: np.ndarray,
) -> None:
    scratch, sums, movers = scratches[thread], d_transforms[job], handles.shape[1]
    for mover in _groups(job, movers):
        at = table.shape[1] - movers + mover
        mask = load_if(visible, at, first(movers - mover)) > 0
        lanes = bits(mask)
        if not lanes:
            continue
        _blend(mover, handles, weights, transforms, scratch)
        mean, d_mean = load_rows(table, MEAN, at, mask), load_rows(grads, MEAN, at, mask)
        w, (x, y, z) = load_row(table, QUATERNION, at, mask), load_rows(table, QUATERNION + 1, at, mask)
        d_w, d_v = load_row(grads, QUATERNION, at, mask), load_rows(grads, QUATERNION + 1, at, mask)
        pulled = mix(
            1.0, mix(d_mean[0], _three(scratch, 0), d_mean[1], _three(scratch, 4)), d_mean[2], _three(scratch, 8)
        )
        store_rows(grads, MEAN, at, mask, pulled)
        i, j, k = _three(scratch, 13)
        store_rows(grads, QUATERNION, at, mask, _quaternion_product(load(scratch, 12 * WIDTH), (-i, -j, -k), d_w, d_v))

        for axis in range(3):
            for column in range(3):
                store(scratch, (4 * axis + column) * WIDTH, d_mean[axis] * mean[column])
            store(scratch, (4 * axis + 3) * WIDTH, d_mean[axis])
        for field, value in enumerate(_quaternion_product(d_w, d_v, w, (-x, -y, -z))):
            store(scratch, (12 + field) * WIDTH, value)
        transpose(scratch, 0)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            d_blended = load(scratch, lane * WIDTH)
            for slot in range(len(handles)):
                row = handles[slot, mover + lane] * WIDTH
                d_weights[slot, mover + lane] = total(d_blended * load(transforms, row))
                store(sums, row, load(sums, row) + d_blended * weights[slot, mover + lane])
