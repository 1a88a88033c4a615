"""The first Gaussians: one for each voxel of what stands still, and short-lived ones for what moves."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from minute4d_ns.backfill import SOLID
from minute4d_ns.tracking import Objects, Tracker
from minute4d_ns.trajectories import straight_stretches
from splat4d.fit.footage import Footage, spread
from splat4d.fit.surfels import Surfels, discs, surfels_of, voxel_gaussians, within_budget
from splat4d.priors.flow import Flows, sample
from splat4d.priors.motion import MotionSurvey
from splat4d.progress import map_in_threads
from splat4d.recording import DEPTH_EDGE, Recording
from splat4d.render.picture import render
from splat4d.scene.gaussians import Gaussians4D, joined
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.order import in_order

SPACING = 4
"""Pixels between samples."""
VOXEL = 3.5
"""The least edge of a voxel, in pixels at its distance from the camera."""
STATIC_FRAMES = 64
"""The most frames that the static Gaussians are taken from."""
DURATION = 2.5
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
    recording: Recording,
    footage: Footage,
    flows: Flows,
    objects: Objects | None,
    harmonics: Harmonics,
    budget: int,
    known: Gaussians4D | None = None,
) -> Seeds:
    """Without objects, all that moves is part 1. Still surfaces that the `known` Gaussians have get none."""
    survey = MotionSurvey(footage, flows)
    known_depths = {index: _depths_of(known, footage, index) for index in spread(len(footage), STATIC_FRAMES)}

    def seed_frame(index: int) -> tuple[Tensor, Tensor, Gaussians4D]:
        camera, pixels = footage.cameras[index], grid(*recording.views[index].size, index)
        samples = survey.samples(index, pixels, recording.views[index].motion())
        surfels = surfels_of(camera, samples.points, samples.depths, samples.colours)
        parts, changing = samples.moving.int(), samples.moving
        if objects:
            parts = sample(objects.labels[index], pixels, nearest=True).int() * (samples.depths > 0)
            changing = (changing & ~grown(parts > 0)) | (parts > 0)  # by an outline, change is only the object passing
        moving = _moving_gaussians(surfels[changing], camera.position, harmonics)
        moving.parts[:], moving.velocities[:] = parts[changing], samples.velocities[changing]
        horizons = samples.horizons[changing]
        if objects:
            moving, horizons = _on_tracks(moving, horizons, changing.nonzero(), objects.tracker, footage, index)
        _place_in_time(moving, footage.frames[index], horizons[:, None])
        still = ~grown(changing)
        new = index in known_depths and (known_depths[index] - samples.depths).abs() > DEPTH_EDGE * samples.depths
        return still, surfels[still & (samples.depths > 0) & new], moving

    still, static, moving = zip(*map_in_threads(seed_frame, range(len(footage)), "Seeding Gaussians"), strict=True)
    gaussians = joined([static_gaussians(torch.cat(static), harmonics, footage), *moving])
    return Seeds(in_order(within_budget(gaussians, budget)), torch.stack(still))


def _depths_of(gaussians: Gaussians4D | None, footage: Footage, index: int) -> Float[Tensor, "#h #w"]:
    """For each cell of a frame's grid, and 0 where they are not solid."""
    if not gaussians:
        return torch.zeros(1, 1)
    camera = footage.cameras[index]
    plate = render(gaussians, camera.resized(camera.width // SPACING, camera.height // SPACING), footage.frames[index])
    return (plate.depth * (plate.accumulation > SOLID))[..., 0].cpu()


def grown(cells: Bool[Tensor, "h w"]) -> Bool[Tensor, "h w"]:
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


def grid(width: int, height: int, index: int) -> Float[Tensor, "h w 2"]:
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


def static_gaussians(surfels: Surfels, harmonics: Harmonics, footage: Footage) -> Gaussians4D:
    surfels[:, 9] *= VOXEL
    gaussians = voxel_gaussians(surfels, harmonics)
    last_throughout(gaussians, footage, slice(None))
    return gaussians


def last_throughout(gaussians: Gaussians4D, footage: Footage, which: slice | Bool[Tensor, "N"]) -> None:
    first, last = footage.frames[0], footage.frames[-1]
    gaussians.times[which], gaussians.log_durations[which] = (first + last) / 2, math.log(last - first + 1)
