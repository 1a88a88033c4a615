"""Points on surfaces, and the Gaussians that start from them."""

import math

import roma
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from splat4d.camera import Camera
from splat4d.priors.normals import grid_normals
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import DC, Harmonics

Surfels = Float[Tensor, "N 10"]
"""A point, its normal, its colour, and a size."""

THICKNESS = 0.2
"""Of a disc, over its radius."""
VOXEL_RADIUS, VOXEL_OPACITY_LOGIT = 0.5, -0.4


def surfels_of(
    camera: Camera, points: Float[Tensor, "h w 3"], depths: Float[Tensor, "h w"], colours: Float[Tensor, "h w 3"]
) -> Float[Tensor, "h w 10"]:
    return torch.cat([points, grid_normals(points), colours, depths[..., None] / camera.intrinsics[0, 0]], -1)


def discs(surfels: Surfels, across: Float[Tensor, "N 3"], harmonics: Harmonics, part: int) -> Gaussians4D:
    """Flat on the surface, with the first axis at right angles to `across`. The last column is their radius."""
    points, normals, colours, radii = surfels.split([3, 3, 3, 1], 1)
    # The nudges keep the axes defined where the normal is unknown, or parallel to `across`.
    normals = normalize(normals + 1e-4, dim=1)
    first = normalize(torch.linalg.cross(normals, across + across.new_tensor([1e-3, -2e-3, 0])), dim=1)
    axes = torch.stack([first, torch.linalg.cross(normals, first), normals], 2)
    flat = Gaussians4D(
        torch.zeros(COLOUR + harmonics.size, len(points)),
        torch.full((len(points),), part, dtype=torch.int32),
        harmonics,
    )
    flat.means[:], flat.coefficients[:, :3] = points, (colours - 0.5) / DC
    flat.quaternions[:] = roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(axes))
    flat.log_scales[:] = (radii * radii.new_tensor([1, 1, THICKNESS])).log()
    return flat


def voxel_gaussians(surfels: Surfels, harmonics: Harmonics) -> Gaussians4D:
    """The mean surfel of each voxel. A voxel's edge is its surfels' size, rounded up to a power of two."""
    levels = surfels[:, 9:].log2().ceil()
    surfels = torch.cat([surfels[:, :9], levels.exp2()], 1)
    voxels = number_rows(torch.cat([(surfels[:, :3] / surfels[:, 9:]).floor(), levels], 1).long())
    counts = voxels.bincount()[:, None]
    means = surfels.new_zeros(len(counts), 10).index_add_(0, voxels, surfels) / counts
    gaussians = discs(means, torch.tensor([[0.0, 0.0, 1.0]]), harmonics, part=0)
    gaussians.log_scales.add_(math.log(VOXEL_RADIUS))
    gaussians.opacity_logits[:] = VOXEL_OPACITY_LOGIT
    return gaussians


def number_rows(rows: Int[Tensor, "M K"]) -> Int[Tensor, "M"]:
    """Equal rows get equal numbers, from 0. Hashing first is many times faster than comparing rows."""
    primes = torch.tensor([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5])
    return (rows * primes).sum(1).unique(return_inverse=True)[1]


def within_budget(gaussians: Gaussians4D, budget: int) -> Gaussians4D:
    """Fewer and larger, if there are too many."""
    if len(gaussians) <= budget:
        return gaussians
    kept = gaussians[torch.randperm(len(gaussians))[:budget]]
    kept.log_scales.add_(math.log(len(gaussians) / budget) / 2)
    return kept
