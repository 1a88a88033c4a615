"""A video or a folder of frames for each camera, and a COLMAP model of one picture from each."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from dataparsers.colmap_model import model_in, read_model
from dataparsers.takes import paired, required_takes, rig_recording, takes_in
from splat4d.placement import mean_up
from splat4d.recording import Recording


def recognises(path: Path) -> bool:
    return bool(model_in(path) and takes_in(path))


def read(path: Path) -> Recording:
    folder = model_in(path) or path
    pictures = {PurePosixPath(name): calibration for name, calibration in read_model(folder).items()}
    in_folders = len({picture.parent for picture in pictures}) > 1
    cameras: dict[str, PurePosixPath] = {}
    for picture in pictures:
        cameras.setdefault(str(picture.parent) if in_folders else picture.stem, picture)
    takes = paired(folder, list(cameras), required_takes(path))
    recording = rig_recording(path, takes, lambda name, _: pictures[cameras[name]], upright=False)
    return replace(recording, up=mean_up(recording))
