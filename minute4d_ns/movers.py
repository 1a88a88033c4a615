"""Tells things that move from surfaces that only change: reflections, shadows, and the view through a window."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.functional import max_pool2d

from splat4d.camera import Camera
from splat4d.render.picture import render
from splat4d.scene.gaussians import Gaussians4D

SIDE, EVERY = 240, 3
CLEARANCE = 0.035
"""The share of its depth by which a mover stands in front of the background."""


def without_surfaces(gaussians: Gaussians4D, frames: Sequence[int], cameras: Sequence[Camera]) -> Gaussians4D:
    """Short-lived Gaussians that lie on the background become part of it. Pictures do not change, but edits do."""
    parts, movers = gaussians.parts.clone(), gaussians.parts.nonzero()[:, 0]
    background, times = gaussians[(parts == 0).nonzero()[:, 0]], parts.new_tensor(frames[::EVERY])
    nearest = torch.bucketize(gaussians.times[movers, 0], (times[1:] + times[:-1]) / 2)
    for index, (frame, camera) in enumerate(zip(frames[::EVERY], cameras[::EVERY], strict=True)):
        small, own = camera.within(SIDE), movers[nearest == index]
        plate = render(background, small, frame)
        depth = -max_pool2d(-plate.depth.where(plate.accumulation > 0.5, torch.inf).permute(2, 0, 1), 3, 1, 1)
        pixels, depths = small.project(gaussians.means[own])
        x, y = pixels.nan_to_num().long().clamp(min=0).T
        behind = depth[0, y.clamp(max=small.height - 1), x.clamp(max=small.width - 1)]
        parts[own[depths > (1 - CLEARANCE) * behind]] = 0
    return replace(gaussians, parts=parts)
