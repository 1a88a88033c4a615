"""What optical flow from a render to its photograph says about where the probes should go."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from motionsplicer_ns.footage import HALVED_FROM
from motionsplicer_ns.plates import DEPTH_TOLERANCE
from splat4d.camera import Camera
from splat4d.priors.flow import sample

ROUGH_MARGIN, FINE_MARGIN = 24, 16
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
    is_rough: bool,
) -> Sightings | None:
    """`planes` are the movers' shade, depth and accumulation, and the plate is the background."""
    (shade, depth, cover), (pixels, depths) = planes, camera.project(points)
    depth = depth / np.maximum(cover, 1e-3)
    clear = (cover > 0.01) & (depth < plate_depth + DEPTH_TOLERANCE)
    front = sample(np.where(clear & (cover > 0.3), depth, np.float32(0)), pixels[None], nearest=True)[0]
    seen = (((front - depths).abs() < DEPTH_TOLERANCE) & (depths > camera.near)).nonzero()[:, 0]
    if len(seen) < 5:
        return None
    pixels, depths = pixels[seen], depths[seen]
    drawn = np.where(clear, shade + (1 - cover) * plate, plate)
    found = torch.empty(len(seen), 5)
    for group in [torch.arange(len(seen))] if is_rough else _groups(pixels[:, 0]):
        found[group] = _match(drawn, photograph, pixels[group], is_rough)

    # Flow says nothing along an edge, or on a plain surface.
    flow, (xx, xy, yy) = found[:, :2], found[:, 2:].T
    determinant = (xx * yy - xy * xy).clamp(min=0).sqrt()
    trust = torch.stack([xx + determinant, xy, xy, yy + determinant], 1).view(-1, 2, 2)
    trust /= ((xx + yy + 2 * determinant + 1e-12) * (xx + yy + PLAIN_SLOPE**2)).sqrt()[:, None, None]
    projection = camera.intrinsics @ camera.camera_from_world[:3, :3]
    slopes = (projection[:2] - pixels[..., None] * projection[2]) / depths[:, None, None]
    return Sightings(seen, trust @ slopes, (trust * flow[:, None]).sum(2))


def _groups(columns: Float[Tensor, "m"]) -> tuple[Int[Tensor, "k"], ...]:
    """Of probes, with wide gaps between them, in which no flow need be found."""
    columns, order = columns.sort()
    return order.tensor_split((columns.diff() > 2 * FINE_MARGIN).nonzero()[:, 0] + 1)


def _match(
    drawn: Float[np.ndarray, "H W"], photograph: Float[np.ndarray, "H W"], pixels: Float[Tensor, "k 2"], is_rough: bool
) -> Float[Tensor, "k 5"]:
    """The flow at these pixels, and the products of the render's slopes round them: xx, xy and yy."""
    margin = ROUGH_MARGIN if is_rough else FINE_MARGIN
    corner, end = (pixels.amin(0) - margin).clamp(min=0).long(), pixels.amax(0).long() + margin
    window = tuple(slice(int(corner[axis]), int(end[axis])) for axis in (1, 0))
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(int(is_rough and max(drawn.shape) >= HALVED_FROM))
    matcher.setPatchStride(4)
    matcher.setVariationalRefinementIterations(0)
    matcher.setGradientDescentIterations(12)
    flow = matcher.calc(*(cv2.convertScaleAbs(picture[window], alpha=255) for picture in (drawn, photograph)), None)
    dx, dy = (cv2.Sobel(drawn[window], -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    texture = cv2.blur(cv2.merge([dx * dx, dx * dy, dy * dy]), (5, 5))
    return torch.cat([sample(picture, (pixels - corner)[None])[0] for picture in (flow, texture)], 1)
