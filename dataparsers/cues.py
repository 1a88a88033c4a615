"""Signals that two cameras of a rig share, wherever they stand: when sounds begin, and when and where things move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from torch.nn.functional import normalize

from dataparsers.checks import reading
from dataparsers.video_file import open_media
from splat4d.camera import Camera
from splat4d.recording import View

SOUND_RATE, SAMPLES = 200, 40
"""The cue has so many values a second, each the loudness of so many samples."""
SOUND_SECONDS = 120
MOTION_FRAMES = 600
MOTION_SIDE = 160
PLANES = 48
NOISE, STARK = 8, 40
"""In grey levels: less change counts as none, and more counts no more."""
Signal = Float[np.ndarray, "T channels"]


def sound_cue(video: Path) -> Signal:
    """From the time of the first picture. Empty if there is no sound."""
    with reading(video, "a video with sound", av.FFmpegError), open_media(video) as file:
        if not (file.streams.audio and file.streams.audio[0].codec_context):
            return np.zeros((0, 1))
        pictures, resampler = file.streams.video[0], av.AudioResampler("flt", "mono", SOUND_RATE * SAMPLES)
        start = float((pictures.start_time or 0) * (pictures.time_base or 0))
        decoded = takewhile(lambda frame: (frame.time or 0) < start + SOUND_SECONDS, file.decode(audio=0))
        pieces = [piece for frame in decoded for piece in resampler.resample(frame)]
    if not pieces:
        return np.zeros((0, 1))
    samples = np.nan_to_num(np.concatenate([piece.to_ndarray()[0] for piece in pieces]))
    loudness = samples[: len(samples) // SAMPLES * SAMPLES].reshape(-1, SAMPLES).std(1).astype(float)
    level = np.log(loudness + 0.1 * loudness.mean() + 1e-6)
    late = round(max((pieces[0].time or 0) - start, -SOUND_SECONDS) * SOUND_RATE)
    return np.pad(_band(level, 1, 8), (max(late, 0), 0))[max(-late, 0) :, None]


@dataclass(frozen=True)
class Changes:
    """How much each pixel of a small copy of one camera's pictures changes from frame to frame."""

    camera: Camera
    amounts: UInt8[np.ndarray, "pixels T"]

    @staticmethod
    def of(views: Sequence[View]) -> "Changes":
        camera = views[0].camera.within(MOTION_SIDE)
        pictures = (replace(view, camera=camera).image() for view in views[:MOTION_FRAMES])
        amounts = [cv2.absdiff(*pair).max(-1).clip(NOISE, STARK).ravel() - NOISE for pair in pairwise(pictures)]
        return Changes(camera, np.array(amounts, np.uint8).reshape(-1, camera.width * camera.height).T.copy())

    @cached_property
    def rays(self) -> Float[np.ndarray, "pixels 3"]:
        pixels = self.camera.pixel_centres().reshape(-1, 2)
        return (self.camera.unproject(pixels, pixels.new_ones(len(pixels))) - self.camera.position).numpy()


def motion_cues(*pair: Changes) -> list[Signal]:
    """A plane through both cameras is a line in each picture, and whatever crosses it changes both lines at once."""
    baseline = (pair[1].camera.position - pair[0].camera.position).numpy()
    ahead = sum(changes.rays.mean(0) for changes in pair)
    across = np.cross(baseline, ahead)
    axes = normalize(torch.from_numpy(np.stack([across, np.cross(across, baseline)]))).numpy()
    angles = [np.arctan2(*(axes @ changes.rays.T)) for changes in pair]
    edges = np.linspace(max(map(np.min, angles)), min(map(np.max, angles)), PLANES + 1)
    cues = []
    for changes, angle in zip(pair, angles, strict=True):
        planes = csr_array((edges[:-1, None] <= angle) & (angle < edges[1:, None]), dtype=np.float32)
        cues.append(_band(np.sqrt(planes @ changes.amounts).T.astype(float), 0.5, 1.5))
    return cues


def _band(signal: Signal, finest: float, coarsest: float) -> Signal:
    return gaussian_filter1d(signal, finest, axis=0) - gaussian_filter1d(signal, coarsest, axis=0)
