"""The volume that lies within the movers' silhouettes. It needs no texture, and cameras may be far apart."""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import max_pool3d, normalize

from splat4d.camera import Camera
from splat4d.fit.surfels import Surfels

CELLS, REACH = 150, 0.9


def carve(
    cameras: list[Camera], silhouettes: list[Bool[np.ndarray, "H W"]], cells: int = CELLS
) -> Bool[Tensor, "X Y Z"]:
    """Of a cube round the subject. A few cameras may dissent, as silhouettes have holes."""
    grid = grid_points(cells)
    left, (hits, misses) = torch.arange(len(grid)), torch.zeros(2, len(grid))
    for camera, silhouette in zip(cameras, silhouettes, strict=True):
        side = look_up(camera, torch.from_numpy(silhouette) * 2 - 1, grid[left])
        hits, misses = hits + (side > 0), misses + (side < 0)
        possible = (misses <= len(cameras) // 6).nonzero()[:, 0]
        left, hits, misses = left[possible], hits[possible], misses[possible]
    solid = torch.zeros(len(grid), dtype=torch.bool)
    solid[left] = (hits >= min(len(cameras), max(3, len(cameras) // 4))) & (hits >= 5 * misses)
    return solid.view(cells, cells, cells)


def grid_points(cells: int) -> Float[Tensor, "N 3"]:
    return torch.cartesian_prod(*[torch.linspace(-REACH, REACH, cells)] * 3)


def hull_surfels(
    cameras: list[Camera], pictures: list[Float[np.ndarray, "H W 3"]], silhouettes: list[Bool[np.ndarray, "H W"]]
) -> Surfels:
    """Its skin, coloured by the cameras that face it."""
    solid = carve(cameras, silhouettes).float()
    skin = (solid + max_pool3d(-solid[None], 3, 1, 1)[0] > 0).flatten()
    points = grid_points(CELLS)[skin]
    normals = -normalize(torch.stack([slope.flatten()[skin] for slope in torch.gradient(solid)], 1), dim=1)
    facing = torch.stack([(normalize(c.position - points, dim=1) * normals).sum(1) * 4 for c in cameras]).exp()
    colours = torch.stack([look_up(c, torch.from_numpy(p), points) for c, p in zip(cameras, pictures, strict=True)])
    facing = (facing * colours.any(2))[..., None] + 1e-6
    sizes = torch.full((len(points), 1), 2 * REACH / CELLS)
    return torch.cat([points, normals, (colours * facing).sum(0) / facing.sum(0), sizes], 1)


def look_up(camera: Camera, picture: Float[Tensor, "H W *C"], points: Float[Tensor, "N 3"]) -> Float[Tensor, "N *C"]:
    """Zero for points out of view."""
    cells, inside, _ = camera.pixel_indices(points)
    return picture.flatten(0, 1)[cells] * inside.view(-1, *[1] * (picture.ndim - 2))
