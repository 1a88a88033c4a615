"""Corners followed from frame to frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int, UInt8

from splat4d.prepare.reel import Reel
from splat4d.priors.flow import sample_points
from splat4d.progress import shown

CORNERS = 700
"""About how many a frame has."""
LONGEST = 80
"""Frames after which a corner is dropped, as it slowly slides off its point."""
WINDOW, ROUND_TRIP, MISMATCH = 11, 0.4, 14
"""In pixels, pixels and grey levels."""


@dataclass(frozen=True)
class Corners:
    """Each is seen in a run of consecutive frames. They are sorted by the first."""

    firsts: Int[np.ndarray, "N"]
    offsets: Int[np.ndarray, "N+1"]
    """Where each one's sightings start in `pixels`."""
    pixels: Float[np.ndarray, "M 2"]

    @cached_property
    def lengths(self) -> Int[np.ndarray, "N"]:
        return np.diff(self.offsets)

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.firsts, self.offsets, self.pixels]

    def seen_in(self, index: int) -> tuple[Int[np.ndarray, "K"], Float[np.ndarray, "K 2"]]:
        candidates = np.arange(*np.searchsorted(self.firsts, [index - LONGEST, index + 1]))
        seen = candidates[index - self.firsts[candidates] < self.lengths[candidates]]
        return seen, self.pixels[self.offsets[seen] + index - self.firsts[seen]]


def follow_corners(reel: Reel) -> Corners:
    gap = max(round(np.sqrt(reel.size[0] * reel.size[1] / CORNERS) * 0.7), 3)
    ids, pixels, firsts, sightings = np.zeros(0, int), np.zeros((0, 2), np.float32), np.zeros(0, int), []
    for index in shown(range(len(reel)), "Following corners"):
        if index:
            flow = reel.flows.between(index - 1, index)
            pixels, found = match(reel.greys[index - 1], reel.greys[index], pixels, flow)
            found &= index - firsts[ids] < LONGEST - ids % (LONGEST // 2)  # not all at once
            ids, pixels = ids[found], pixels[found]
        new = _new_corners(reel.greys[index], pixels, gap)
        ids, pixels = np.append(ids, len(firsts) + np.arange(len(new))), np.concatenate([pixels, new])
        firsts = np.append(firsts, np.full(len(new), index))
        sightings.append((ids, pixels))
    ids, pixels = map(np.concatenate, zip(*sightings, strict=True))
    lengths = np.bincount(ids, minlength=len(firsts))
    order = np.argsort(ids, kind="stable")
    offsets = np.append(0, lengths[lengths > 1].cumsum())
    return Corners(firsts[lengths > 1], offsets, pixels[order[lengths[ids[order]] > 1]].astype(np.float64))


def match(
    source: UInt8[np.ndarray, "h w"],
    target: UInt8[np.ndarray, "h w"],
    pixels: Float[np.ndarray, "K 2"],
    flow: Float[np.ndarray, "h w 2"],
) -> tuple[Float[np.ndarray, "K 2"], Bool[np.ndarray, "K"]]:
    """Flow finds the place, however far, and Lucas-Kanade the fraction of a pixel."""
    if not len(pixels):
        return pixels, np.zeros(0, bool)
    start = (pixels - 0.5).astype(np.float32)
    guess = sample_points(flow, torch.from_numpy(start + 0.5)).numpy()
    options = {"winSize": (WINDOW, WINDOW), "maxLevel": 1, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    there, found, mismatch = cv2.calcOpticalFlowPyrLK(source, target, start, start + guess, **options)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(target, source, there, there - guess, **options)
    inside = ((there > WINDOW // 2) & (there < np.array(source.shape[::-1]) - 1 - WINDOW // 2)).all(1)
    sound = (found & returned & (mismatch < MISMATCH))[:, 0] > 0
    return there + 0.5, sound & inside & (np.linalg.norm(back - start, axis=1) < ROUND_TRIP)


def _new_corners(
    picture: UInt8[np.ndarray, "h w"], known: Float[np.ndarray, "K 2"], gap: int
) -> Float[np.ndarray, "L 2"]:
    taken = np.zeros_like(picture)
    taken[known[:, 1].astype(int), known[:, 0].astype(int)] = 1
    free = 1 - cv2.dilate(taken, np.ones((2 * gap - 1, 2 * gap - 1), np.uint8))
    found = cv2.goodFeaturesToTrack(picture, 0, 0.005, gap, mask=free, blockSize=5)
    return np.zeros((0, 2), np.float32) if found is None else found[:, 0] + 0.5
