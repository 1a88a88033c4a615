"""A bare video file."""

from functools import partial
from pathlib import Path

from dataparsers.video_file import SUFFIXES, VideoFile
from splat4d.camera import Camera
from splat4d.recording import Recording, View


def recognises(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def read(path: Path) -> Recording:
    video = VideoFile(path, alone=True)
    camera = Camera.unknown(*video.read(0).shape[1::-1])
    views = (View(frame, camera, partial(video.read, place)) for place, frame in enumerate(video.frames.tolist()))
    return Recording(str(path), tuple(views), video.fps, posed=False)
