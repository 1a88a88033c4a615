"""ViPE's results: a clip's files in `rgb/`, `pose/` and `intrinsics/`, and if it has them in `depth/` and `mask/`."""

import io
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import OpenEXR
from jaxtyping import Float, UInt8

from dataparsers.arrays import read_npz
from dataparsers.checks import archive_root, cameras, reading, require_shape, rigid_poses
from dataparsers.limits import require_size
from dataparsers.listing import files_in, number_in, the_only
from dataparsers.pictures import read_picture
from dataparsers.video_file import VideoFile
from splat4d.errors import InputError
from splat4d.recording import Recording, View, no_depth


def recognises(path: Path) -> bool:
    return bool(_pose_files(path))


def read(path: Path) -> Recording:
    file = the_only(path, _pose_files(path), "clips")
    root, name = file.parent.parent, file.stem
    kinds = set(_legend(root / f"intrinsics/{name}_camera.txt").values()) - {"PINHOLE"}
    if kinds:
        raise InputError(f"{file}: its camera is of the type {min(kinds)}. Run ViPE with a pinhole camera.")
    poses, lenses = _by_frame(file, 4, 4), _by_frame(root / f"intrinsics/{name}.npz", 4)
    video, frames = VideoFile(root / f"rgb/{name}.mp4", alone=True), sorted(poses.keys() & lenses.keys())
    if not (frames and frames[0] >= 0 and frames[-1] < len(video)):
        raise InputError(f"{file}: its frames are not among the {len(video)} of {video.path.name}. Run ViPE again.")
    matrices = np.linalg.inv(rigid_poses(file, np.stack([poses[frame] for frame in frames])))
    found = cameras(file, matrices, np.stack([lenses[frame] for frame in frames]), *video.read(0).shape[1::-1])
    sky = [number for number, phrase in _legend(root / f"mask/{name}.txt").items() if phrase == "sky"]
    depths = _readers(root / f"depth/{name}.zip", _depth)
    masks = _readers(root / f"mask/{name}.zip", partial(_labels, sky))
    views = (
        View(frame, camera, partial(video.read, frame), depths.get(frame, no_depth), read_labels=masks.get(frame))
        for frame, camera in zip(frames, found, strict=True)
    )
    return Recording(str(path), tuple(views), video.fps)


def _pose_files(path: Path) -> list[Path]:
    """Of the results folder, or of one clip's video or poses in it."""
    root = path if path.is_dir() else path.absolute().parent.parent
    files = files_in(root / "pose", ".npz") if (root / "intrinsics").is_dir() else []
    return [file for file in files if path.is_dir() or (file.stem == path.stem and path.parent.name in ("rgb", "pose"))]


def _by_frame(file: Path, *shape: int) -> dict[int, np.ndarray]:
    values, frames = read_npz(file, ("data", "inds"), "Run ViPE again.")
    require_shape(file, "inds", frames, "T")
    require_shape(file, "data", values, len(frames), *shape)
    return dict(zip(frames.astype(int).tolist(), values, strict=True))


def _legend(file: Path) -> dict[int, str]:
    with reading(file, "lines such as `1: person`"):
        text = file.read_text("utf-8-sig") if file.exists() else ""
        return {int(number): phrase for number, phrase in re.findall(r"^\s*(\d+)\s*:\s*(.*?)\s*$", text, re.MULTILINE)}


def _readers(file: Path, read: Callable[[zipfile.Path], np.ndarray]) -> dict[int | None, Callable[[], np.ndarray]]:
    """By frame."""
    members = archive_root(file).iterdir() if file.exists() else ()
    return {number_in(member.name): partial(read, member) for member in members}


def _depth(file: zipfile.Path) -> Float[np.ndarray, "h w"]:
    """ViPE is known to write a broken map now and then, which counts as one large hole."""
    with reading(file, "a depth map"):
        data = file.read_bytes()
    try:
        first, last = OpenEXR.File(io.BytesIO(data), header_only=True).header()["dataWindow"]
        require_size(file, *(last.astype(float) - first + 1))
        return OpenEXR.File(io.BytesIO(data)).channels()["Z"].pixels
    except RuntimeError, ValueError, LookupError:
        return no_depth()


def _labels(sky: list[int], file: zipfile.Path) -> UInt8[np.ndarray, "h w"]:
    labels = read_picture(file)[..., 0]
    return labels * ~np.isin(labels, sky)
