"""The CPU rasteriser: the Numba kernels, in order."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.kernels import Workspace, threads
from splat4d.render.conventions import MIN_ALPHA, PLANES, Gradients, ghost_levels
from splat4d.render.cpu import blend, tiles
from splat4d.render.cpu.footprint import Shot
from splat4d.render.cpu.project import project
from splat4d.render.cpu.project_backward import project_backward
from splat4d.render.cpu.splats import SHARES, TILE
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.layer import Layer
from splat4d.simd import WIDTH

MAX_PAIRS = 2**31 - 1


class CpuRasterizer:
    def __init__(self) -> None:
        self._workspace = Workspace()

    def forward(
        self, gaussians: Gaussians4D, camera: Camera, frame: float, negligible: float = 0
    ) -> Float[Tensor, "5 H W"]:
        return self.draw([Layer(gaussians, frame)], camera, negligible)

    def draw(self, layers: Sequence[Layer], camera: Camera, negligible: float = 0) -> Float[Tensor, "5 H W"]:
        log2_edge = math.log2(max(negligible, MIN_ALPHA))
        array, firsts = self._workspace.array, [0, *accumulate(-(-len(layer.gaussians) // WIDTH) for layer in layers)]
        self._splats = array("splats", firsts[-1] * WIDTH, WIDTH)
        self._in_view = array("in view", firsts[-1], dtype=np.int32)
        self._scratch = self._workspace.per_thread("scratch", 2 * WIDTH * WIDTH)
        counts = np.zeros((SHARES, -(-camera.height // TILE), -(-camera.width // TILE)), np.int32)
        for layer, first in zip(layers, firsts, strict=False):
            self._table, self._shot = (
                layer.gaussians.table.detach().contiguous().numpy(),
                _shot(layer, camera, log2_edge),
            )
            project(SHARES, self._table, first, self._splats, self._in_view, counts, self._scratch, *self._shot)

        starts, share_starts = tiles.allocate(counts.reshape(SHARES, -1))
        self._tiles, self._pairs = len(starts) - 1, int(starts[-1])
        if self._pairs > MAX_PAIRS:
            raise MemoryError(f"The Gaussians cover {self._pairs:,} tiles in all. Render a smaller picture.")
        entries, hits = (array(name, self._pairs, dtype=np.int64) for name in ("entries", "hits"))
        tiles.scatter(SHARES, self._splats, self._in_view, counts, share_starts, entries)

        planes = array("planes", PLANES, camera.height, camera.width)
        self._states = self._workspace.per_thread("states", blend.STATE)
        order = (starts[:-1] - starts[1:]).argsort()  # the fullest first, so that the threads finish together
        # Dealt out in turn, because each thread begins with its own stretch of the jobs.
        order = np.concatenate([order[thread :: threads()] for thread in reversed(range(threads()))])
        self._blended = order, self._splats, starts, entries, hits, planes
        histograms = self._workspace.per_thread("histograms", tiles.DIGITS, dtype=np.int32)
        blend.blend(
            self._tiles,
            *self._blended,
            np.array(ghost_levels(layers), np.float32),
            log2_edge,
            self._states,
            self._scratch,
            histograms,
        )
        return torch.from_numpy(planes)

    def backward(
        self, plane_grads: Float[Tensor, "5 H W"], error: Float[Tensor, "H W"], tally: Float[Tensor, "5 N"]
    ) -> Gradients:
        array = self._workspace.array
        pair_sums = array("pair sums", self._pairs, WIDTH)
        pictures = plane_grads.contiguous().numpy(), error.contiguous().numpy()
        blend.blend_backward(self._tiles, *self._blended, *pictures, pair_sums, self._states)

        grads = array("grads", *self._table.shape)
        visible = array("visible", len(self._in_view) * WIDTH, dtype=np.uint8)
        projected = self._table, self._splats, self._in_view
        project_backward(SHARES, *projected, pair_sums, grads, visible, tally.numpy(), self._scratch, *self._shot)
        return Gradients(torch.from_numpy(grads), torch.from_numpy(visible[: grads.shape[1]].view(bool)))


def _shot(layer: Layer, camera: Camera, log2_edge: float) -> Shot:
    camera, harmonics = layer.seen_from(camera), layer.gaussians.harmonics
    return Shot(
        camera.camera_from_world.contiguous().numpy(),
        camera.intrinsics.contiguous().numpy(),
        camera.width,
        camera.height,
        float(camera.near),
        float(layer.frame),
        np.array(harmonics.cosines(layer.frame), np.float32),
        harmonics.directions,
        math.log2(max(layer.opacity, 1e-9)),
        float(layer.ghost),
        log2_edge,
    )
