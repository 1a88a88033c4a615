"""MegaSaM: `<scene>_sgd_cvd_hr.npz`, `<scene>_droid.npz`, or the folder `reconstructions/<scene>`."""

from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float

from dataparsers.arrays import read_npy, read_npz, require_images
from dataparsers.checks import cameras, quaternion_poses, require_shape, rigid_poses
from dataparsers.listing import the_only
from splat4d.camera import LENS
from splat4d.recording import USUAL_FPS, Recording, View

FOLDER_FILES = "images.npy", "disps.npy", "poses.npy", "intrinsics.npy"
NPZ_KEYS = "images", "depths", "intrinsic", "cam_c2w"
NO_DEPTH = 1.001e-3
"""Where there is no depth, MegaSaM writes about 1e-6, or 1e-3 after clipping."""


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or bool(_scene_folders(path))


def read(path: Path) -> Recording:
    if path.is_file():
        return _read_npz(path)
    return _read_folder(the_only(path, _scene_folders(path), "scenes"))


def _scene_folders(path: Path) -> list[Path]:
    for pattern in "{}", "*/{}", "reconstructions/*/{}":
        if folders := {file.parent for name in FOLDER_FILES for file in path.glob(pattern.format(name))}:
            return sorted(folders)
    return []


def _read_npz(path: Path) -> Recording:
    remedy = "Give MegaSaM's *_sgd_cvd_hr.npz or *_droid.npz, or Depth Anything 3's results.npz."
    images, depths, intrinsic, world_from_camera = read_npz(path, NPZ_KEYS, remedy)
    require_images(path, "images", images, "T", "H", "W", 3)
    frames, height, width, _ = images.shape
    require_shape(path, "depths", depths, frames, height, width)
    require_shape(path, "intrinsic", intrinsic, 3, 3)
    require_shape(path, "cam_c2w", world_from_camera, frames, 4, 4)
    poses = np.linalg.inv(rigid_poses(path, world_from_camera))
    views = (
        View(frame, camera, partial(images.__getitem__, frame), partial(_known, depths[frame]))
        for frame, camera in enumerate(cameras(path, poses, intrinsic[LENS][None], width, height))
    )
    return Recording(str(path), tuple(views), USUAL_FPS)


def _read_folder(folder: Path) -> Recording:
    images = read_npy(folder / "images.npy")
    require_images(folder / "images.npy", "images", images, "T", 3, "H", "W")
    frames, _, height, width = images.shape
    disparities = read_npy(folder / "disps.npy", frames, height, width)
    poses, lenses = read_npy(folder / "poses.npy", frames, 7), read_npy(folder / "intrinsics.npy", frames, 4)
    stillness = (
        read_npy(folder / "motion_prob.npy", frames, "h", "w") if (folder / "motion_prob.npy").exists() else None
    )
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
    return Recording(str(folder), tuple(views), USUAL_FPS)


def _known(depth: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "H W"]:
    return np.where(depth > NO_DEPTH, depth, 0)


def _depth_from_disparity(disparity: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "H W"]:
    with np.errstate(divide="ignore"):
        return _known(1 / disparity)
