"""Signals that the cameras of a rig share, wherever they stand: when sounds begin, and when motion quickens."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path

import av
import cv2
import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d

from dataparsers.checks import reading
from dataparsers.video_file import open_media
from splat4d.recording import View

SOUND_RATE, SAMPLES = 200, 40
"""The cue has so many values a second, each the loudness of so many samples."""
SOUND_SECONDS = 120
MOTION_FRAMES = 600
MOTION_SIDE = 160
NOISE = 4
"""In grey levels."""


def sound_cue(video: Path) -> Float[np.ndarray, "T"]:
    """From the time of the first picture. Empty if there is no sound."""
    with reading(video, "a video with sound", av.FFmpegError), open_media(video) as file:
        if not (file.streams.audio and file.streams.audio[0].codec_context):
            return np.zeros(0)
        pictures, resampler = file.streams.video[0], av.AudioResampler("flt", "mono", SOUND_RATE * SAMPLES)
        start = float((pictures.start_time or 0) * (pictures.time_base or 0))
        decoded = takewhile(lambda frame: (frame.time or 0) < start + SOUND_SECONDS, file.decode(audio=0))
        pieces = [piece for frame in decoded for piece in resampler.resample(frame)]
    if not pieces:
        return np.zeros(0)
    samples = np.nan_to_num(np.concatenate([piece.to_ndarray()[0] for piece in pieces]))
    loudness = samples[: len(samples) // SAMPLES * SAMPLES].reshape(-1, SAMPLES).std(1).astype(float)
    level = np.log(loudness + 0.1 * loudness.mean() + 1e-6)
    late = round(max((pieces[0].time or 0) - start, -SOUND_SECONDS) * SOUND_RATE)
    return np.pad(_band(level, 1, 8), (max(late, 0), 0))[max(-late, 0) :]


def motion_cue(views: Sequence[View]) -> Float[np.ndarray, "T"]:
    """Of one camera's views."""
    small = views[0].camera.within(MOTION_SIDE)
    pictures = (
        cv2.resize(view.read_image(), (small.width, small.height), interpolation=cv2.INTER_AREA)
        for view in views[:MOTION_FRAMES]
    )
    change = np.array([np.maximum(cv2.absdiff(*pair), NOISE).mean() - NOISE for pair in pairwise(pictures)])
    return _band(np.sqrt(change), 0.7, 4)


def _band(signal: Float[np.ndarray, "T"], finest: float, coarsest: float) -> Float[np.ndarray, "T"]:
    return gaussian_filter1d(signal, finest) - gaussian_filter1d(signal, coarsest)
