"""The first Gaussians: one for each voxel of what stands still, and short-lived ones for what moves."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import roma
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import normalize

from splat4d.fit.footage import Footage
from splat4d.priors.motion import MotionSurvey
from splat4d.priors.normals import grid_normals
from splat4d.progress import map_in_threads
from splat4d.recording import Recording, Tracks
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import DC, Harmonics

Surfels = Float[Tensor, "N 10"]
"""A point, its normal, its colour, and the size of a pixel there."""

SPACING = 4
"""Pixels between samples."""
VOXEL = 3.0
"""The least edge of a voxel, in pixels at its distance from the camera."""
STATIC_FRAMES = 64
"""The most frames that the static Gaussians are taken from."""
DURATION = 2.0
"""Of a moving Gaussian, in frames."""
STATIC_RADIUS, MOVING_RADIUS = 0.5, 0.4
"""In voxels, and in gaps between samples."""
STATIC_OPACITY_LOGIT, MOVING_OPACITY_LOGIT = -0.4, 0.5
THICKNESS = 0.2
"""Of a disc, over its radius."""


@dataclass(frozen=True)
class Seeds:
    gaussians: Gaussians4D
    still: Bool[Tensor, "T h w"]
    """For each frame, a grid of where nothing moves."""


def initialise(recording: Recording, footage: Footage, harmonics: Harmonics, budget: int) -> Seeds:
    survey = MotionSurvey(footage)
    static_frames = set(np.linspace(0, len(footage) - 1, STATIC_FRAMES).round().tolist())

    def seed_frame(index: int) -> tuple[Tensor, Tensor, Gaussians4D]:
        camera = footage.cameras[index]
        samples = survey.samples(index, _grid(camera.width, camera.height, index), recording.views[index].motion())
        pixel_sizes = samples.depths[..., None] / camera.intrinsics[0, 0]
        surfels = torch.cat([samples.points, grid_normals(samples.points), samples.colours, pixel_sizes], -1)
        moving = _moving_gaussians(surfels[samples.moving], camera.position, harmonics)
        moving.velocities[:] = samples.velocities[samples.moving]
        if recording.tracks:
            _follow_tracks(moving, recording.tracks, footage.frames, index)
        _place_in_time(moving, footage.frames[index], samples.horizons[samples.moving, None])
        still = torch.from_numpy(cv2.dilate(samples.moving.numpy().astype(np.uint8), np.ones((3, 3), np.uint8)) == 0)
        return still, surfels[still & (samples.depths > 0) & (index in static_frames)], moving

    still, static, moving = zip(*map_in_threads(seed_frame, range(len(footage)), "Finding what moves"), strict=True)
    groups = [_static_gaussians(torch.cat(static), harmonics), *moving]
    gaussians = Gaussians4D(torch.cat([g.table for g in groups], 1), torch.cat([g.parts for g in groups]), harmonics)
    return Seeds(_within_budget(gaussians, budget), torch.stack(still))


def _grid(width: int, height: int, index: int) -> Float[Tensor, "h w 2"]:
    """Shifted from frame to frame, so that neighbouring frames fill each other's gaps."""
    shift = [(0, 0), (1, 1), (1, 0), (0, 1)][index % 4]
    columns, rows = (
        SPACING * torch.arange(side // SPACING) + SPACING // 2 * by + 0.5
        for side, by in zip((width, height), shift, strict=True)
    )
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)


def _discs(surfels: Surfels, across: Float[Tensor, "N 3"], harmonics: Harmonics, part: int) -> Gaussians4D:
    """Flat on the surface, with the first axis at right angles to `across`. The last column is their radius."""
    points, normals, colours, radii = surfels.split([3, 3, 3, 1], 1)
    # The nudges keep the axes defined where the normal is unknown, or parallel to `across`.
    normals = normalize(normals + 1e-4, dim=1)
    first = normalize(torch.linalg.cross(normals, across + across.new_tensor([1e-3, -2e-3, 0])), dim=1)
    axes = torch.stack([first, torch.linalg.cross(normals, first), normals], 2)
    discs = Gaussians4D(
        torch.zeros(COLOUR + harmonics.size, len(points)),
        torch.full((len(points),), part, dtype=torch.int32),
        harmonics,
    )
    discs.means[:], discs.coefficients[:, :3] = points, (colours - 0.5) / DC
    discs.quaternions[:] = roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(axes))
    discs.log_scales[:] = (radii * radii.new_tensor([1, 1, THICKNESS])).log()
    return discs


def _moving_gaussians(surfels: Surfels, eye: Float[Tensor, "3"], harmonics: Harmonics) -> Gaussians4D:
    rays = normalize(surfels[:, :3] - eye, dim=1)
    gaussians = _discs(surfels, rays, harmonics, part=1)
    facing = (rays * surfels[:, 3:6]).sum(1).abs().clamp(min=0.4)
    gaussians.log_scales.add_(math.log(MOVING_RADIUS * SPACING))
    gaussians.log_scales[:, 1] -= facing.log()  # samples lie further apart on a slant
    gaussians.opacity_logits[:] = MOVING_OPACITY_LOGIT
    return gaussians


def _place_in_time(moving: Gaussians4D, frame: int, horizons: Float[Tensor, "N 1"]) -> None:
    """Midway to the frame that their velocity leads to, so that they interpolate and do not extrapolate."""
    moving.means.add_(moving.velocities * horizons / 2)
    moving.times[:] = frame + horizons / 2
    moving.log_durations[:] = (DURATION * horizons.abs().clamp(min=1).sqrt()).log()


def _static_gaussians(surfels: Surfels, harmonics: Harmonics) -> Gaussians4D:
    """The mean surfel of each voxel. Voxels double in size with distance."""
    levels = (VOXEL * surfels[:, 9:]).log2().ceil()
    surfels[:, 9:] = levels.exp2()
    voxels = _number_rows(torch.cat([(surfels[:, :3] / surfels[:, 9:]).floor(), levels], 1).long())
    counts = voxels.bincount()[:, None]
    means = surfels.new_zeros(len(counts), 10).index_add_(0, voxels, surfels) / counts
    gaussians = _discs(means, torch.tensor([[0.0, 0.0, 1.0]]), harmonics, part=0)
    gaussians.log_scales.add_(math.log(STATIC_RADIUS))
    gaussians.opacity_logits[:] = STATIC_OPACITY_LOGIT
    gaussians.times[:] = (harmonics.start + harmonics.stop) / 2
    gaussians.log_durations[:] = math.log(harmonics.stop - harmonics.start + 1)
    return gaussians


def _number_rows(rows: Int[Tensor, "M K"]) -> Int[Tensor, "M"]:
    """Equal rows get equal numbers, from 0. Hashing first is many times faster than comparing rows."""
    primes = torch.tensor([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5])
    return (rows * primes).sum(1).unique(return_inverse=True)[1]


def _follow_tracks(moving: Gaussians4D, tracks: Tracks, frames: list[int], index: int) -> None:
    """Where a visible track lies close by, its velocity replaces the flow's."""
    before, after = max(index - 1, 0), min(index + 1, len(frames) - 1)
    positions = tracks.positions[:, tracks.visible[index]]
    if before == after or not positions.shape[1]:
        return
    distances, nearest = map(torch.from_numpy, KDTree(positions[index].numpy()).query(moving.means.numpy()))
    close = distances < 4 * moving.log_scales[:, 0].exp()
    velocities = (positions[after] - positions[before]) / (frames[after] - frames[before])
    moving.velocities[close] = velocities[nearest[close]]


def _within_budget(gaussians: Gaussians4D, budget: int) -> Gaussians4D:
    """Fewer and larger, if there are too many."""
    if len(gaussians) <= budget:
        return gaussians
    kept = gaussians[torch.randperm(len(gaussians))[:budget]]
    kept.log_scales.add_(math.log(len(gaussians) / budget) / 2)
    return kept
