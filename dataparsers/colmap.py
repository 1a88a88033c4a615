"""One camera's frames in `images/`, and a COLMAP model of them."""

from functools import partial
from pathlib import Path

from dataparsers.colmap_model import model_in, read_model
from dataparsers.listing import natural
from dataparsers.pictures import common_size, frames_in, read_picture
from splat4d.recording import USUAL_FPS, Recording


def recognises(path: Path) -> bool:
    return model_in(path) is not None


def read(path: Path) -> Recording:
    """Frames that COLMAP could not place are left out, and keep their places in time."""
    present = frames_in(path)
    folder = present[0].parent if present else path / "images"
    posed = {folder / name: calibration for name, calibration in read_model(model_in(path) or path).items()}
    size = common_size(list(posed), upright=False)  # COLMAP takes the pixels as they are stored
    views = (
        posed[file].fitted(file, file.stem, *size).view(frame, partial(read_picture, file, False), name=file.stem)
        for frame, file in enumerate(sorted({*present, *posed}, key=lambda file: natural(str(file))))
        if file in posed
    )
    return Recording(str(path), tuple(views), USUAL_FPS)
