"""Difference images: where a still camera's picture changes."""

from functools import reduce

import cv2
import numpy as np
from jaxtyping import Bool, Float

from motionsplicer_ns.footage import RigFootage
from splat4d.camera import Camera

SIDE = 320
"""Pictures are compared at this size, which averages their noise away."""
THRESHOLD = 0.035
SHADOW = 0.25
"""A smooth change in brightness of up to this share is light, not motion."""
LOOK_AHEAD = 0.07, 0.13, 0.25, 0.4, 0.6, 0.8, 1.1, 1.5
"""Seconds after the first frame at which it is compared."""


def difference(before: Float[np.ndarray, "h w 3"], after: Float[np.ndarray, "h w 3"]) -> Float[np.ndarray, "h w"]:
    shades = (cv2.GaussianBlur(cv2.transform(each, np.ones((1, 3))), (0, 0), 3) + 0.03 for each in (after, before))
    relit = before * cv2.merge([np.divide(*shades).clip(1 - SHADOW, 1 / (1 - SHADOW))] * 3)
    return np.minimum(*(reduce(np.maximum, cv2.split(cv2.absdiff(each, after))) for each in (before, relit)))


def changed(before: Float[np.ndarray, "h w 3"], after: Float[np.ndarray, "h w 3"]) -> Bool[np.ndarray, "h w"]:
    marks = (difference(before, after) > THRESHOLD).astype(np.uint8)
    return cv2.morphologyEx(marks, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))) > 0


def later_frames(footage: RigFootage) -> list[int]:
    """Those that the first is compared with. A short recording is covered in proportion."""
    last = min(LOOK_AHEAD[-1] * footage.fps, footage.frames - 1)
    return sorted({round(seconds / LOOK_AHEAD[-1] * last) for seconds in LOOK_AHEAD} - {0})


def silhouettes(footage: RigFootage, cameras: list[Camera]) -> list[Bool[np.ndarray, "h w"]]:
    """Of what moves, in the first frame: the pixels that differ in half of the later ones."""
    first, frames = footage.shrunk(0, cameras), later_frames(footage)
    counts = [np.zeros(picture.shape[:2], np.uint8) for picture in first]
    for frame in frames:
        for count, before, after in zip(counts, first, footage.shrunk(frame, cameras), strict=True):
            count += changed(before, after)
    return [count >= max(len(frames) / 2, 1) for count in counts]
