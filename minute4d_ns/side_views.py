"""Pictures of the objects from beside the camera's path, made from a frame and its depth.

One camera sees a moving surface from one side, which leaves its Gaussians free to be anything from another.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from minute4d_ns.tracking import SURFACE
from splat4d.camera import Camera
from splat4d.fit.footage import Footage
from splat4d.fit.loss import Target
from splat4d.priors.warp import warp

SWING = math.radians(18)
TURN = math.pi * (3 - math.sqrt(5))
"""From one view's direction to the next's, so that a few frames in a row cover all."""
MARGIN = 12
"""Pixels round the objects."""
FINER = 2
"""Samples along a pixel's side, so that outlines are smooth."""


@dataclass(frozen=True)
class SideView:
    swing: Float[Tensor, "4 4"]
    """From the frame's own camera, whose pose is still being refined."""
    camera: Camera
    target: Target
    known: Bool[Tensor, "h w"]

    def to(self, device: torch.device) -> "SideView":
        target = Target(self.target.image.to(device), self.target.depth.to(device))
        return SideView(self.swing.to(device), self.camera.to(device), target, self.known.to(device))

    def beside(self, own: Camera) -> Camera:
        return replace(self.camera, camera_from_world=self.swing @ own.camera_from_world)


def side_view(footage: Footage, labels: UInt8[np.ndarray, "T H W"], index: int) -> SideView | None:
    own, depth = footage.cameras[index], footage.depths[index].float()
    points = own.unproject(own.pixel_centres(), depth.where(depth > 0, torch.nan))
    objects = points[torch.from_numpy(labels[index] > 0) & (depth > 0)]
    if len(objects) < MARGIN**2:
        return None
    objects = objects[:: -(-len(objects) // 2000)]
    pivot = own.camera_from_world[:3] @ torch.cat([objects.median(0).values, torch.ones(1)])
    camera = _round(
        own.swung(SWING * torch.tensor([math.cos(TURN * index), math.sin(TURN * index), 0]), pivot), objects
    )
    if camera is None:
        return None
    pixels, depths = camera.resized(FINER * camera.width, FINER * camera.height).project(points)
    seen = np.full((FINER * camera.height, FINER * camera.width, 3), np.inf, np.float32)
    warp(torch.cat([pixels, depths[..., None]], 2).numpy(), 2 * SURFACE, seen)
    source = cv2.merge(list(footage.images[index].numpy()))
    fine = cv2.remap(source, seen[..., :2] - 0.5, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), seen[..., 2]
    image, depths = (
        torch.from_numpy(cv2.resize(each, (camera.width, camera.height), interpolation=cv2.INTER_AREA)) for each in fine
    )
    target = Target(image.permute(2, 0, 1).contiguous(), depths.nan_to_num(posinf=0).half())
    return SideView(camera.camera_from_world @ own.camera_from_world.inverse(), camera, target, depths.isfinite())


def _round(camera: Camera, points: Float[Tensor, "N 3"]) -> Camera | None:
    """Cropped to these points."""
    pixels = camera.project(points)[0]
    low, high = pixels.quantile(torch.tensor([0.005, 0.995]), 0)
    low, high = (
        (low - MARGIN).clamp(min=0).floor(),
        (high + MARGIN).minimum(torch.tensor([camera.width, camera.height])).floor(),
    )
    return camera.cropped(*torch.cat([low, high]).int().tolist()) if (high - low > MARGIN).all() else None
