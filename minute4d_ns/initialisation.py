"""The first Gaussians: one for each voxel of what stands still, and short-lived ones for what moves."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import normalize

from splat4d.fit.footage import Footage
from splat4d.fit.surfels import Surfels, discs, voxel_gaussians, within_budget
from splat4d.priors.flow import Flows, grey
from splat4d.priors.motion import MotionSurvey
from splat4d.priors.normals import grid_normals
from splat4d.progress import map_in_threads
from splat4d.recording import Recording, Tracks
from splat4d.scene.gaussians import Gaussians4D, joined
from splat4d.scene.harmonics import Harmonics

SPACING = 4
"""Pixels between samples."""
VOXEL = 3.0
"""The least edge of a voxel, in pixels at its distance from the camera."""
STATIC_FRAMES = 64
"""The most frames that the static Gaussians are taken from."""
DURATION = 2.0
"""Of a moving Gaussian, in frames."""
MOVING_RADIUS, MOVING_OPACITY_LOGIT = 0.4, 0.5
"""The radius is in gaps between samples."""


@dataclass(frozen=True)
class Seeds:
    gaussians: Gaussians4D
    still: Bool[Tensor, "T h w"]
    """For each frame, a grid of where nothing moves."""


def initialise(recording: Recording, footage: Footage, harmonics: Harmonics, budget: int) -> Seeds:
    survey = MotionSurvey(footage, Flows([grey(image) for image in footage.images]))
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
    gaussians = joined([_static_gaussians(torch.cat(static), harmonics), *moving])
    return Seeds(within_budget(gaussians, budget), torch.stack(still))


def _grid(width: int, height: int, index: int) -> Float[Tensor, "h w 2"]:
    """Shifted from frame to frame, so that neighbouring frames fill each other's gaps."""
    shift = [(0, 0), (1, 1), (1, 0), (0, 1)][index % 4]
    columns, rows = (
        SPACING * torch.arange(side // SPACING) + SPACING // 2 * by + 0.5
        for side, by in zip((width, height), shift, strict=True)
    )
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)


def _moving_gaussians(surfels: Surfels, eye: Float[Tensor, "3"], harmonics: Harmonics) -> Gaussians4D:
    rays = normalize(surfels[:, :3] - eye, dim=1)
    gaussians = discs(surfels, rays, harmonics, part=1)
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
    surfels[:, 9] *= VOXEL
    gaussians = voxel_gaussians(surfels, harmonics)
    gaussians.times[:] = (harmonics.start + harmonics.stop) / 2
    gaussians.log_durations[:] = math.log(harmonics.stop - harmonics.start + 1)
    return gaussians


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
