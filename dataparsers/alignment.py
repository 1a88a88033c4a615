"""Brings into step the cameras of a rig that did not start together."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.signal import correlate, correlation_lags

from dataparsers.cues import SOUND_RATE, motion_cue, sound_cue
from splat4d.errors import InputError
from splat4d.progress import map_in_threads
from splat4d.recording import Recording

Cue = Literal["auto", "sound", "motion", "off"]
Signal = Float[np.ndarray, "T"]
MIN_OVERLAP = 12
"""In samples, and never less than half of the shorter signal."""
CLEAR = {"sound": (0.2, 0.6), "motion": (0.6, 0.85)}
"""The least correlation that counts as a match, and the share of it that a rival peak may have."""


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
    names, kinds = list(recording.rig), list(CLEAR) if cue == "auto" else [cue]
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
    if kind == "sound":
        signals, rate = [sound_cue(video) for video in recording.videos.values()], float(SOUND_RATE)
    else:
        signals, rate = list(map_in_threads(motion_cue, [*recording.rig.values()], "Aligning cameras")), recording.fps
    lags = _lags(signals, *CLEAR[kind])
    return None if lags is None else np.round((lags - lags.min()) / rate * recording.fps).astype(int).tolist()


def _lags(signals: list[Signal], least: float, rival: float) -> np.ndarray | None:
    """How many samples later each signal shows what the first does. None unless all are clear."""
    if not signals or min(map(len, signals)) < MIN_OVERLAP or not all(signal.std() > 0 for signal in signals):
        return None
    matches = [[_match(signal, other) for signal in signals] for other in signals]
    lags, peaks, rivals = np.moveaxis(np.array(matches), -1, 0)
    clear = (peaks >= least) & (rivals <= rival * peaks)
    return _agreed(lags, clear)


def _agreed(lags: Float[np.ndarray, "C C"], clear: np.ndarray) -> np.ndarray | None:
    """From those between pairs. Each camera joins by the median of its clear matches with those before it."""
    found = np.full(len(lags), np.nan)
    found[clear.sum(1).argmax()] = 0
    while np.isnan(found).any():
        votes = clear & ~np.isnan(found)[:, None] & np.isnan(found)
        if not votes.any():
            return None
        camera = votes.sum(0).argmax()
        found[camera] = np.median((found + lags[:, camera])[votes[:, camera]])
    return found


def _match(signal: Signal, other: Signal) -> tuple[int, float, float]:
    """The best lag, its correlation, and that of the next peak."""
    ones, other_ones = np.ones(len(signal)), np.ones(len(other))
    overlap = correlate(ones, other_ones).round()
    enough = overlap >= max(MIN_OVERLAP, overlap.max() / 2)
    energy = correlate(signal**2, other_ones) * correlate(ones, other**2)
    floor = 0.05 * (signal @ signal) * (other @ other)  # so that two quiet stretches do not match by chance
    scores = (correlate(signal, other) / np.sqrt(np.maximum(energy, floor)))[enough]
    padded = np.pad(scores, 1, constant_values=-1)
    peaks = np.sort(scores[(scores >= padded[:-2]) & (scores >= padded[2:])])
    lag = correlation_lags(len(signal), len(other))[enough][scores.argmax()]
    return lag, peaks[-1], peaks[-2] if len(peaks) > 1 else 0
