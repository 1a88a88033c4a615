"""A bare video file, or a folder with only one."""

from functools import partial
from pathlib import Path

from dataparsers.video_file import SUFFIXES, VideoFile, videos_in
from splat4d.camera import Camera
from splat4d.recording import Recording, View


def recognises(path: Path) -> bool:
    return len(videos_in(path)) == 1 if path.is_dir() else path.suffix.lower() in SUFFIXES


def read(path: Path) -> Recording:
    video = VideoFile(videos_in(path)[0] if path.is_dir() else path, alone=True)
    camera = Camera.unknown(*video.read(0).shape[1::-1])
    views = (View(frame, camera, partial(video.read, place)) for place, frame in enumerate(video.frames.tolist()))
    return Recording(str(path), tuple(views), video.fps, posed=False)
