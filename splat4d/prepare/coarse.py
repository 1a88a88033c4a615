"""Coarse motion masks: the pixels that no standing point could explain."""

from collections.abc import Sequence
from itertools import zip_longest

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.fit.footage import spread
from splat4d.prepare.bundle import Bundle
from splat4d.prepare.cameras import nearnesses_in
from splat4d.prepare.reel import Reel
from splat4d.priors.flow import sample, squared
from splat4d.priors.motion import MOTION_PROBABILITY, WITNESSES, Witnesses
from splat4d.priors.pixel_kernels import nearest_on_rays
from splat4d.recording import View

STRIDE = 2
HORIZONS = 1, 3, 7
"""Frames ahead and back. Slow motion shows only over many, and fast motion can be followed only over one."""
STRAY, STRAY_PER_FRAME = 0.9, 0.2
"""Pixels by which flow may miss where a standing point would be."""
CHANGE = 4.0
"""Grey levels by which standing still must also match worse, as flow is a guess where there is no texture."""
Nearness = Float[Tensor, "h w"] | float


class CoarseMasks:
    """With a bundle, for a recording with no depth."""

    def __init__(self, reel: Reel, cameras: Sequence[Camera], bundle: Bundle | None, afar: Sequence[View] = ()) -> None:
        """The views from `afar` in time are further witnesses."""
        self._reel, self._cameras, self._bundle = reel, [camera.to("cpu") for camera in cameras], bundle
        self._pixels, views = reel.pixels[::STRIDE, ::STRIDE].contiguous(), reel.recording.views
        self._flows = reel.flows  # now, as in one of the threads that call this they would be matched by that alone
        if not bundle:
            among = spread(len(reel), WITNESSES)
            self._witnesses = Witnesses(
                [(self._cameras[i], views[i].depth(), reel.greys[i]) for i in among]
                + [
                    (view.camera.to("cpu"), view.depth(), cv2.cvtColor(view.image(), cv2.COLOR_RGB2GRAY))
                    for view in afar
                ]
            )

    def __call__(self, index: int, thorough: bool) -> Bool[np.ndarray, "H W"]:
        reel, view = self._reel, self._reel.recording.views[index]
        shades = sample(reel.greys[index], self._pixels)
        bounds: tuple[Nearness, Nearness]
        moving = torch.zeros_like(shades, dtype=torch.bool)
        if self._bundle:
            bounds = self._bounds(self._bundle, index)
        else:
            depths = sample(view.depth(), self._pixels, nearest=True)
            if thorough:
                points = self._cameras[index].unproject(self._pixels, depths)
                moving = self._witnesses.see_through(points, shades) & (depths > 0)
            bounds = 0.0, 1.2 / depths.clamp(min=float(depths.median()) / 10 + 1e-9)
        sides = [self._strays(index, step, HORIZONS if thorough else HORIZONS[:1], shades, bounds) for step in (-1, 1)]
        for before, after in zip_longest(*sides):  # both ways, as what is about to be covered strays one way
            moving |= before if after is None else after if before is None else before & after
        mask = cv2.morphologyEx(moving.numpy().astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        mask, probability = cv2.resize(mask, reel.size, interpolation=cv2.INTER_NEAREST_EXACT) > 0, view.motion()
        return mask if probability is None else mask | (probability > MOTION_PROBABILITY)

    @staticmethod
    def _bounds(bundle: Bundle, index: int) -> tuple[float, float]:
        """Of the nearness of what stands still."""
        corners = bundle.corners.seen_in(index)[0]
        if not len(corners := corners[bundle.measured[corners]]):
            return 0, 3 * bundle.usual
        far, near = np.percentile(nearnesses_in(bundle, index, corners), [2, 98])
        return max(far - (near - far) / 2, 0), near + 4 * (near - far)

    def _strays(
        self,
        index: int,
        step: int,
        horizons: Sequence[int],
        shades: Float[Tensor, "h w"],
        bounds: tuple[Nearness, Nearness],
    ) -> list[Bool[Tensor, "h w"]]:
        """For each horizon in one direction: the pixels that left their line of sight."""
        reel, camera, landed, results = self._reel, self._cameras[index], self._pixels, []
        seen = torch.ones_like(shades, dtype=torch.bool)
        for horizon in range(1, horizons[-1] + 1):
            if not 0 <= (other := index + step * horizon) < len(reel):
                break
            landed, kept = self._flows.follow(other - step, other, landed)
            seen = seen & kept
            if horizon in horizons:
                standing = _nearest_standing(camera, self._cameras[other], self._pixels, landed, bounds)
                still, flown = (_patch_error(reel.greys[other], at, shades) for at in (standing, landed))
                astray = squared(landed - standing) > (STRAY + STRAY_PER_FRAME * horizon) ** 2
                results.append(astray & seen & (still > 1.5 * flown + CHANGE))
        return results


def _nearest_standing(
    camera: Camera,
    other: Camera,
    pixels: Float[Tensor, "h w 2"],
    landed: Float[Tensor, "h w 2"],
    bounds: tuple[Nearness, Nearness],
) -> Float[Tensor, "h w 2"]:
    """The place nearest to `landed` on the stretch of each pixel's ray that lies within the bounds."""
    pose = other.camera_from_world @ camera.camera_from_world.inverse()
    warp = other.intrinsics @ pose[:3] @ torch.block_diag(camera.intrinsics.inverse(), torch.ones(1))
    far, near = (torch.zeros(pixels.shape[:2]) + bound for bound in bounds)
    flat = (each.flatten(0, 1).numpy() for each in (pixels, landed, far, near))
    return torch.from_numpy(nearest_on_rays(warp.numpy(), *flat)).view(pixels.shape)


def _patch_error(
    picture: np.ndarray, pixels: Float[Tensor, "h w 2"], shades: Float[Tensor, "h w"]
) -> Float[Tensor, "h w"]:
    return torch.from_numpy(cv2.blur((sample(picture, pixels) - shades).abs().numpy(), (5, 5)))
