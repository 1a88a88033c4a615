"""Recognises a video's format from its path."""

from pathlib import Path

from dataparsers import megasam, record3d
from splat4d.demo.film import film_video
from splat4d.errors import InputError
from splat4d.recording import Recording

READERS = record3d, megasam


def read_video(path: Path | None) -> Recording:
    """With no path, the demo scene."""
    if path is None:
        return film_video()
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path after --data.")
    for reader in READERS:
        if reader.recognises(path):
            return reader.read(path)
    raise InputError(
        f"{path}: this is not a format that video-data reads. "
        "Give a Record3D folder or .r3d, or MegaSaM's .npz or reconstructions folder."
    )
