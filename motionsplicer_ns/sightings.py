"""What optical flow from a render to its photograph says about where the probes should go."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from motionsplicer_ns.plates import DEPTH_TOLERANCE
from splat4d.camera import Camera
from splat4d.priors.flow import sample

MARGIN = 24
"""Pixels round the movers, within which flow is found."""
PLAIN_SLOPE = 0.02
"""The change in shade a pixel at which flow is half trusted."""


@dataclass(frozen=True)
class Sightings:
    """A row of `slopes` times the probe's displacement should equal that of `flow`. Both are scaled by their trust."""

    probes: Int[Tensor, "m"]
    slopes: Float[Tensor, "m 2 3"]
    flow: Float[Tensor, "m 2"]


def sight(
    camera: Camera,
    points: Float[Tensor, "n 3"],
    planes: Float[np.ndarray, "3 H W"],
    plate: Float[np.ndarray, "H W"],
    plate_depth: Float[np.ndarray, "H W"],
    photograph: Float[np.ndarray, "H W"],
    halvings: int,
) -> Sightings | None:
    """`planes` are the movers' shade, depth and accumulation; the plate is the background. Flow is found at a
    size halved so often."""
    (shade, depth, cover), (pixels, depths) = planes, camera.project(points)
    depth = depth / np.maximum(cover, 1e-3)
    clear = (cover > 0.01) & (depth < plate_depth + DEPTH_TOLERANCE)
    front = sample(np.where(clear & (cover > 0.3), depth, np.float32(0)), pixels[None], nearest=True)[0]
    seen = (((front - depths).abs() < DEPTH_TOLERANCE) & (depths > camera.near)).nonzero()[:, 0]
    if len(seen) < 5:
        return None
    pixels, depths = pixels[seen], depths[seen]
    corner = (pixels.amin(0) - MARGIN).clamp(min=0).long()
    window = tuple(slice(int(corner[axis]), int(pixels[:, axis].max()) + MARGIN) for axis in (1, 0))
    drawn = np.where(clear, shade + (1 - cover) * plate, plate)[window]

    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(halvings)
    matcher.setPatchStride(4)
    matcher.setVariationalRefinementIterations(0)
    matcher.setGradientDescentIterations(12)
    flow = matcher.calc(*(cv2.convertScaleAbs(picture, alpha=255) for picture in (drawn, photograph[window])), None)

    # Flow says nothing along an edge, or on a plain surface.
    dx, dy = cv2.Sobel(drawn, -1, 1, 0, scale=1 / 8), cv2.Sobel(drawn, -1, 0, 1, scale=1 / 8)
    texture = cv2.blur(cv2.merge([dx * dx, dx * dy, dy * dy]), (5, 5))
    xx, xy, yy = sample(texture, (pixels - corner)[None])[0].T
    determinant = (xx * yy - xy * xy).clamp(min=0).sqrt()
    trust = torch.stack([xx + determinant, xy, xy, yy + determinant], 1).view(-1, 2, 2)
    trust /= ((xx + yy + 2 * determinant + 1e-12) * (xx + yy + PLAIN_SLOPE**2)).sqrt()[:, None, None]
    projection = camera.intrinsics @ camera.camera_from_world[:3, :3]
    slopes = (projection[:2] - pixels[..., None] * projection[2]) / depths[:, None, None]
    return Sightings(seen, trust @ slopes, (trust * sample(flow, (pixels - corner)[None])[0][:, None]).sum(2))
