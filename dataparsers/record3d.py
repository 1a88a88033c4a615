"""Record3D: an `.r3d` archive, or the folder that it unpacks to."""

from functools import partial
from pathlib import Path

import lzfse
import numpy as np
import torch
from jaxtyping import Float, UInt8

from dataparsers.checks import archive_root, cameras, numbers, quaternion_poses, read_json, reading
from dataparsers.pictures import File, read_picture
from splat4d.camera import LENS, flip_axes
from splat4d.errors import InputError
from splat4d.recording import USUAL_FPS, Recording, View

PORTRAIT_DEPTH_SHAPES = {256 * 192: (256, 192), 640 * 480: (640, 480)}  # LiDAR and FaceID


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".r3d" or (path / "rgbd").is_dir() or (path / "metadata").is_file()


def read(path: Path) -> Recording:
    root = path if path.is_dir() else archive_root(path)
    file = root / "metadata"
    metadata = read_json(file)
    field = partial(numbers, file, metadata)
    poses, width, height = field("poses", "T", 7), int(field("w")), int(field("h"))
    world_from_camera = flip_axes(torch.from_numpy(quaternion_poses(file, poses[:, :4], poses[:, 4:]))).numpy()
    if metadata.get("perFrameIntrinsicCoeffs"):
        lenses = field("perFrameIntrinsicCoeffs", len(poses), 4)
    else:
        lenses = field("K", 9).reshape(3, 3).T[LENS][None]
    depth_shape = (int(field("dh")), int(field("dw"))) if "dw" in metadata else None

    views = []
    for frame, camera in enumerate(cameras(file, np.linalg.inv(world_from_camera), lenses, width, height)):
        read_image = partial(_image, root / f"rgbd/{frame}.jpg", width, height)
        read_depth = partial(_depth, root / f"rgbd/{frame}.depth", depth_shape, width > height)
        views.append(View(frame, camera, read_image, read_depth))
    return Recording(str(path), tuple(views), float(field("fps")) if "fps" in metadata else USUAL_FPS)


def _image(file: File, width: int, height: int) -> UInt8[np.ndarray, "H W 3"]:
    image = read_picture(file, upright=False)
    rows, columns, _ = image.shape
    if abs(columns * height - rows * width) > max(width, height):
        raise InputError(
            f"{file}: it is {columns}x{rows}, but the metadata says {width}x{height}. Export the recording again."
        )
    return image


def _depth(file: File, shape: tuple[int, int] | None, landscape: bool) -> Float[np.ndarray, "h w"]:
    with reading(file, "a depth map"):
        try:
            depth = np.frombuffer(lzfse.decompress(file.read_bytes()), "<f4")
        except lzfse.error as error:
            raise ValueError("it is not LZFSE data") from error
        if shape is None and depth.size not in PORTRAIT_DEPTH_SHAPES:
            raise ValueError(f"it has {depth.size} values, and the metadata has no `dw` and `dh`")
        return depth.reshape(shape or PORTRAIT_DEPTH_SHAPES[depth.size][:: -1 if landscape else 1])
