"""Only the frames that show something new are fitted, so the work goes by how much moves. The rest are interpolated."""

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.recording import Recording, View
from splat4d.scene.skin import Motion

CAMERAS, SIDE = 4, 320
CHANGE, CHANGED_SHARE = 0.12, 5e-4
"""A picture is new when this share of it has changed so much. A sharp edge does that by moving half a pixel."""
LONGEST_GAP = 30
"""Frames. It bounds the harm from motion that those cameras miss."""


def well_spread(cameras: list[Camera], count: int) -> list[int]:
    """From the first on, always the one furthest from those chosen."""
    eyes, chosen = torch.stack([camera.position.cpu() for camera in cameras]), [0]
    while len(chosen) < min(count, len(cameras)):
        distances = torch.cdist(eyes, eyes[chosen]).amin(1)
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return sorted(chosen)


def choose_keys(recording: Recording) -> list[int]:
    """The first frame, the last, and enough others that each frame looks like the key before it."""
    rig = list(recording.rig.values())
    watched = [rig[index] for index in well_spread([views[0].camera for views in rig], CAMERAS)]
    keys, last = [0], len(rig[0]) - 1
    key = before = [_blurred(views[0]) for views in watched]
    for frame in range(1, last + 1):
        now = [_blurred(views[frame]) for views in watched]
        if keys[-1] < frame - 1 and _differ(key, now):
            key = before
            keys.append(frame - 1)
        if frame in (last, keys[-1] + LONGEST_GAP) or _differ(key, now):
            key = now
            keys.append(frame)
        before = now
    return keys


def _blurred(view: View) -> np.ndarray:
    small = view.camera.within(SIDE)
    picture = cv2.resize(view.read_image(), (small.width, small.height), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(picture, (0, 0), 1)


def _differ(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    marks = (cv2.absdiff(*pair) > 255 * CHANGE for pair in zip(before, after, strict=True))
    return any(np.count_nonzero(marked) > CHANGED_SHARE * marked.size for marked in marks)


def every_frame(motion: Motion, keys: list[int]) -> Motion:
    """From a row for each of the first keys. Frames past the last row hold it."""
    rows = np.interp(np.arange(keys[-1] + 1), keys[: len(motion.shifts)], np.arange(len(motion.shifts)))
    places = torch.from_numpy(rows).to(motion.shifts)
    before, after, shares = places.long(), places.ceil().long(), places.frac()[:, None, None]
    return Motion(motion.centres, *(r[before].lerp_(r[after], shares) for r in (motion.rotations, motion.shifts)))


def sampled(motion: Motion, count: int) -> Motion:
    """So many rows, evenly from the first to the last."""
    rows = torch.linspace(0, len(motion.shifts) - 1, count).round().long()
    return Motion(motion.centres, motion.rotations[rows], motion.shifts[rows])


def in_frames(stays: Float[Tensor, "M 2"], keys: list[int]) -> Float[Tensor, "M 2"]:
    """From stays that count keys."""
    return stays.new_tensor(keys)[stays.clamp(0, len(keys) - 1).long()].where(stays.isfinite(), stays)
