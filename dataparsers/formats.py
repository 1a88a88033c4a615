"""Recognises a recording's format from its path."""

from pathlib import Path
from types import ModuleType

from dataparsers import clip, frames, megasam, panoptic, record3d, toml_rig
from splat4d.demo.film import film_rig, film_video
from splat4d.errors import InputError
from splat4d.recording import Recording

VIDEO_READERS, RIG_READERS = (record3d, megasam, clip, frames), (panoptic, toml_rig)


def read_video(path: Path | None) -> Recording:
    """With no path, the demo scene."""
    if path is None:
        return film_video()
    if reader := _reader(path, VIDEO_READERS):
        return reader.read(path)
    if _reader(path, RIG_READERS):
        raise InputError(f"{path}: this is a rig's recording. Train it with ns-train motionsplicer.")
    raise InputError(
        f"{path}: this is not a format that video-data reads. "
        "Give a Record3D folder or .r3d, or MegaSaM's .npz or reconstructions folder."
    )


def read_rig(path: Path | None) -> Recording:
    """With no path, the demo scene."""
    if path is None:
        return film_rig()
    if reader := _reader(path, RIG_READERS):
        return reader.read(path)
    if _reader(path, VIDEO_READERS):
        raise InputError(f"{path}: this is one camera's recording, not a rig's. Train it with ns-train minute4d.")
    raise InputError(
        f"{path}: this is not a format that rig-data reads. "
        "Give a folder with train_meta.json and ims/, or one with a video for each camera and a TOML calibration."
    )


def _reader(path: Path, readers: tuple[ModuleType, ...]) -> ModuleType | None:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path after --data.")
    return next((reader for reader in readers if reader.recognises(path)), None)
