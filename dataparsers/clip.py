"""A bare video file."""

from functools import partial
from pathlib import Path

from dataparsers.video_file import SUFFIXES, VideoFile
from splat4d.camera import Camera
from splat4d.recording import Recording, View


def recognises(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def read(path: Path) -> Recording:
    video = VideoFile(path)
    camera = Camera.unknown(*video.read(0).shape[1::-1])
    views = (View(frame, camera, partial(video.read, frame)) for frame in range(len(video)))
    return Recording(str(path), tuple(views), video.fps, posed=False)
