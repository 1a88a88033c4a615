"""The volume that lies within the movers' silhouettes. It needs no texture, and cameras may be far apart."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import max_pool3d, normalize

from splat4d.camera import Camera
from splat4d.fit.surfels import Surfels

CELLS, REACH = 150, 0.9
CELL = 2 * REACH / CELLS


def carve(
    cameras: Sequence[Camera],
    silhouettes: Sequence[Bool[np.ndarray, "H W"]],
    grid: Float[Tensor, "X Y Z 3"],
    depths: Sequence[Float[np.ndarray, "H W"]] | None = None,
) -> Bool[Tensor, "X Y Z"]:
    """A few cameras may dissent, as silhouettes have holes. None has a say on what lies behind its `depths`."""
    points, needed = grid.flatten(0, 2), min(len(cameras), max(3, len(cameras) // 4))
    solid = torch.zeros(len(points), dtype=torch.bool)
    if sum(silhouette.any() for silhouette in silhouettes) < needed:
        return solid.view(grid.shape[:3])
    left, (hits, misses) = torch.arange(len(points)), torch.zeros(2, len(points), dtype=torch.int16)
    for index, (camera, silhouette) in enumerate(zip(cameras, silhouettes, strict=True)):
        cells, clear, along = camera.pixel_indices(points)
        if depths:
            clear &= along < torch.from_numpy(depths[index]).flatten()[cells]
        marked = torch.from_numpy(silhouette).flatten()[cells]
        hits, misses = hits + (clear & marked), misses + (clear & ~marked)
        possible = (misses <= len(cameras) // 6).nonzero()[:, 0]
        left, points, hits, misses = (each.index_select(0, possible) for each in (left, points, hits, misses))
    solid[left] = (hits >= needed) & (hits >= 5 * misses)
    return solid.view(grid.shape[:3])


def grid(cells: int) -> Float[Tensor, "X Y Z 3"]:
    """A cube round the subject."""
    return torch.stack(torch.meshgrid(*[torch.linspace(-REACH, REACH, cells)] * 3, indexing="ij"), -1)


def distances(points: Float[Tensor, "*N 3"], others: Float[Tensor, "M 3"]) -> Float[Tensor, "*N"]:
    """To the nearest of the others."""
    return torch.from_numpy(KDTree(others.numpy(), balanced_tree=False).query(points.numpy())[0])


def hull_surfels(
    cameras: list[Camera], pictures: list[Float[np.ndarray, "H W 3"]], silhouettes: list[Bool[np.ndarray, "H W"]]
) -> Surfels:
    cube = grid(CELLS)
    return skin(cameras, pictures, cube, carve(cameras, silhouettes, cube))


def skin(
    cameras: list[Camera],
    pictures: list[Float[np.ndarray, "H W 3"]],
    grid: Float[Tensor, "X Y Z 3"],
    inside: Bool[Tensor, "X Y Z"],
) -> Surfels:
    """Of a volume, coloured by the cameras that face it."""
    solid = inside.float()
    skin = solid + max_pool3d(-solid[None], 3, 1, 1)[0] > 0
    points = grid[skin]
    normals = -normalize(torch.stack([slope[skin] for slope in torch.gradient(solid)], 1), dim=1)
    facing = torch.stack([(normalize(c.position - points, dim=1) * normals).sum(1) * 4 for c in cameras]).exp()
    colours = torch.stack([look_up(c, torch.from_numpy(p), points) for c, p in zip(cameras, pictures, strict=True)])
    facing = (facing * colours.any(2))[..., None] + 1e-6
    sizes = torch.full((len(points), 1), CELL)
    return torch.cat([points, normals, (colours * facing).sum(0) / facing.sum(0), sizes], 1)


def look_up(camera: Camera, picture: Float[Tensor, "H W *C"], points: Float[Tensor, "N 3"]) -> Float[Tensor, "N *C"]:
    """Zero for points out of view."""
    cells, inside, _ = camera.pixel_indices(points)
    return picture.flatten(0, 1)[cells] * inside.view(-1, *[1] * (picture.ndim - 2))
