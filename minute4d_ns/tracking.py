"""Follows any point of a moving object through the video in 3D, whether it is seen or hidden."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from minute4d_ns.local_motion import FEWEST, LocalMotion
from splat4d.fit.footage import Footage
from splat4d.priors.flow import Flows, sample
from splat4d.progress import map_in_threads

SURFACE = 0.02
"""A point lies on the surface that a frame sees if their depths differ by less than this share."""
OTHER_COLOUR = 0.16
GLIMPSE = 0.3
"""Of the most that nearby frames show of an object: less than this says little of its motion."""
COASTING = 16
"""Frames for which an object that is wholly hidden goes straight on."""


@dataclass(frozen=True)
class Matches:
    """Points of the objects in one frame, and the same points in the next."""

    starts: Float[Tensor, "N 3"]
    ends: Float[Tensor, "N 3"]
    parts: Int[Tensor, "N"]


@dataclass(frozen=True)
class Sighting:
    visible: Bool[Tensor, "N"]
    hidden: Bool[Tensor, "N"]
    """Behind another surface, or out of the picture."""
    contradicted: Bool[Tensor, "N"]
    """The frame sees through the point, or sees another colour there."""


def flow_matches(footage: Footage, labels: UInt8[np.ndarray, "T H W"], flows: Flows, index: int) -> Matches:
    """Optical flow, lifted by depth, and away from the outlines where both are poor."""
    camera, other = footage.cameras[index : index + 2]
    stride = max(round(math.sqrt(np.count_nonzero(labels[index]) / 3000)), 1)
    pixels = camera.pixel_centres()[::stride, ::stride].contiguous()
    landed, kept = flows.follow(index, index + 1, pixels)
    (depths, parts), (other_depths, other_parts) = (
        _inside(footage.depths[frame].float().numpy(), labels[frame], at)
        for frame, at in ((index, pixels), (index + 1, landed))
    )
    kept &= (parts > 0) & (parts == other_parts)
    return Matches(
        camera.unproject(pixels[kept], depths[kept]), other.unproject(landed[kept], other_depths[kept]), parts[kept]
    )


def _inside(
    depth: Float[np.ndarray, "H W"], labels: UInt8[np.ndarray, "H W"], pixels: Float[Tensor, "h w 2"]
) -> tuple[Float[Tensor, "h w"], Int[Tensor, "h w"]]:
    rough = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) >= 3 * SURFACE * depth
    return sample(depth, pixels), sample(labels * ~rough, pixels, nearest=True).int()


def _through_gaps(
    seen: list[dict[int, tuple[LocalMotion, int]]], gaps: np.ndarray, index: int
) -> dict[int, LocalMotion]:
    """An object of which little or nothing shows goes on as it does before and after. `seen` counts the matches."""
    nearby, motions = range(max(index - COASTING, 0), min(index + COASTING + 1, len(seen))), {}
    for part in sorted({part for other in nearby for part in seen[other]}):
        known = {other: seen[other][part] for other in nearby if part in seen[other]}
        if index in known and known[index][1] >= GLIMPSE * max(count for _, count in known.values()):
            motions[part] = known[index][0]
            continue
        weights = torch.tensor([count**2 / (1 + abs(other - index)) for other, (_, count) in known.items()])
        speeds = torch.stack([motion.shifts.median(0).values / gaps[other] for other, (motion, _) in known.items()])
        motions[part] = LocalMotion.straight(weights @ speeds / weights.sum() * gaps[index])
    return motions


class Tracker:
    def __init__(self, footage: Footage, matches: Callable[[int], Matches]) -> None:
        """`matches` leads from the frame of that index to the next."""
        self._footage = footage

        def fit(index: int) -> dict[int, tuple[LocalMotion, int]]:
            found, camera, motions = matches(index), footage.cameras[index], {}
            for part in found.parts.unique().tolist():
                if (own := found.parts == part).sum() >= FEWEST:
                    pixel = camera.project(found.starts[own])[1].median().abs() / camera.intrinsics[0, 0]
                    motions[part] = LocalMotion.fitted(found.starts[own], found.ends[own], float(pixel)), int(own.sum())
            return motions

        seen = list(map_in_threads(fit, range(len(footage) - 1), "Tracking the objects"))
        gaps = np.diff(footage.frames)
        self._steps = [_through_gaps(seen, gaps, index) for index in range(len(seen))]

    def step(
        self, points: Float[Tensor, "N 3"], parts: Int[Tensor, "N"], index: int, neighbour: int
    ) -> tuple[Float[Tensor, "N 3"], Float[Tensor, "N 3 3"]]:
        """Where they are in the neighbouring frame, or NaN if their object is lost; and how they turn."""
        moved, turns = torch.full_like(points, torch.nan), torch.eye(3).repeat(len(points), 1, 1)
        for part, motion in self._steps[min(index, neighbour)].items():
            if len(own := (parts == part).nonzero()[:, 0]):
                moved[own], turns[own] = (motion if neighbour > index else motion.reversed())(points[own])
        return moved, turns

    def follow(
        self, points: Float[Tensor, "N 3"], parts: Int[Tensor, "N"], index: int, steps: int
    ) -> Iterator[tuple[int, Float[Tensor, "N 3"]]]:
        """For that many frames ahead, or back if it is negative, as far as the video goes."""
        direction = 1 if steps > 0 else -1
        for other in range(index + direction, min(max(index + steps, 0), len(self._steps)) + direction, direction):
            points = self.step(points, parts, other - direction, other)[0]
            yield other, points

    def look(self, points: Float[Tensor, "N 3"], colours: Float[Tensor, "N 3"], index: int) -> Sighting:
        footage = self._footage
        indices, inside, depths = footage.cameras[index].pixel_indices(points)
        found = footage.depths[index].flatten()[indices].float()
        visible = inside & ((found - depths).abs() < SURFACE * depths)
        differs = (footage.images[index].flatten(1)[:, indices].T / 255 - colours).abs().mean(1) > OTHER_COLOUR
        hidden = (~inside | (found < (1 - SURFACE / 2) * depths) & (found > 0)) & ~depths.isnan()
        seen_through = inside & (found > (1 + SURFACE) * depths)
        return Sighting(visible, hidden, (visible | seen_through) & differs | depths.isnan())


@dataclass(frozen=True)
class Objects:
    labels: UInt8[np.ndarray, "T H W"]
    tracker: Tracker
