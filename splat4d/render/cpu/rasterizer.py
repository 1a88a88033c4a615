"""The CPU rasteriser: the Numba kernels, in order."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.kernels import Workspace
from splat4d.render.conventions import PLANES, Gradients
from splat4d.render.cpu import blend, tiles
from splat4d.render.cpu.footprint import Shot
from splat4d.render.cpu.project import project
from splat4d.render.cpu.project_backward import project_backward
from splat4d.render.cpu.splats import SHARES, TILE
from splat4d.scene.gaussians import Gaussians4D
from splat4d.simd import WIDTH

MAX_PAIRS = 2**31 - 1


class CpuRasterizer:
    def __init__(self) -> None:
        self._workspace = Workspace()

    def forward(self, gaussians: Gaussians4D, camera: Camera, frame: float) -> Float[Tensor, "5 H W"]:
        array, harmonics = self._workspace.array, gaussians.harmonics
        self._table = gaussians.table.detach().contiguous().numpy()
        self._shot = Shot(
            camera.camera_from_world.contiguous().numpy(),
            camera.intrinsics.contiguous().numpy(),
            camera.width,
            camera.height,
            float(camera.near),
            float(frame),
            np.array(harmonics.cosines(frame), np.float32),
            harmonics.directions,
        )
        self._splats = array("splats", len(gaussians), WIDTH)
        self._in_view = array("in view", -(-len(gaussians) // WIDTH), dtype=np.int32)
        self._scratch = self._workspace.per_thread("scratch", 2 * WIDTH * WIDTH)
        counts = np.zeros((SHARES, -(-camera.height // TILE), -(-camera.width // TILE)), np.int32)
        project(SHARES, self._table, self._splats, self._in_view, counts, self._scratch, *self._shot)

        starts, share_starts = tiles.allocate(counts.reshape(SHARES, -1))
        self._tiles, self._pairs = len(starts) - 1, int(starts[-1])
        if self._pairs > MAX_PAIRS:
            raise MemoryError(f"The Gaussians cover {self._pairs:,} tiles in all. Render a smaller picture.")
        entries, hits = (array(name, self._pairs, dtype=np.int64) for name in ("entries", "hits"))
        tiles.scatter(SHARES, self._splats, self._in_view, counts, share_starts, entries)

        planes = array("planes", PLANES, camera.height, camera.width)
        self._states = self._workspace.per_thread("states", blend.STATE)
        self._blended = self._splats, starts, entries, hits, planes
        histograms = self._workspace.per_thread("histograms", tiles.DIGITS, dtype=np.int32)
        blend.blend(self._tiles, *self._blended, self._states, histograms)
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
        return Gradients(torch.from_numpy(grads), torch.from_numpy(visible[: len(self._splats)].view(bool)))
