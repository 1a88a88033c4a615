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
from splat4d.kernels import compiled

CELLS, REACH = 150, 0.9
CELL = 2 * REACH / CELLS


def carve(
    cameras: Sequence[Camera],
    silhouettes: Sequence[Bool[np.ndarray, "H W"]],
    grid: Float[Tensor, "X Y Z 3"],
    depths: Sequence[Float[np.ndarray, "H W"]] | None = None,
) -> Bool[Tensor, "X Y Z"]:
    """A few cameras may dissent, as silhouettes have holes. None has a say on what lies behind its `depths`."""
    size = np.max([silhouette.shape for silhouette in silhouettes], 0)
    marks, limits = np.zeros((len(cameras), *size), bool), np.zeros((len(cameras), *size), np.float32)
    for index, silhouette in enumerate(silhouettes):
        own = index, slice(silhouette.shape[0]), slice(silhouette.shape[1])
        marks[own], limits[own] = silhouette, depths[index] if depths else np.inf
    projections = torch.stack([camera.intrinsics @ camera.camera_from_world[:3] for camera in cameras]).numpy()
    solid = _carve(grid.flatten(0, 2).numpy(), projections, np.array([c.near for c in cameras]), marks, limits)
    return torch.from_numpy(solid).view(grid.shape[:3])


@compiled
def _carve(
    points: np.ndarray, projections: np.ndarray, nears: np.ndarray, marks: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    (count, height, width), solid = marks.shape, np.zeros(len(points), np.bool_)
    for n in range(len(points)):
        x, y, z, hits, misses = points[n, 0], points[n, 1], points[n, 2], 0, 0
        for c in range(count):
            depth = (
                projections[c, 2, 0] * x + projections[c, 2, 1] * y + projections[c, 2, 2] * z + projections[c, 2, 3]
            )
            u = projections[c, 0, 0] * x + projections[c, 0, 1] * y + projections[c, 0, 2] * z + projections[c, 0, 3]
            v = projections[c, 1, 0] * x + projections[c, 1, 1] * y + projections[c, 1, 2] * z + projections[c, 1, 3]
            u, v = u / depth, v / depth
            if 0 <= u < width and 0 <= v < height and nears[c] < depth < limits[c, int(v), int(u)]:
                hits += marks[c, int(v), int(u)]
                misses += not marks[c, int(v), int(u)]
                if misses > count // 6:
                    break
        solid[n] = misses <= count // 6 and hits >= max(min(count, max(3, count // 4)), 5 * misses)
    return solid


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
    if inside.any():  # most of the grid is empty
        box = tuple(slice(max(int(along.min()) - 1, 0), int(along.max()) + 2) for along in inside.nonzero().T)
        grid, inside = grid[box], inside[box]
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
