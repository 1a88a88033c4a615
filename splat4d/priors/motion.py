"""Which pixels of a video move, and how fast, from its depth and optical flow."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from splat4d.camera import Camera
from splat4d.fit.footage import Footage, spread
from splat4d.priors import pixel_kernels
from splat4d.priors.flow import Flows, grey, sample
from splat4d.recording import DEPTH_EDGE

WITNESSES = 16
SEE_THROUGH = 1.06
"""Another frame sees through a point if all that it finds there is this many times as far."""
CHANGED = 10.0
"""Grey levels by which a point must also look different, so that noisy depth alone is not motion."""
MOTION_PROBABILITY = 0.7
DEPTH_SPEED = 0.02
"""If depth changes by more than this share in a frame, the flow has led to another surface."""


@dataclass(frozen=True)
class Samples:
    """A grid of one frame's pixels, lifted into the world."""

    points: Float[Tensor, "h w 3"]
    depths: Float[Tensor, "h w"]
    """0 throughout if the frame has none."""
    colours: Float[Tensor, "h w 3"]
    velocities: Float[Tensor, "h w 3"]
    horizons: Float[Tensor, "h w"]
    """Frames to the neighbour, before or after, to which the velocity leads."""
    moving: Bool[Tensor, "h w"]


@dataclass(frozen=True)
class Match:
    """The same grid, followed by optical flow into a neighbouring frame."""

    elapsed: int
    velocities: Float[Tensor, "h w 3"]
    error: Float[Tensor, "h w"]
    unexplained: Bool[Tensor, "h w"]
    """Where the neighbour does not look as it would if the point had stood still."""


class Witnesses:
    """A few frames that tell whether a point is always there."""

    def __init__(self, frames: Iterable[tuple[Camera, Float[np.ndarray, "H W"], UInt8[np.ndarray, "H W"]]]) -> None:
        cameras, depths, pictures = zip(*frames, strict=True)
        reach = np.ones((2 * (max(depths[0].shape) // 160) + 3,) * 2, np.uint8)
        self._projections = torch.stack([c.intrinsics @ c.camera_from_world[:3] for c in cameras]).float().numpy()
        self._clear_to = np.stack([cv2.erode(depth, reach) / SEE_THROUGH for depth in depths])
        self._pictures = np.stack(pictures)[..., None]

    def see_through(self, points: Float[Tensor, "h w 3"], shades: Float[Tensor, "h w"]) -> Bool[Tensor, "h w"]:
        flat = points.reshape(-1, 3).numpy(), shades.flatten().numpy()
        seen = pixel_kernels.see_through(self._projections, self._clear_to, self._pictures, *flat, CHANGED)
        return torch.from_numpy(seen).view(shades.shape)


class MotionSurvey:
    def __init__(self, footage: Footage, flows: Flows) -> None:
        self._footage, self._flows = footage, flows
        self._witnesses = Witnesses(
            (footage.cameras[i], self._depth(i), grey(footage.images[i])) for i in spread(len(footage), WITNESSES)
        )

    def _depth(self, index: int) -> Float[np.ndarray, "H W"]:
        return self._footage.depths[index].float().numpy()

    def samples(
        self, index: int, pixels: Float[Tensor, "h w 2"], probability: Float[np.ndarray, "H W"] | None
    ) -> Samples:
        """`probability` is the recording's own estimate that each pixel moves."""
        camera, image = self._footage.cameras[index], self._footage.images[index]
        depths = _fill_holes(sample(self._depth(index), pixels, nearest=True))
        points, shades = camera.unproject(pixels, depths), sample(grey(image), pixels)
        neighbours = [other for other in (index - 1, index + 1) if 0 <= other < len(self._footage)]
        matches = [self._follow(index, other, pixels, points, shades) for other in neighbours]
        velocities, horizons = _choose_velocities(matches, points)
        moving = self._witnesses.see_through(points, shades)
        if matches:
            moving |= torch.stack([match.unexplained for match in matches]).all(0)
        if probability is not None:
            moving |= sample(probability, pixels) > MOTION_PROBABILITY
        closed = cv2.morphologyEx(moving.numpy().astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        colours = sample(cv2.blur(cv2.merge(list(image.numpy())), (3, 3)), pixels) / 255
        return Samples(points, depths, colours, velocities, horizons, torch.from_numpy(closed > 0) & (depths > 0))

    def _follow(
        self,
        index: int,
        other: int,
        pixels: Float[Tensor, "h w 2"],
        points: Float[Tensor, "h w 3"],
        shades: Float[Tensor, "h w"],
    ) -> Match:
        footage = self._footage
        camera, picture, depth = footage.cameras[other], grey(footage.images[other]), self._depth(other)
        landed = pixels + sample(self._flows.between(index, other), pixels)
        if_still, still_depths = camera.project(points)
        drift = (landed - if_still).flatten(0, 1).nanmedian(0).values  # the error in the poses

        # A point that the other frame could not see tells nothing, and must not taint the cells beside it.
        inside = ((if_still + drift > 1) & (if_still + drift < torch.tensor([camera.width, camera.height]) - 1)).all(-1)
        comparable = inside & (sample(depth, if_still, nearest=True) > (1 - DEPTH_EDGE) * still_depths)
        flow_error = _smooth((sample(picture, landed) - shades).abs())
        still_error = _smooth(torch.where(comparable, sample(picture, if_still + drift) - shades, 0).abs())
        unexplained = comparable & (still_error > (2 * flow_error + 4).clamp(max=2 * CHANGED))

        elapsed, depths = footage.frames[other] - footage.frames[index], sample(depth, landed, nearest=True)
        same_surface = (depths - still_depths).abs() < DEPTH_SPEED * abs(elapsed) * still_depths
        moved = camera.unproject(landed - drift, torch.where(same_surface, depths, still_depths)) - points
        return Match(elapsed, moved.nan_to_num(0, 0, 0) / elapsed, flow_error, unexplained)


def _fill_holes(depths: Float[Tensor, "h w"]) -> Float[Tensor, "h w"]:
    """From the nearest known depth. A guess gives training something to correct, and a hole would stay empty."""
    rows, columns = distance_transform_edt(depths.numpy() == 0, return_distances=False, return_indices=True)
    return depths[rows, columns]


def _smooth(cells: Float[Tensor, "h w"]) -> Float[Tensor, "h w"]:
    return torch.from_numpy(cv2.blur(cells.numpy(), (3, 3)))


def _choose_velocities(
    matches: list[Match], like: Float[Tensor, "h w 3"]
) -> tuple[Float[Tensor, "h w 3"], Float[Tensor, "h w"]]:
    """And their horizons. Cells take the frame before and the frame after in turn, unless one matches much better."""
    velocities, horizons = torch.zeros_like(like), torch.zeros_like(like[..., 0])
    best, odd = horizons + torch.inf, (torch.arange(like.shape[0])[:, None] + torch.arange(like.shape[1])) % 2 == 1
    for match in matches:
        doubt = (match.error + 2) * torch.where(odd == (match.elapsed > 0), 1, 3)
        velocities = torch.where((doubt < best)[..., None], match.velocities, velocities)
        horizons, best = torch.where(doubt < best, match.elapsed, horizons), best.minimum(doubt)
    return velocities, horizons
