"""CMU Panoptic as prepared for Dynamic 3D Gaussians: `train_meta.json`, `test_meta.json` and `ims/`."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import UInt8
from PIL import Image

from dataparsers.checks import LENS, cameras, fitted_to_pictures, numbers, read_json, reading, rigid_poses
from splat4d.errors import InputError
from splat4d.recording import Recording, View

FPS = 29.97


def recognises(path: Path) -> bool:
    return (path / "train_meta.json").is_file()


def read(path: Path) -> Recording:
    test_file = path / "test_meta.json"
    train, test = _views(path / "train_meta.json"), _views(test_file) if test_file.exists() else []
    test_cameras = tuple(dict.fromkeys(view.camera_name for view in test))
    if twice := sorted({view.camera_name for view in train}.intersection(test_cameras)):
        raise InputError(f"{test_file}: camera {twice[0]} is in train_meta.json too. Keep it in one of them.")
    return Recording(str(path), (*train, *test), FPS, torch.tensor([0.0, -1, 0]), test_cameras=test_cameras)


def _views(file: Path) -> list[View]:
    metadata = read_json(file)
    field = partial(numbers, file, metadata)
    poses = field("w2c", "T", "C", 4, 4)
    lenses, ids = field("k", *poses.shape[:2], 3, 3)[..., LENS[0], LENS[1]], field("cam_id", *poses.shape[:2])
    with reading(file, "a file name for each frame and camera under `fn`"):
        names = np.array(metadata.get("fn"), str).reshape(ids.shape)
    views = []
    for number in dict.fromkeys(ids.ravel().tolist()):
        name, rows = f"{number:g}", np.nonzero(ids == number)
        where = f"{file}, camera {name}"
        if not np.allclose(poses[rows], poses[rows][0], atol=1e-4, equal_nan=True):
            raise InputError(f"{where}: its pose changes over time, but a rig stands still. Leave it out of the file.")
        (camera,) = cameras(
            where, rigid_poses(where, poses[rows][:1]), lenses[rows][:1], int(field("w")), int(field("h"))
        )
        pictures = [file.parent / "ims" / picture for picture in names[rows]]
        for picture in pictures:
            with reading(picture, "a picture"):
                picture.stat()
        camera = fitted_to_pictures(pictures[0], name, camera, *_image(pictures[0]).shape[1::-1])
        for frame, picture in zip(rows[0].tolist(), pictures, strict=True):
            views.append(View(frame, camera, partial(_image, picture, (camera.width, camera.height)), camera_name=name))
    return views


def _image(file: Path, size: tuple[int, int] | None = None) -> UInt8[np.ndarray, "H W 3"]:
    with reading(file, "a picture"), Image.open(file) as image:
        if size not in (None, image.size):
            raise InputError(f"{file}: it is not the size of its camera's first picture. Export the recording again.")
        return np.asarray(image.convert("RGB"))
