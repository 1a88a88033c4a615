"""A camera as a file describes it, with lens distortion, and the pinhole views that come of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from dataparsers.checks import cameras, rigid_poses
from splat4d.camera import LENS, Camera
from splat4d.errors import InputError
from splat4d.recording import View

PADDING = 16
"""Encoders pad a picture's right and bottom to a multiple of this, and a calibration may count that or not."""
PINHOLE_COEFFICIENTS = 4, 5, 8, 12, 14
HALF_PIXEL = np.array([0, 0, 0.5, 0.5])
"""OpenCV centres its pixels on whole numbers."""


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    distortion: tuple[float, ...] = ()
    """In OpenCV's order."""
    fisheye: bool = False
    padding: int = 0
    """By less than this many pixels, the pictures may be larger or smaller at the right and bottom."""

    @staticmethod
    def checked(
        where: object,
        camera_from_world: Float[np.ndarray, "4 4"],
        lens: Sequence[float] | Float[np.ndarray, "4"],
        size: Sequence[float] | Float[np.ndarray, "2"],
        distortion: Sequence[float] | Float[np.ndarray, "K"] = (0, 0, 0, 0),
        fisheye: bool = False,
    ) -> "Calibration":
        """The lens is fx, fy, cx, cy."""
        allowed = (4,) if fisheye else PINHOLE_COEFFICIENTS
        if len(distortion) not in allowed or not np.isfinite(distortion).all():
            counts = " or ".join(map(str, allowed))
            raise InputError(f"{where}: the lens distortion must be {counts} finite numbers. Export it again.")
        (camera,) = cameras(where, rigid_poses(where, camera_from_world[None]), np.array([lens]), *size)
        return Calibration(camera, tuple(map(float, distortion)), fisheye)

    @staticmethod
    def from_opencv(
        where: object,
        rotation: Float[np.ndarray, "3"] | Float[np.ndarray, "3 3"],
        translation: Float[np.ndarray, "3"],
        matrix: Float[np.ndarray, "3 3"],
        *rest: Any,
    ) -> "Calibration":
        """The rotation is a matrix or a Rodrigues vector. The rest is as for `checked`."""
        turn = rotation if rotation.ndim == 2 else Rotation.from_rotvec(rotation).as_matrix()
        found = Calibration.checked(where, pose_matrix(turn, translation), matrix[LENS] + HALF_PIXEL, *rest)
        return replace(found, padding=PADDING)

    def fitted(self, file: object, name: str, width: int, height: int) -> "Calibration":
        """At the size of its pictures, if they are only scaled or padded."""
        camera = self.camera
        if abs(width * camera.height - height * camera.width) <= max(camera.width, camera.height):
            return replace(self, camera=camera.resized(width, height))
        if abs(width - camera.width) < self.padding and abs(height - camera.height) < self.padding:
            return replace(self, camera=replace(camera, width=width, height=height))
        turned = (width > height) != (camera.width > camera.height)
        raise InputError(
            f"{file}: camera {name} is calibrated for {camera.width}x{camera.height}, but its pictures are "
            f"{width}x{height}. {'Turn' if turned else 'Export'} them to match, or calibrate it again."
        )

    def view(self, frame: int, read_image: Callable[[], UInt8[np.ndarray, "h w 3"]], **fields: Any) -> View:
        """Every reader among the fields is undistorted as the picture is."""
        if not (self.fisheye or any(self.distortion)):
            return View(frame, self.camera, read_image, **fields)
        for key, read in {"read_image": read_image, **fields}.items():
            if callable(read):
                fields[key] = partial(self._read, read)
        return View(frame, self.camera, undistort=self.undistort, **fields)

    def undistort(self, picture: np.ndarray) -> np.ndarray:
        """Of any size. Colours are blended; the single channel of a depth map or a mask is not."""
        height, width = picture.shape[:2]
        lens = self.camera.resized(width, height).intrinsics.numpy()[LENS] - HALF_PIXEL
        sources = _sources(tuple(lens), self.distortion, self.fisheye, (width, height))
        blend = cv2.INTER_LINEAR if picture.ndim == 3 else cv2.INTER_NEAREST
        return cv2.remap(picture, *sources, blend, borderMode=cv2.BORDER_REPLICATE)

    def _read(self, read: Callable[[], np.ndarray]) -> np.ndarray:
        return self.undistort(read())


def pose_matrix(rotation: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, "3"]) -> Float[np.ndarray, "4 4"]:
    return np.vstack([np.column_stack([rotation, translation]), [0, 0, 0, 1]])


def inverted(where: object, world_from_camera: Float[np.ndarray, "4 4"]) -> Float[np.ndarray, "4 4"]:
    return np.linalg.inv(rigid_poses(where, world_from_camera[None])[0])


@lru_cache(32)
def _sources(
    lens: tuple[float, ...], distortion: tuple[float, ...], fisheye: bool, size: tuple[int, int]
) -> list[np.ndarray]:
    """Where each pixel of the pinhole picture lies in the distorted one."""
    matrix = np.eye(3)
    matrix[LENS] = lens
    build = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    return build(
        matrix, np.array(distortion), np.eye(3), matrix, size, cv2.CV_32FC1
    )  # fixed point would shift the unblended
