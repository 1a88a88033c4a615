"""A bare folder of frames."""

from functools import partial
from pathlib import Path

from dataparsers.listing import require_unbroken
from dataparsers.pictures import common_size, frames_in, read_picture
from splat4d.camera import Camera
from splat4d.recording import USUAL_FPS, Recording, View


def recognises(path: Path) -> bool:
    return len(frames_in(path)) > 1


def read(path: Path) -> Recording:
    files = frames_in(path)
    require_unbroken(files)
    camera = Camera.unknown(*common_size(files))
    views = (View(frame, camera, partial(read_picture, file), name=file.stem) for frame, file in enumerate(files))
    return Recording(str(path), tuple(views), USUAL_FPS, posed=False)
