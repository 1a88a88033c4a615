"""Gaussians turned, scaled and moved, with their view-dependent colour."""

from dataclasses import replace

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import spherical_basis

Similarity = Float[Tensor, "*N 4 4"]
"""A rotation times a scale, and a shift."""


def similarity(linear: Float[Tensor, "*N 3 3"], shift: Float[Tensor, "*N 3"]) -> Similarity:
    return roma.Affine(linear, shift).to_homogeneous()


def scale_and_rotation(matrices: Similarity) -> tuple[Float[Tensor, "*N"], Float[Tensor, "*N 3 3"]]:
    scales = matrices[..., :3, 0].norm(dim=-1)
    return scales, matrices[..., :3, :3] / scales[..., None, None]


def transformed(gaussians: Gaussians4D, matrix: Similarity) -> Gaussians4D:
    moved, matrix = restyled(gaussians, matrix), matrix.to(gaussians.table)
    turn = roma.rotmat_to_unitquat(scale_and_rotation(matrix)[1])
    product = roma.quat_product(turn.expand(4, 4), torch.eye(4).to(turn).roll(-1, 1)).roll(1, 1)
    moved.means[:] = gaussians.means @ matrix[:3, :3].T + matrix[:3, 3]
    moved.velocities[:] = gaussians.velocities @ matrix[:3, :3].T
    moved.quaternions[:] = gaussians.quaternions @ product
    return moved


def restyled(gaussians: Gaussians4D, matrix: Similarity) -> Gaussians4D:
    """A copy with sizes and colours transformed: all that handles do not carry."""
    copy, harmonics = replace(gaussians, table=gaussians.table.clone()), gaussians.harmonics
    scale, rotation = scale_and_rotation(matrix.cpu().double())
    copy.log_scales.add_(float(scale.log()))
    if harmonics.degree:
        series = copy.table[COLOUR:].view(harmonics.time_order + 1, harmonics.directions, 3 * len(copy))
        series[:] = _harmonics_rotation(rotation, harmonics.directions).to(series) @ series
    return copy


def _harmonics_rotation(rotation: Float[Tensor, "3 3"], terms: int) -> Float[Tensor, "S S"]:
    """Solved from the colours in more directions than there are terms, which is exact."""
    directions = sphere_points(64).double()
    after, before = (torch.stack(spherical_basis(*d.T)[:terms], 1) for d in (directions, directions @ rotation))
    return torch.linalg.lstsq(after, before).solution


def sphere_points(count: int) -> Float[Tensor, "N 3"]:
    """Evenly spread, along a Fibonacci spiral."""
    heights, angles = 1 - (2 * torch.arange(count) + 1) / count, 2.399963 * torch.arange(count)
    radii = (1 - heights**2).sqrt()
    return torch.stack([radii * angles.cos(), radii * angles.sin(), heights], 1)
