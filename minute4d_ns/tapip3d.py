"""The round trip through TAPIP3D: its input, with our queries on the objects, and its result."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from dataparsers.arrays import read_npz
from dataparsers.checks import require_shape
from minute4d_ns.tracking import Matches
from splat4d.errors import InputError
from splat4d.files import replacing
from splat4d.fit.footage import Footage

QUERIES, QUERY_EVERY = 4000, 10
"""About how many in all, and the frames between those that have some."""
REMEDY = "Give TAPIP3D's .result.npz for the tapip3d.npz that --pipeline.model.write-tapip3d True wrote."


def write_input(file: Path, footage: Footage, labels: UInt8[np.ndarray, "T H W"]) -> None:
    """In the model's frame, of the training frames alone."""
    keys, queries = range(0, len(footage), QUERY_EVERY), []
    stride = max(math.ceil(math.sqrt(np.count_nonzero(labels[::QUERY_EVERY]) / QUERIES)), 1)
    for key in keys:
        camera, depth = footage.cameras[key], footage.depths[key].float()
        chosen = (torch.from_numpy(labels[key] > 0) & (depth > 0))[::stride, ::stride]
        points = camera.unproject(camera.pixel_centres(), depth)[::stride, ::stride][chosen]
        queries.append(torch.nn.functional.pad(points, (1, 0), value=key))
    intrinsics = torch.stack([camera.intrinsics for camera in footage.cameras])
    intrinsics[:, :2, 2] -= 0.5  # its pixel centres are whole numbers
    with replacing(file) as stream:
        np.savez(
            stream,
            video=footage.images.permute(0, 2, 3, 1).contiguous().numpy(),
            depths=footage.depths.float().numpy(),
            intrinsics=intrinsics.numpy(),
            extrinsics=_poses(footage).numpy(),
            query_point=torch.cat(queries).numpy(),
        )


def _poses(footage: Footage) -> Float[Tensor, "T 4 4"]:
    return torch.stack([camera.camera_from_world for camera in footage.cameras])


def read_result(file: Path, footage: Footage, labels: UInt8[np.ndarray, "T H W"]) -> Callable[[int], Matches]:
    """A track belongs to the object that its query lies on."""
    if not file.is_file():
        raise InputError(f"{file}: there is no such file. {REMEDY}")
    coords, queries, extrinsics = read_npz(file, ("coords", "query_points", "extrinsics"), REMEDY)
    require_shape(file, "coords", coords, "T", "N", 3)
    require_shape(file, "query_points", queries, coords.shape[1], 4)
    require_shape(file, "extrinsics", extrinsics, len(coords), 4, 4)
    if len(coords) != len(footage) or not np.allclose(extrinsics, _poses(footage).numpy(), atol=1e-3):
        raise InputError(f"{file}: it was tracked on other frames or cameras. Use that run's data options. {REMEDY}")
    tracks, starts = torch.from_numpy(coords.astype(np.float32)), torch.from_numpy(queries.astype(np.float32))
    parts = torch.zeros(len(starts), dtype=torch.int32)
    for index, camera in enumerate(footage.cameras):
        own = starts[:, 0] == index
        pixels, inside, _ = camera.pixel_indices(starts[own, 1:])
        parts[own] = torch.from_numpy(labels[index]).flatten()[pixels].int() * inside
    if not parts.any():
        raise InputError(f"{file}: none of its tracks starts on a moving object. {REMEDY}")

    def matches(index: int) -> Matches:
        kept = (parts > 0) & tracks[index : index + 2].isfinite().all(2).all(0)
        return Matches(tracks[index, kept], tracks[index + 1, kept], parts[kept])

    return matches
