"""Depth Anything 3: `exports/npz/results.npz`."""

from functools import partial
from pathlib import Path

import numpy as np

from dataparsers.arrays import npz_keys, read_npz, require_images
from dataparsers.checks import cameras, require_shape, rigid_poses
from splat4d.camera import LENS, Camera
from splat4d.recording import USUAL_FPS, Recording, View

FILE = "exports/npz/results.npz"
REMEDY = "Run Depth Anything 3 with --export-format npz; mini_npz holds no pictures."


def recognises(path: Path) -> bool:
    return (path / FILE).is_file() or (path.suffix.lower() == ".npz" and "depth" in npz_keys(path))


def read(path: Path) -> Recording:
    file = path / FILE if path.is_dir() else path
    images, depths = read_npz(file, ("image", "depth"), REMEDY)
    require_images(file, "image", images, "T", "H", "W", 3)
    frames, height, width, _ = images.shape
    reads = [partial(images.__getitem__, frame) for frame in range(frames)]
    if "extrinsics" not in npz_keys(file):  # a single-image model's depth has another scale in every frame
        views = [View(frame, Camera.unknown(width, height), read) for frame, read in enumerate(reads)]
        return Recording(str(path), tuple(views), USUAL_FPS, posed=False)
    extrinsics, intrinsics = read_npz(file, ("extrinsics", "intrinsics"), REMEDY)
    require_shape(file, "depth", depths, frames, height, width)
    require_shape(file, "extrinsics", extrinsics, frames, 4 if extrinsics.shape[1:2] == (4,) else 3, 4)
    require_shape(file, "intrinsics", intrinsics, frames, 3, 3)
    poses = rigid_poses(file, np.concatenate([extrinsics[:, :3], np.tile([0, 0, 0, 1], (frames, 1, 1))], 1))
    views = [
        View(frame, camera, reads[frame], partial(depths.__getitem__, frame))
        for frame, camera in enumerate(cameras(file, poses, intrinsics[:, LENS[0], LENS[1]], width, height))
    ]
    return Recording(str(path), tuple(views), USUAL_FPS)
