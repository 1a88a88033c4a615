"""The cameras of a COLMAP model, binary or text.

pycolmap's reader trusts the counts in a file, so a damaged one makes it take all the memory there is.
"""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dataparsers.calibration import Calibration
from dataparsers.checks import quaternion_poses, reading
from dataparsers.listing import natural
from splat4d.errors import InputError

PLACES = "sparse/0", "sparse", "sparse_", "colmap/sparse/0", "."
MODELS = {
    0: ("SIMPLE_PINHOLE", 1, 0),
    1: ("PINHOLE", 2, 0),
    2: ("SIMPLE_RADIAL", 1, 1),
    3: ("RADIAL", 1, 2),
    4: ("OPENCV", 2, 4),
    5: ("OPENCV_FISHEYE", 2, 4),
    6: ("FULL_OPENCV", 2, 8),
    8: ("SIMPLE_RADIAL_FISHEYE", 1, 1),
    9: ("RADIAL_FISHEYE", 1, 2),
}
"""The name, the number of focal lengths, and that of distortion coefficients, which are the first of OpenCV's."""
KEYPOINT_BYTES = 24
Model = tuple[str, int, int]
CameraRow = tuple[int, tuple[Model, Sequence[float], Sequence[float]]]
"""Its id; and its model, size and parameters."""
ImageRow = tuple[str, Sequence[float], int]
"""Its name, its quaternion (wxyz) and translation, and its camera's id."""


def model_in(path: Path) -> Path | None:
    names = "cameras.bin", "cameras.txt", "points3D.bin", "points3D.txt"
    files = (path / place / name for place in PLACES for name in names)
    return next((file.parent for file in files if file.is_file()), None)


def read_model(folder: Path) -> dict[str, Calibration]:
    """By the names of the pictures that have a pose, in natural order."""
    binary = any((folder / name).is_file() for name in ("cameras.bin", "images.bin"))
    cameras_file, images_file = (folder / f"{name}.{'bin' if binary else 'txt'}" for name in ("cameras", "images"))
    with reading(cameras_file, "a COLMAP model", struct.error), cameras_file.open("rb") as stream:
        cameras = dict(_binary_cameras(stream) if binary else _text_cameras(stream))
    with reading(images_file, "a COLMAP model", struct.error), images_file.open("rb") as stream:
        images = sorted(_binary_images(stream) if binary else _text_images(stream), key=lambda row: natural(row[0]))
    if not images:
        raise InputError(f"{images_file}: no picture has a pose in this model. Run COLMAP's mapper again.")
    found = {}
    for name, pose, camera in images:
        if camera not in cameras:
            raise InputError(f"{cameras_file}: it lacks camera {camera}, which took {name}. Export the model again.")
        found[name.replace("\\", "/")] = _calibration(f"{folder}, picture {name}", np.array([pose]), *cameras[camera])
    return found


def _calibration(
    where: str, pose: np.ndarray, model: Model, size: Sequence[float], parameters: Sequence[float]
) -> Calibration:
    name, focals, coefficients = model
    if len(parameters) != focals + 2 + coefficients:
        raise InputError(f"{where}: {name} takes {focals + 2 + coefficients} parameters. Export the model again.")
    lens, fisheye = (parameters[0], *parameters[focals - 1 : focals + 2]), "FISHEYE" in name
    distortion = np.pad(parameters[focals + 2 :], (0, (4 if fisheye else 8) - coefficients))
    matrix = quaternion_poses(where, pose[:, [1, 2, 3, 0]], pose[:, 4:])[0]
    return Calibration.checked(where, matrix, lens, size, distortion, fisheye)


def _model(stream: BinaryIO, kind: int | str) -> Model:
    for number, model in MODELS.items():
        if kind in (number, model[0]):
            return model
    raise InputError(f"{stream.name}: the camera model {kind} is not supported. Run colmap image_undistorter first.")


def _unpack(stream: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))


def _binary_cameras(stream: BinaryIO) -> Iterator[CameraRow]:
    for _ in range(*_unpack(stream, "Q")):
        number, kind, *size = _unpack(stream, "IiQQ")
        model = _model(stream, kind)
        yield number, (model, size, _unpack(stream, f"{sum(model[1:]) + 2}d"))


def _binary_images(stream: BinaryIO) -> Iterator[ImageRow]:
    for _ in range(*_unpack(stream, "Q")):
        _, *pose, camera = _unpack(stream, "I7dI")
        name = b"".join(iter(lambda: _unpack(stream, "c")[0], b"\0")).decode()
        stream.seek(KEYPOINT_BYTES * _unpack(stream, "Q")[0], 1)
        yield name, pose, camera


def _lines(stream: BinaryIO) -> Iterator[str]:
    lines = (line.strip() for line in stream.read().decode("utf-8-sig").splitlines())
    return (line for line in lines if not line.startswith("#"))


def _text_cameras(stream: BinaryIO) -> Iterator[CameraRow]:
    for line in filter(None, _lines(stream)):
        number, model, width, height, *parameters = line.split()
        yield int(number), (_model(stream, model), (float(width), float(height)), [*map(float, parameters)])


def _text_images(stream: BinaryIO) -> Iterator[ImageRow]:
    lines = _lines(stream)
    for line in filter(None, lines):
        _, w, x, y, z, right, down, ahead, camera, name = line.split(maxsplit=9)
        if len(next(lines, "").split()) % 3:
            raise ValueError(f"the line after that of {name} must list its keypoints, or be empty")
        yield name, [*map(float, (w, x, y, z, right, down, ahead))], int(camera)
