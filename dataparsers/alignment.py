"""Brings into step the cameras of a rig that did not start together."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.signal import argrelmax, correlation_lags, fftconvolve
from scipy.spatial.distance import cdist

from dataparsers.cues import SOUND_RATE, Changes, Signal, motion_cues, sound_cue
from splat4d.errors import InputError
from splat4d.progress import map_in_threads
from splat4d.recording import Recording

Cue = Literal["auto", "sound", "motion", "off"]
MIN_OVERLAP = 12
"""In samples, and never less than half of the shorter signal."""
MATCH, RIVAL = 0.3, 0.6
"""The least correlation that counts as a match, and the share of it that the next peak may have."""
NEIGHBOURS = 8
DOUBTFUL = 0.2
"""The share of the pairs whose lags may contradict the rest."""


def aligned(recording: Recording, frame_offsets: Sequence[str], cue: Cue) -> Recording:
    """An offset is `NAME=N`: that camera's frame N shows what frame 0 does in those that have no offset."""
    if frame_offsets:
        offsets = _parsed(recording, frame_offsets)
    elif cue == "off" or (cue == "auto" and recording.in_step):
        return recording
    else:
        offsets = _found(recording, cue)
    first = min(offsets.values())
    for name, views in recording.rig.items():
        if offsets[name] - first > views[-1].frame:
            raise InputError(f"{recording.source}: --frame-offsets skips all of camera {name}. Give smaller offsets.")
    shifted = (replace(view, frame=view.frame - offsets[view.camera_name] + first) for view in recording.views)
    return replace(recording, views=tuple(view for view in shifted if view.frame >= 0), in_step=True)


def _parsed(recording: Recording, words: Sequence[str]) -> dict[str, int]:
    offsets = dict.fromkeys(recording.rig, 0)
    for word in words:
        if not (match := re.fullmatch(r"(.+)=([+-]?\d{1,9})", word)) or match[1] not in offsets:
            raise InputError(
                f"{recording.source}: --frame-offsets takes NAME=FRAMES, not {word}. "
                f"Its cameras are {', '.join(offsets)}."
            )
        offsets[match[1]] = int(match[2])
    return offsets


def _found(recording: Recording, cue: Cue) -> dict[str, int]:
    names, kinds = list(recording.rig), ["sound", "motion"] if cue == "auto" else [cue]
    for kind in kinds:
        if (frames := _frames_apart(recording, kind)) is not None:
            offsets = dict(zip(names, frames, strict=True))
            told = " ".join(f"{name}={offset}" for name, offset in offsets.items() if offset)
            outcome = f"are aligned as by --frame-offsets {told}" if told else "started together"
            print(f"Going by their {kind}, the cameras {outcome}.", file=sys.stderr)
            return offsets
    trouble = f"{recording.source}: the cameras' {' or '.join(kinds)} does not show clearly when each started"
    if cue != "auto":
        raise InputError(f"{trouble}. Give --frame-offsets.")
    print(f"{trouble}, so they are taken to start together. If they do not, give --frame-offsets.", file=sys.stderr)
    return dict.fromkeys(names, 0)


def _frames_apart(recording: Recording, kind: str) -> list[int] | None:
    """How much later each camera shows what the first to show it does. None unless that is clear for all."""
    cameras = list(recording.rig.values())
    eyes = np.stack([views[0].camera.position.numpy() for views in cameras])
    nearest = cdist(eyes, eyes).argsort(1)[:, : NEIGHBOURS + 1].tolist()
    pairs = sorted({(min(i, j), max(i, j)) for i, row in enumerate(nearest) for j in row if i != j})
    if kind == "motion":
        changes, unit = list(map_in_threads(Changes.of, cameras, "Aligning cameras")), 1.0
        cues = (motion_cues(changes[i], changes[j]) for i, j in pairs)
    elif recording.videos:
        sounds, unit = [sound_cue(video) for video in recording.videos.values()], recording.fps / SOUND_RATE
        cues = ([sounds[i], sounds[j]] for i, j in pairs)
    else:
        return None
    lags = {pair: lag * unit for pair, both in zip(pairs, cues, strict=True) if (lag := _lag(*both)) is not None}
    return _agreed(lags, len(cameras))


def _agreed(lags: dict[tuple[int, int], float], cameras: int) -> list[int] | None:
    """The starts that explain the lags of pairs, dropping the worst lag until they do."""
    for _ in range(int(DOUBTFUL * len(lags)) + 1):
        rows = np.array([np.eye(cameras)[j] - np.eye(cameras)[i] for i, j in lags]).reshape(-1, cameras)
        starts, _, rank, _ = np.linalg.lstsq(rows, [*lags.values()], rcond=None)
        if rank < cameras - 1:
            return None
        misses = np.abs(rows @ starts - [*lags.values()])
        if misses.max() <= 1:
            frames = np.round(starts - np.quantile(starts, 0.5, method="lower")).astype(int)
            return (frames - frames.min()).tolist()
        del lags[[*lags][misses.argmax()]]
    return None


def _lag(first: Signal, second: Signal) -> int | None:
    """How many samples later the second shows what the first does, if one answer stands out."""

    def correlation(a: Signal, b: Signal) -> Float[np.ndarray, "lags"]:
        return fftconvolve(b, a[::-1], axes=0).sum(1)[enough]

    if min(len(first), len(second)) < MIN_OVERLAP or not (first.any() and second.any()):
        return None
    lags = correlation_lags(len(second), len(first))
    overlap = np.minimum(len(first), len(second) - lags) - np.maximum(0, -lags)
    enough = overlap >= max(MIN_OVERLAP, overlap.max() / 2)
    energy = correlation(first**2, np.ones_like(second)) * correlation(np.ones_like(first), second**2)
    scores = correlation(first, second) / np.sqrt(energy.clip(min=0.05 * energy.max() + 1e-12))  # quiet is no match
    *_, rival, best = 0, *np.sort(scores[argrelmax(np.pad(scores, 1, constant_values=-1))[0] - 1].tolist() or [0])
    return int(lags[enough][scores.argmax()]) if best >= MATCH and rival <= RIVAL * best else None
