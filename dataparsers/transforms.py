"""nerfstudio's `transforms.json`, and D-NeRF's `transforms_train.json` with its `transforms_test.json`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from dataparsers.arrays import read_npy
from dataparsers.calibration import Calibration, inverted
from dataparsers.checks import numbers, read_json, reading, require_one_camera, require_shape
from dataparsers.clock import frame_numbers
from dataparsers.limits import require_frames
from dataparsers.listing import natural, number_in
from dataparsers.pictures import SUFFIXES, common_size, opened, read_picture
from splat4d.camera import flip_axes
from splat4d.errors import InputError
from splat4d.recording import USUAL_FPS, Recording, View

FILES = "transforms.json", "transforms_train.json"
DEPTH_UNIT = 1e-3
MODELS = "OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"
DISTORTION_KEYS = "k1", "k2", "k3", "k4", "p1", "p2"


@dataclass(frozen=True)
class Entry:
    """One of a file's `frames`."""

    file: Path
    picture: Path
    table: dict[str, Any]
    time: float = 0


def recognises(path: Path) -> bool:
    return _file(path) is not None


def read(path: Path) -> Recording:
    file = _file(path) or path
    entries = _entries(file)
    require_one_camera(file, times := [entry.time for entry in entries])
    frames = frame_numbers(np.array(times))[0] if len(times) > 1 else np.zeros(1)
    size = common_size([entry.picture for entry in entries], upright=False)

    def view(entry: Entry, camera_name: str = "") -> View:
        moment = float(np.interp(entry.time, times, frames))
        return replace(_view(entry, round(moment), size), lag=moment - round(moment), camera_name=camera_name)

    if file.name == FILES[1] and (test_file := file.with_name("transforms_test.json")).exists():
        others = _entries(test_file)
        common_size([entries[0].picture, *(entry.picture for entry in others)], upright=False)
        tests = tuple(view(entry, "test") for entry in others)
        return Recording(str(path), tuple(map(view, entries)), USUAL_FPS, test_views=tests)
    held_out = _listed(entries, "test") or _listed(entries, "val")
    train = _listed(entries, "train") or [entry for entry in entries if entry not in held_out] or entries
    return Recording(str(path), tuple(map(view, train)), USUAL_FPS, test_views=tuple(map(view, held_out)))


def _file(path: Path) -> Path | None:
    candidates = [path] if path.match("transforms*.json") else [path / name for name in FILES]
    return next(filter(Path.is_file, candidates), None)


def _entries(file: Path) -> list[Entry]:
    """In the order of time. What the file says at its top holds for every frame."""
    top = read_json(file)
    with reading(file, "a list of `frames`, each with a `file_path`", KeyError):
        entries = [Entry(file, _picture(file, frame["file_path"]), frame | top) for frame in top["frames"]]
        if not entries:
            raise ValueError("it is empty")
    require_frames(file, len(entries))
    entries.sort(key=lambda entry: natural(str(entry.picture)))
    if any("time" in entry.table for entry in entries):
        with reading(file, "frames that each have a finite `time`", KeyError):
            times = np.asarray_chkfinite([float(entry.table["time"]) for entry in entries])
    else:  # where COLMAP left a frame out, the numbers in the names skip it
        times = np.array([number_in(entry.picture.stem) or 0 for entry in entries], float)
        times = times if (np.diff(times) > 0).all() else np.arange(len(entries))
        times = times / max(times[-1], 1)
    return [replace(entries[row], time=float(times[row])) for row in np.argsort(times)]


def _beside(file: Path, name: str) -> Path:
    return file.parent / str(name).replace("\\", "/")


def _picture(file: Path, name: str) -> Path:
    """D-NeRF leaves the extension off."""
    return _beside(file, name if Path(name).suffix.lower() in SUFFIXES else f"{name}.png")


def _listed(entries: list[Entry], split: str) -> list[Entry]:
    file = entries[0].file
    with reading(file, f"a list of pictures under `{split}_filenames`"):
        pictures = {_picture(file, name) for name in entries[0].table.get(f"{split}_filenames", ())}
    return [entry for entry in entries if entry.picture in pictures]


def _view(entry: Entry, frame: int, size: tuple[int, int]) -> View:
    picture, fields = entry.picture, dict[str, Any](name=entry.picture.stem)
    if "depth_file_path" in entry.table:
        fields["read_depth"] = partial(_depth, _beside(entry.file, entry.table["depth_file_path"]))
    calibration = _calibration(f"{entry.file}, {picture.name}", entry.table, size).fitted(picture, picture.stem, *size)
    return calibration.view(frame, partial(read_picture, picture, False), **fields)


def _calibration(where: str, table: dict[str, Any], pictures: tuple[int, int]) -> Calibration:
    field = partial(numbers, where, table)
    if (model := str(table.get("camera_model") or "OPENCV").strip().upper()) not in MODELS:
        raise InputError(f"{where}: the camera model {model!r} is not supported. Convert the pictures to pinhole ones.")
    width, height = (float(field("w")), float(field("h"))) if "w" in table else pictures
    if "fl_x" in table or "camera_angle_x" not in table:
        lens = [float(field(key)) for key in ("fl_x", "fl_y", "cx", "cy")]
    else:
        lens = [width / (2 * np.tan(field("camera_angle_x") / 2))] * 2 + [width / 2, height / 2]
    separate = {"distortion_params": [table.get(key, 0) for key in DISTORTION_KEYS]}
    k1, k2, k3, k4, p1, p2 = numbers(where, separate | table, "distortion_params", 6)
    fisheye = model == "OPENCV_FISHEYE"
    pose = inverted(where, flip_axes(torch.from_numpy(field("transform_matrix", 4, 4))).numpy())
    distortion = (k1, k2, k3, k4) if fisheye else (k1, k2, p1, p2, k3)
    return Calibration.checked(where, pose, lens, (width, height), distortion, fisheye)


def _depth(file: Path) -> Float[np.ndarray, "h w"]:
    if file.suffix.lower() == ".npy":
        depth = np.squeeze(read_npy(file))
    else:
        with opened(file) as image:
            depth = np.asarray(image)
    require_shape(file, "depth", depth, "H", "W")
    return depth.astype(np.float32) * DEPTH_UNIT
