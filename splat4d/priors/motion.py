"""Which pixels of a video move, and how fast, from its depth and optical flow."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splat4d.fit.footage import Footage
from splat4d.priors.flow import grey, optical_flow, sample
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
    """0 where it is not known."""
    colours: Float[Tensor, "h w 3"]
    velocities: Float[Tensor, "h w 3"]
    horizons: Float[Tensor, "h w"]
    """Frames to the neighbour, before or after, to which the velocity leads."""
    moving: Bool[Tensor, "h w"]


class MotionSurvey:
    def __init__(self, footage: Footage) -> None:
        self._footage = footage
        spread = np.unique(np.linspace(0, len(footage) - 1, WITNESSES).round().astype(int))
        reach = np.ones((2 * (max(footage.depths.shape[1:]) // 160) + 3,) * 2, np.uint8)
        self._witnesses = [
            (footage.cameras[i], cv2.erode(self._depth(i), reach), grey(footage.images[i])) for i in spread
        ]

    def _depth(self, index: int) -> Float[np.ndarray, "H W"]:
        return self._footage.depths[index].float().numpy()

    def samples(
        self, index: int, pixels: Float[Tensor, "h w 2"], probability: Float[np.ndarray, "H W"] | None
    ) -> Samples:
        """`probability` is the recording's own estimate that each pixel moves."""
        camera, image = self._footage.cameras[index], self._footage.images[index]
        depths = sample(self._depth(index), pixels, nearest=True)
        points, shades = camera.unproject(pixels, depths), sample(grey(image), pixels)
        velocities, horizons, flowing = self._follow(index, pixels, points, shades)
        moving = flowing | self._seen_through(points, shades)
        if probability is not None:
            moving |= sample(probability, pixels) > MOTION_PROBABILITY
        closed = cv2.morphologyEx(moving.numpy().astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        colours = sample(cv2.blur(cv2.merge(list(image.numpy())), (3, 3)), pixels) / 255
        return Samples(points, depths, colours, velocities, horizons, torch.from_numpy(closed > 0) & (depths > 0))

    def _seen_through(self, points: Float[Tensor, "h w 3"], shades: Float[Tensor, "h w"]) -> Bool[Tensor, "h w"]:
        votes, changed = torch.zeros_like(shades), torch.zeros_like(shades, dtype=torch.bool)
        for camera, nearest_depths, picture in self._witnesses:
            pixels, depths = camera.project(points)
            through = (sample(nearest_depths, pixels, nearest=True) > SEE_THROUGH * depths) & (depths > 0)
            votes += through
            changed |= through & ((sample(picture, pixels) - shades).abs() > CHANGED)
        return (votes >= 2) & changed

    def _follow(
        self, index: int, pixels: Float[Tensor, "h w 2"], points: Float[Tensor, "h w 3"], shades: Float[Tensor, "h w"]
    ) -> tuple[Float[Tensor, "h w 3"], Float[Tensor, "h w"], Bool[Tensor, "h w"]]:
        """Velocities and their horizons, from the flow to either neighbour, and where stillness explains neither."""
        footage, picture = self._footage, grey(self._footage.images[index])
        velocities, horizons, best, flowing = (
            torch.zeros_like(points),
            torch.zeros_like(shades),
            torch.full_like(shades, torch.inf),
            [],
        )
        odd = (torch.arange(shades.shape[0])[:, None] + torch.arange(shades.shape[1])) % 2 == 1
        for other in [i for i in (index - 1, index + 1) if 0 <= i < len(footage)]:
            camera, other_picture = footage.cameras[other], grey(footage.images[other])
            landed = pixels + sample(optical_flow(picture, other_picture), pixels)
            if_still, still_depths = camera.project(points)
            drift = (landed - if_still).flatten(0, 1).nanmedian(0).values  # the error in the poses
            flow_error, still_error = (
                torch.from_numpy(cv2.blur((sample(other_picture, there) - shades).abs().numpy(), (3, 3)))
                for there in (landed, if_still + drift)
            )
            inside = ((if_still > 1) & (if_still < torch.tensor([camera.width, camera.height]) - 1)).all(-1)
            other_depth = self._depth(other)
            hidden = sample(other_depth, if_still, nearest=True) < (1 - DEPTH_EDGE) * still_depths
            flowing.append(inside & ~hidden & (still_error > (2 * flow_error + 4).clamp(max=2 * CHANGED)))

            elapsed, depths = (
                footage.frames[other] - footage.frames[index],
                sample(other_depth, landed, nearest=True),
            )
            same_surface = (depths - still_depths).abs() < DEPTH_SPEED * abs(elapsed) * still_depths
            moved = camera.unproject(landed - drift, torch.where(same_surface, depths, still_depths)) - points
            doubt = (flow_error + 2) * torch.where(odd == (elapsed > 0), 1, 3)  # alternate, unless one is much better
            velocities = torch.where((doubt < best)[..., None], moved.nan_to_num(0, 0, 0) / elapsed, velocities)
            horizons, best = torch.where(doubt < best, elapsed, horizons), best.minimum(doubt)
        return velocities, horizons, torch.stack(flowing or [shades < 0]).all(0)
