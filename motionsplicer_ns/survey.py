"""Holds the scene against a frame's photographs: which movers they bear out, and what they show that it lacks."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import ndimage
from torch import Tensor

from motionsplicer_ns import change, hull
from motionsplicer_ns.footage import RigFootage
from motionsplicer_ns.keyframes import well_spread
from motionsplicer_ns.plates import DEPTH_TOLERANCE, Plates
from motionsplicer_ns.rigging import MAX_HANDLES, Rigging
from splat4d.camera import Camera
from splat4d.fit.surfels import Surfels
from splat4d.render.picture import render

CAMERAS, SIDE = 12, 160
UNEXPLAINED = 0.05
"""The difference from the render at which a pixel shows something else."""
CELLS, MIN_CELLS = 75, 12
"""Along a side of the cube that is searched, and in the least volume that counts."""


@dataclass(frozen=True)
class Comparison:
    """One camera's, on the CPU, at the scene's own exposure."""

    camera: Camera
    photograph: Float[np.ndarray, "h w 3"]
    first: Float[np.ndarray, "h w 3"]
    """The photograph of the first frame."""
    plate: Float[np.ndarray, "h w 3"]
    drawn: Float[np.ndarray, "h w 3"]
    depth: Float[np.ndarray, "h w"]

    def unexplained(self) -> Bool[np.ndarray, "h w"]:
        """What never changed is left out, however badly it is fitted."""
        error = cv2.blur(change.difference(self.drawn, self.photograph), (3, 3))
        return change.changed(self.first, self.photograph) & (error > UNEXPLAINED)


@dataclass(frozen=True)
class Evidence:
    """For each handle, summed over its probes and the cameras."""

    probes: Float[Tensor, "P"]
    in_view: Float[Tensor, "P"]
    """Hidden or not."""
    seen: Float[Tensor, "P"]
    error: Float[Tensor, "P"]
    error_without: Float[Tensor, "P"]
    """That of the background alone."""

    def of(self, handles: Int[Tensor, "F"]) -> "Evidence":
        return Evidence(*(sums[handles].sum() for sums in vars(self).values()))


class Survey:
    def __init__(self, footage: RigFootage, rigging: Rigging, plates: Plates) -> None:
        self._footage, self._rigging, self._plates = footage, rigging, plates
        self._cameras = [camera.within(SIDE) for camera in footage.cameras]
        self._chosen, self._first = well_spread(footage.cameras, CAMERAS), footage.shrunk(0, self._cameras)

    def compare(self, frame: int, gains: Float[Tensor, "C 3"]) -> list[Comparison]:
        movers, exposures, comparisons = self._rigging.movers(frame), gains.cpu().numpy(), []
        for index in self._chosen:
            camera = self._cameras[index]
            plate, plate_depth = self._plates.shrunk(index, camera)
            colour, depth, cover = (plane.cpu().numpy() for plane in vars(render(movers, camera, 0)).values())
            clear = depth < plate_depth[..., None] + DEPTH_TOLERANCE
            drawn = np.where(clear, colour + (1 - cover) * plate, plate)
            depth = np.where((clear & (cover > 0.5))[..., 0], depth[..., 0], plate_depth)
            photographs = self._footage.picture_at(frame, index, camera), self._first[index]
            now, first = (photograph / exposures[index] for photograph in photographs)
            comparisons.append(Comparison(camera.to("cpu"), now, first, plate, drawn, depth))
        return comparisons

    def evidence(self, frame: int, comparisons: list[Comparison]) -> Evidence:
        probes = self._rigging.probes(frame)
        points = probes.posed(self._rigging.motion.at(frame).cpu())
        sums = torch.zeros(len(points), 4)
        for each in comparisons:
            errors = (cv2.absdiff(picture, each.photograph).mean(2) for picture in (each.drawn, each.plate))
            cells, inside, depths = each.camera.pixel_indices(points)
            front, error, without = torch.from_numpy(np.stack([each.depth, *errors])).flatten(1)[:, cells]
            seen = inside & (depths < front + DEPTH_TOLERANCE)
            sums += torch.stack([inside, seen, seen * error, seen * without], 1)
        sums = torch.cat([torch.ones(len(points), 1), sums], 1)
        return Evidence(*torch.zeros(MAX_HANDLES, 5).index_add_(0, probes.owners, sums).T)


def unexplained_volumes(comparisons: list[Comparison]) -> list[Float[Tensor, "n 3"]]:
    """The cells of each connected piece of space that is empty in the scene, and filled in the photographs."""
    grid = hull.grid(CELLS)
    labels, count = ndimage.label(_carve(comparisons, grid).numpy(), np.ones((3, 3, 3)))
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    return [grid[torch.from_numpy(labels == label)] for label in np.flatnonzero(sizes[1:] >= MIN_CELLS) + 1]


def surface(comparisons: list[Comparison], volume: Float[Tensor, "n 3"]) -> Surfels:
    """Of one of those volumes, carved again more finely."""
    step = 2 * hull.REACH / CELLS
    axes = (torch.arange(along.min() - 2 * step, along.max() + 2 * step, hull.CELL) for along in volume.T)
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
    solid = _carve(comparisons, grid) & (hull.distances(grid, volume) < 1.2 * step)
    return hull.skin([each.camera for each in comparisons], [each.photograph for each in comparisons], grid, solid)


def _carve(comparisons: list[Comparison], grid: Float[Tensor, "X Y Z 3"]) -> Bool[Tensor, "X Y Z"]:
    cameras, marks, depths = zip(*((c.camera, c.unexplained(), c.depth) for c in comparisons), strict=True)
    return hull.carve(cameras, marks, grid, depths)
