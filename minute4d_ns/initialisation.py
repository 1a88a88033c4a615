"""The first Gaussians: one for each voxel of what stands still, and short-lived ones for what moves."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from splat4d.fit.footage import Footage
from splat4d.priors.motion import MotionSurvey
from splat4d.progress import map_in_threads
from splat4d.recording import Recording, Tracks
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import DC, Harmonics

SPACING = 4
"""Pixels between samples."""
VOXEL = 3.0
"""The least edge of a voxel, in pixels at its distance from the camera."""
STATIC_FRAMES = 40
DURATION = 1.2
"""Of a moving Gaussian, in gaps between frames."""


@dataclass(frozen=True)
class Seeds:
    gaussians: Gaussians4D
    still: Bool[Tensor, "T h w"]
    """For each frame, a grid of where nothing moves."""


def initialise(recording: Recording, footage: Footage, harmonics: Harmonics, budget: int) -> Seeds:
    survey, gap = MotionSurvey(footage), float(np.median(np.diff(footage.frames))) if len(footage) > 1 else 1.0
    static_stride = -(-len(footage) // STATIC_FRAMES)

    def seed_frame(index: int) -> tuple[Tensor, Tensor, Gaussians4D]:
        camera = footage.cameras[index]
        samples = survey.samples(index, _grid(camera.width, camera.height, index), recording.views[index].motion())
        pixel_sizes = samples.depths / camera.intrinsics[0, 0]
        near_motion = torch.from_numpy(cv2.dilate(samples.moving.numpy().astype(np.uint8), None) > 0)
        static = ~near_motion & (samples.depths > 0) & (index % static_stride == 0)
        moving = _blank(samples.points[samples.moving], samples.colours[samples.moving], harmonics, part=1)
        moving.log_scales[:] = (0.5 * SPACING * pixel_sizes[samples.moving, None]).log()
        moving.opacity_logits[:] = 0.0
        moving.times[:], moving.log_durations[:] = footage.frames[index], math.log(DURATION * gap)
        moving.velocities[:] = samples.velocities[samples.moving]
        if recording.tracks:
            _follow_tracks(moving, recording.tracks, footage.frames, index)
        return ~near_motion, torch.cat([samples.points, samples.colours, pixel_sizes[..., None]], -1)[static], moving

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


def _blank(points: Float[Tensor, "N 3"], colours: Float[Tensor, "N 3"], harmonics: Harmonics, part: int) -> Gaussians4D:
    parts = torch.full((len(points),), part, dtype=torch.int32)
    gaussians = Gaussians4D(torch.zeros(COLOUR + harmonics.size, len(points)), parts, harmonics)
    gaussians.means[:], gaussians.quaternions[:, 0], gaussians.coefficients[:, :3] = points, 1, (colours - 0.5) / DC
    return gaussians


def _static_gaussians(samples: Float[Tensor, "M 7"], harmonics: Harmonics) -> Gaussians4D:
    """A sample is a point, a colour, and the size of a pixel there. Voxels double in size with distance."""
    levels = (VOXEL * samples[:, 6:]).log2().ceil()
    samples = torch.cat([samples[:, :6], levels.exp2()], 1)
    voxels = _number_rows(torch.cat([(samples[:, :3] / samples[:, 6:]).floor(), levels], 1).long())
    counts = voxels.bincount()[:, None]
    centroids = samples.new_zeros(len(counts), 7).index_add_(0, voxels, samples) / counts
    gaussians = _blank(centroids[:, :3], centroids[:, 3:6], harmonics, part=0)
    gaussians.log_scales[:] = (0.5 * centroids[:, 6:]).log()
    gaussians.opacity_logits[:] = -0.4
    gaussians.times[:] = (harmonics.start + harmonics.stop) / 2
    gaussians.log_durations[:] = math.log(3.0 * (harmonics.stop - harmonics.start + 1))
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
    moving.velocities[close] = ((positions[after] - positions[before]) / (frames[after] - frames[before]))[
        nearest[close]
    ]


def _within_budget(gaussians: Gaussians4D, budget: int) -> Gaussians4D:
    """Fewer and larger, if there are too many."""
    if len(gaussians) <= budget:
        return gaussians
    kept = gaussians[torch.randperm(len(gaussians))[:budget]]
    kept.log_scales.add_(math.log(len(gaussians) / budget) / 2)
    return kept
