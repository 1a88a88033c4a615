"""The first Gaussians: one for each voxel of what stands still, and short-lived ones for what moves."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from minute4d_ns.tracking import Objects, Tracker
from minute4d_ns.trajectories import straight_stretches
from splat4d.fit.footage import Footage, spread
from splat4d.fit.surfels import Surfels, discs, voxel_gaussians, within_budget
from splat4d.priors.flow import Flows, sample
from splat4d.priors.motion import MotionSurvey
from splat4d.priors.normals import grid_normals
from splat4d.progress import map_in_threads
from splat4d.recording import Recording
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
GOLDEN = (math.sqrt(5) - 1) / 2
"""Its multiples, less their whole parts, are spread evenly."""


@dataclass(frozen=True)
class Seeds:
    gaussians: Gaussians4D
    still: Bool[Tensor, "T h w"]
    """For each frame, a grid of where nothing moves."""


def initialise(
    recording: Recording, footage: Footage, flows: Flows, objects: Objects | None, harmonics: Harmonics, budget: int
) -> Seeds:
    """Without objects, all that moves is part 1."""
    survey = MotionSurvey(footage, flows)
    static_frames = spread(len(footage), STATIC_FRAMES)

    def seed_frame(index: int) -> tuple[Tensor, Tensor, Gaussians4D]:
        camera, pixels = footage.cameras[index], _grid(*recording.views[index].size, index)
        samples = survey.samples(index, pixels, recording.views[index].motion())
        pixel_sizes = samples.depths[..., None] / camera.intrinsics[0, 0]
        surfels = torch.cat([samples.points, grid_normals(samples.points), samples.colours, pixel_sizes], -1)
        parts, changing = samples.moving.int(), samples.moving
        if objects:
            parts = sample(objects.labels[index], pixels, nearest=True).int() * (samples.depths > 0)
            changing = (changing & ~_grown(parts > 0)) | (parts > 0)  # by an outline, change is only the object passing
        moving = _moving_gaussians(surfels[changing], camera.position, harmonics)
        moving.parts[:], moving.velocities[:] = parts[changing], samples.velocities[changing]
        horizons = samples.horizons[changing]
        if objects:
            moving, horizons = _on_tracks(moving, horizons, changing.nonzero(), objects.tracker, footage, index)
        _place_in_time(moving, footage.frames[index], horizons[:, None])
        still = ~_grown(changing)
        return still, surfels[still & (samples.depths > 0) & (index in static_frames)], moving

    still, static, moving = zip(*map_in_threads(seed_frame, range(len(footage)), "Seeding Gaussians"), strict=True)
    gaussians = joined([_static_gaussians(torch.cat(static), harmonics), *moving])
    return Seeds(within_budget(gaussians, budget), torch.stack(still))


def _grown(cells: Bool[Tensor, "h w"]) -> Bool[Tensor, "h w"]:
    return torch.from_numpy(cv2.dilate(cells.numpy().view(np.uint8), np.ones((3, 3), np.uint8)) > 0)


def _on_tracks(
    moving: Gaussians4D,
    horizons: Float[Tensor, "N"],
    cells: Int[Tensor, "N 2"],
    tracker: Tracker,
    footage: Footage,
    index: int,
) -> tuple[Gaussians4D, Float[Tensor, "M"]]:
    """One on a straight stretch of track takes its velocity and lives as long, so fewer such are needed."""
    stretches = straight_stretches(tracker, footage, index, moving.means, moving.parts, moving.mean_colours)
    tracked = stretches.spans > 0
    moving.velocities[tracked] = stretches.velocities[tracked]
    stretch = (stretches.spans / DURATION).clamp(min=1)
    moving.log_durations.add_(stretch.log()[:, None])
    turn = (GOLDEN * (index + cells[:, 0] * 7 + cells[:, 1] * 11)) % 1
    kept = (turn * stretch < 1).nonzero()[:, 0]
    return moving[kept], horizons.where(stretch == 1, 0)[kept]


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
    moving.log_durations.add_((DURATION * horizons.abs().clamp(min=1).sqrt()).log())


def _static_gaussians(surfels: Surfels, harmonics: Harmonics) -> Gaussians4D:
    surfels[:, 9] *= VOXEL
    gaussians = voxel_gaussians(surfels, harmonics)
    gaussians.times[:] = (harmonics.start + harmonics.stop) / 2
    gaussians.log_durations[:] = math.log(harmonics.stop - harmonics.start + 1)
    return gaussians
