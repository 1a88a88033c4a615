"""Recognises a recording's format from its path."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from dataparsers import (
    bare_rig,
    clip,
    colmap,
    colmap_rig,
    davis,
    depth_anything,
    dycheck,
    easymocap,
    frames,
    megasam,
    neural_3d_video,
    nvidia,
    panoptic,
    panoptic_raw,
    record3d,
    toml_rig,
    transforms,
    vipe,
)
from dataparsers.alignment import Cue, aligned
from dataparsers.checks import reading
from dataparsers.masks import with_masks
from splat4d.demo.film import film_rig, film_video
from splat4d.errors import InputError
from splat4d.recording import Recording

READERS = (
    *(record3d, vipe, depth_anything, megasam, dycheck, panoptic, panoptic_raw, easymocap, toml_rig),
    *(neural_3d_video, nvidia, transforms, colmap_rig, colmap, davis, bare_rig, frames, clip),
)
"""The first that recognises a path reads it, so those that ask the least of it come last."""
RIG_READERS = panoptic, panoptic_raw, easymocap, toml_rig, neural_3d_video, colmap_rig, bare_rig


def read_video(path: Path | None, masks: Path | None = None) -> Recording:
    """With no path, the demo scene."""
    recording = _read_video(path) if path else film_video()
    return with_masks(recording, masks) if masks else recording


def _read_video(path: Path) -> Recording:
    reader = _reader(path, "video-data", "a video, a folder of frames")
    if reader in RIG_READERS:
        raise InputError(
            f"{path}: this is a rig's recording. Train it with ns-train motionsplicer, or give one of its videos."
        )
    return reader.read(path)


def read_rig(path: Path | None, frame_offsets: Sequence[str] = (), align: Cue = "auto") -> Recording:
    """With no path, the demo scene."""
    if path is None:
        return aligned(film_rig(), frame_offsets, align)
    reader = _reader(path, "rig-data", "a folder with a video for each camera")
    if reader not in RIG_READERS:
        raise InputError(f"{path}: this is one camera's recording, not a rig's. Train it with ns-train minute4d.")
    recording = reader.read(path)
    if not recording.posed:
        from dataparsers.self_calibration import calibrated  # COLMAP is slow to import

        recording = calibrated(recording)
    return aligned(recording, frame_offsets, align)


def _reader(path: Path, parser: str, plainest: str) -> ModuleType:
    with reading(path, "a recording"):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path after --data.")
        for reader in READERS:
            if reader.recognises(path):
                return reader
    raise InputError(
        f"{path}: this is not a format that {parser} reads. Give {plainest}, or one of those in docs/formats.md."
    )
