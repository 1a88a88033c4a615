"""One video for each camera, and a TOML calibration as Pose2Sim writes it."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tomli
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from dataparsers.checks import LENS, cameras, fitted_to_pictures, numbers, reading, rigid_poses
from dataparsers.video_file import SUFFIXES, VideoFile
from splat4d.camera import Camera
from splat4d.errors import InputError
from splat4d.recording import Recording, View

PINHOLE_COEFFICIENTS = 4, 5, 8, 12, 14


def recognises(path: Path) -> bool:
    return bool(_files(path, "videos", SUFFIXES) and _files(path, "calibration", (".toml",)))


def read(path: Path) -> Recording:
    file, tables = _calibration(path)
    views, videos = [], _paired(file, list(tables), _files(path, "videos", SUFFIXES))
    for name, video in videos.items():
        where, table = f"{file}, camera {name}", tables[name]
        camera = fitted_to_pictures(video.path, name, _camera(where, table), *video.read(0).shape[1::-1])
        maps = _undistortion(where, camera, numbers(where, table, "distortions", "K"), table.get("fisheye") is True)
        reads = (partial(_image, video, frame, maps) for frame in range(len(video)))
        views += [View(frame, camera, read, camera_name=video.path.stem) for frame, read in enumerate(reads)]
    slowest, *_, fastest = sorted([*videos.values()] * 2, key=lambda video: video.fps)
    if fastest.fps > 1.01 * slowest.fps:
        raise InputError(
            f"{slowest.path}: it has {slowest.fps:g} frames a second, but {fastest.path.name} has {fastest.fps:g}. "
            "Convert the videos to one rate."
        )
    return Recording(str(path), tuple(views), fastest.fps)


def _files(path: Path, folder: str, suffixes: tuple[str, ...]) -> list[Path]:
    """Those in the subfolder, or else those beside it."""
    for place in path / folder, path:
        if found := [f for f in place.glob("[!.]*") if f.suffix.lower() in suffixes]:
            return sorted(found, key=lambda file: _natural(file.stem))
    return []


def _natural(name: str) -> list[Any]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name.lower()))]


def _calibration(path: Path) -> tuple[Path, dict[str, dict[str, Any]]]:
    found = {}
    for file in _files(path, "calibration", (".toml",)):
        with reading(file, "TOML"):
            tables = tomli.loads(file.read_text("utf-8-sig"))
        named = [(str(t.get("name") or key), t) for key, t in tables.items() if isinstance(t, dict) and "matrix" in t]
        if len(dict(named)) < len(named):
            raise InputError(f"{file}: two cameras have the same `name`. Name each after its video.")
        if named:
            found[file] = dict(named)
    if not found:
        raise InputError(f"{path}: no TOML file there has a camera table with a `matrix`. Add the calibration.")
    if len(found) > 1:
        raise InputError(f"{path}: there are several calibrations ({', '.join(f.name for f in found)}). Keep one.")
    return found.popitem()


def _paired(file: Path, names: list[str], videos: list[Path]) -> dict[str, VideoFile]:
    """By name, where one holds the other. Where no names agree, in order, as Pose2Sim does."""

    def holds(whole: str, piece: str) -> bool:
        return re.search(rf"(?<!\d){re.escape(piece)}(?!\d)", whole, re.IGNORECASE) is not None

    matches = {
        video: [video.stem]
        if video.stem in names
        else [n for n in names if holds(n, video.stem) or holds(video.stem, n)]
        for video in videos
    }
    if not any(matches.values()) and len(names) == len(videos):
        matches = {video: [name] for video, name in zip(videos, names, strict=True)}
    paired = {}
    for video, found in matches.items():
        if len(found) != 1 or found[0] in paired:
            raise InputError(
                f"{video}: it has no camera of its own in {file.name} ({', '.join(names)}). "
                "Name it after its camera, or move it away."
            )
        paired[found[0]] = VideoFile(video)
    return paired


def _camera(where: str, table: dict[str, Any]) -> Camera:
    field, pose = partial(numbers, where, table), np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(field("rotation", 3)).as_matrix(), field("translation", 3)
    lens = field("matrix", 3, 3)[LENS] + [0, 0, 0.5, 0.5]  # OpenCV centres its pixels on whole numbers
    return cameras(where, rigid_poses(where, pose[None]), lens[None], *map(int, field("size", 2)))[0]


def _undistortion(where: str, camera: Camera, coefficients: Float[np.ndarray, "K"], fisheye: bool) -> list[np.ndarray]:
    allowed = (4,) if fisheye else PINHOLE_COEFFICIENTS
    if len(coefficients) not in allowed or not np.isfinite(coefficients).all():
        raise InputError(f"{where}: `distortions` must hold {' or '.join(map(str, allowed))} numbers. Export it again.")
    matrix = camera.intrinsics.numpy() - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    build = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    return build(matrix, coefficients, np.eye(3), matrix, (camera.width, camera.height), cv2.CV_16SC2)


def _image(video: VideoFile, frame: int, maps: list[np.ndarray]) -> UInt8[np.ndarray, "H W 3"]:
    return cv2.remap(video.read(frame), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
