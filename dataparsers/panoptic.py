"""CMU Panoptic as prepared for Dynamic 3D Gaussians: `train_meta.json`, `test_meta.json` and `ims/`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from dataparsers.calibration import PADDING, Calibration
from dataparsers.checks import numbers, read_json, reading
from dataparsers.limits import require_cameras, require_frames
from dataparsers.pictures import common_size, read_picture
from splat4d.camera import LENS
from splat4d.errors import InputError
from splat4d.recording import Recording, View

FPS, UP = 29.97, (0.0, -1.0, 0.0)


def recognises(path: Path) -> bool:
    return (path / "train_meta.json").is_file()


def read(path: Path) -> Recording:
    test_file = path / "test_meta.json"
    train, test = _views(path / "train_meta.json"), _views(test_file) if test_file.exists() else []
    test_cameras = tuple(dict.fromkeys(view.camera_name for view in test))
    if twice := sorted({view.camera_name for view in train}.intersection(test_cameras)):
        raise InputError(f"{test_file}: camera {twice[0]} is in train_meta.json too. Keep it in one of them.")
    return Recording(str(path), (*train, *test), FPS, torch.tensor(UP), test_cameras=test_cameras)


def _views(file: Path) -> list[View]:
    metadata = read_json(file)
    field = partial(numbers, file, metadata)
    poses = field("w2c", "T", "C", 4, 4)
    require_frames(file, poses.shape[0])
    require_cameras(file, poses.shape[1])
    lenses, ids = field("k", *poses.shape[:2], 3, 3)[..., LENS[0], LENS[1]], field("cam_id", *poses.shape[:2])
    with reading(file, "a file name for each frame and camera under `fn`"):
        names = np.array(metadata.get("fn"), str).reshape(ids.shape)
    views = []
    for number in dict.fromkeys(ids.ravel().tolist()):
        name, rows = f"{number:g}", np.nonzero(ids == number)
        where = f"{file}, camera {name}"
        if not np.allclose(poses[rows], poses[rows][0], atol=1e-4, equal_nan=True):
            raise InputError(f"{where}: its pose changes over time, but a rig stands still. Leave it out of the file.")
        pictures = [file.parent / "ims" / picture for picture in names[rows]]
        calibration = Calibration.checked(where, poses[rows][0], lenses[rows][0], [float(field(key)) for key in "wh"])
        calibration = replace(calibration, padding=PADDING).fitted(pictures[0], name, *common_size(pictures))
        for frame, picture in zip(rows[0].tolist(), pictures, strict=True):
            views.append(calibration.view(frame, partial(read_picture, picture), camera_name=name))
    return views
