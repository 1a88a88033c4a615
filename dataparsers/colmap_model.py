"""The cameras of a COLMAP model, binary or text."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dataparsers.calibration import Calibration
from dataparsers.checks import reading
from dataparsers.listing import natural
from splat4d.errors import InputError

if TYPE_CHECKING:
    import pycolmap

PLACES = "sparse/0", "sparse", "sparse_", "colmap/sparse/0", "."
COEFFICIENTS = {
    **dict.fromkeys(("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"), 8),
    **dict.fromkeys(("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE"), 4),
}
"""These models are OpenCV's with so many coefficients, of which the last are zero."""


def model_in(path: Path) -> Path | None:
    files = (path / place / name for place in PLACES for name in ("cameras.bin", "cameras.txt"))
    return next((file.parent for file in files if file.is_file()), None)


def read_model(folder: Path) -> dict[str, Calibration]:
    import pycolmap

    with reading(folder, "a COLMAP model", LookupError):
        found = calibrations(folder, pycolmap.Reconstruction(folder))
    if not found:
        raise InputError(f"{folder}: no picture has a pose in this model. Run COLMAP's mapper again.")
    return found


def calibrations(source: object, model: "pycolmap.Reconstruction") -> dict[str, Calibration]:
    """By the names of the pictures that have a pose, in natural order."""
    images = sorted((image for image in model.images.values() if image.has_pose), key=lambda i: natural(i.name))
    return {image.name.replace("\\", "/"): _calibration(f"{source}, picture {image.name}", image) for image in images}


def _calibration(where: str, image: "pycolmap.Image") -> Calibration:
    camera = image.camera
    assert camera, "a model gives each of its pictures a camera"
    if (kind := camera.model.name) not in COEFFICIENTS:
        raise InputError(f"{where}: the camera model {kind} is not supported. Run colmap image_undistorter first.")
    extra = camera.params[camera.extra_params_idxs()]
    lens = camera.focal_length_x, camera.focal_length_y, camera.principal_point_x, camera.principal_point_y
    pose = np.vstack([image.cam_from_world().matrix(), [0, 0, 0, 1]])
    distortion = np.pad(extra, (0, COEFFICIENTS[kind] - len(extra)))
    return Calibration.checked(where, pose, lens, (camera.width, camera.height), distortion, "FISHEYE" in kind)
