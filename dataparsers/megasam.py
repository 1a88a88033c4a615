"""MegaSaM: `<scene>_sgd_cvd_hr.npz`, `<scene>_droid.npz`, or the folder `reconstructions/<scene>`."""

from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float

from dataparsers.checks import LENS, cameras, quaternion_poses, reading, require_shape, rigid_poses
from splat4d.errors import InputError
from splat4d.recording import Recording, View

FPS = 30.0  # MegaSaM does not store it
FOLDER_FILES = "images.npy", "disps.npy", "poses.npy", "intrinsics.npy"
NPZ_KEYS = "images", "depths", "intrinsic", "cam_c2w"
NO_DEPTH = 1.001e-3
"""Where there is no depth, MegaSaM writes about 1e-6, or 1e-3 after clipping."""


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or bool(_scene_folders(path))


def read(path: Path) -> Recording:
    if path.is_file():
        return _read_npz(path)
    folders = _scene_folders(path)
    if len(folders) > 1:
        raise InputError(f"{path}: it holds {len(folders)} scenes. Give one of them, such as --data {folders[0]}.")
    return _read_folder(folders[0])


def _scene_folders(path: Path) -> list[Path]:
    for pattern in "{}", "*/{}", "reconstructions/*/{}":
        if folders := {file.parent for name in FOLDER_FILES for file in path.glob(pattern.format(name))}:
            return sorted(folders)
    return []


def _read_npz(path: Path) -> Recording:
    with reading(path, "an npz archive"), np.lib.npyio.NpzFile(path) as archive:  # type: ignore[arg-type]
        if missing := [key for key in NPZ_KEYS if key not in archive]:
            raise InputError(
                f"{path}: the key `{missing[0]}` is missing. Give MegaSaM's *_sgd_cvd_hr.npz or *_droid.npz."
            )
        images, depths, intrinsic, world_from_camera = (archive[key] for key in NPZ_KEYS)
    _require_images(path, images, "T", "H", "W", 3)
    frames, height, width, _ = images.shape
    require_shape(path, "depths", depths, frames, height, width)
    require_shape(path, "intrinsic", intrinsic, 3, 3)
    require_shape(path, "cam_c2w", world_from_camera, frames, 4, 4)
    poses = np.linalg.inv(rigid_poses(path, world_from_camera))
    views = (
        View(frame, camera, partial(images.__getitem__, frame), partial(_known, depths[frame]))
        for frame, camera in enumerate(cameras(path, poses, intrinsic[LENS][None], width, height))
    )
    return Recording(str(path), tuple(views), FPS)


def _read_folder(folder: Path) -> Recording:
    images = _array(folder / "images.npy")
    _require_images(folder / "images.npy", images, "T", 3, "H", "W")
    frames, _, height, width = images.shape
    disparities = _array(folder / "disps.npy", frames, height, width)
    poses, lenses = _array(folder / "poses.npy", frames, 7), _array(folder / "intrinsics.npy", frames, 4)
    stillness = _array(folder / "motion_prob.npy", frames, "h", "w") if (folder / "motion_prob.npy").exists() else None
    matrices = quaternion_poses(folder / "poses.npy", poses[:, 3:], poses[:, :3])
    views = (
        View(
            frame,
            camera,
            partial(np.ascontiguousarray, images[frame, ::-1].transpose(1, 2, 0)),
            partial(_depth_from_disparity, disparities[frame]),
            None if stillness is None else partial(np.subtract, 1, stillness[frame]),
        )
        for frame, camera in enumerate(cameras(folder / "intrinsics.npy", matrices, lenses, width, height))
    )
    return Recording(str(folder), tuple(views), FPS)


def _array(file: Path, *shape: int | str) -> np.ndarray:
    with reading(file, "a NumPy array"):
        array = np.lib.format.open_memmap(file, "r")
    if shape:
        require_shape(file, file.stem, array, *shape)
    return array


def _require_images(file: Path, images: np.ndarray, *shape: int | str) -> None:
    require_shape(file, "images", images, *shape)
    if images.dtype != np.uint8:
        raise InputError(f"{file}: `images` holds {images.dtype}, but must hold uint8, 0 to 255. Export it again.")


def _known(depth: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "H W"]:
    return np.where(depth > NO_DEPTH, depth, 0)


def _depth_from_disparity(disparity: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "H W"]:
    with np.errstate(divide="ignore"):
        return _known(1 / disparity)
