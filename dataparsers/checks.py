"""What every reader checks, so that bad input gets one line before training starts."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from dataparsers.limits import require_frames, require_size, require_unpackable
from splat4d.camera import Camera, pinholes
from splat4d.errors import InputError, first_sentence

ENDLESS = 1e15
"""A number this large counts as infinite, since sums of its square would be."""


@contextmanager
def reading(file: object, what: str, *failures: type[Exception]) -> Iterator[None]:
    """Turns a library's failure to read `file` as `what` into a message."""
    failures += OSError, ValueError, TypeError, EOFError, OverflowError, MemoryError, RuntimeError
    failures += zipfile.BadZipFile, zlib.error
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{file}: this file is missing. Copy or export the recording again.") from error
    except failures as error:
        cause = first_sentence(error)
        raise InputError(f"{file}: cannot be read as {what} ({cause}). Copy or export it again.") from error


def require_shape(file: object, name: str, array: np.ndarray, *shape: int | str) -> None:
    """A letter in `shape` stands for any length but 0."""
    fits = array.ndim == len(shape) and all(
        have > 0 if isinstance(want, str) else have == want for have, want in zip(array.shape, shape, strict=True)
    )
    if not fits:
        wanted = ", ".join(map(str, shape))
        raise InputError(f"{file}: `{name}` has shape {array.shape}, but must have shape ({wanted}). Export it again.")
    if array.dtype.kind not in "fiu":
        raise InputError(f"{file}: `{name}` holds {array.dtype}, but must hold numbers. Export it again.")


def read_json(file: Path | zipfile.Path) -> dict[str, Any]:
    with reading(file, "JSON"):
        return dict(json.loads(file.read_bytes()))


def archive_root(file: Path) -> zipfile.Path:
    with reading(file, "a zip archive"):
        archive = zipfile.ZipFile(file)
    require_unpackable(file, archive)
    return zipfile.Path(archive)


def numbers(file: object, table: dict[str, Any], key: str, *shape: int | str) -> np.ndarray:
    """A lone number must be positive."""
    if key not in table:
        raise InputError(f"{file}: the key `{key}` is missing. Export the recording again.")
    with reading(file, f"numbers under `{key}`"):
        value = np.array(table[key], np.float64)
    require_shape(file, key, value, *shape)
    if not shape and not 1 / ENDLESS < value < ENDLESS:
        raise InputError(f"{file}: `{key}` is {table[key]}, but must be a positive number. Export it again.")
    return value


def _require_each(file: object, good: np.ndarray, fault: str) -> None:
    if not good.all():
        which = f"frame {np.argmin(good)}" if len(good) > 1 else "it"
        raise InputError(f"{file}: {which} has {fault}. Export the recording again.")


def rigid_poses(file: object, matrices: Float[np.ndarray, "T 4 4"]) -> Float[np.ndarray, "T 4 4"]:
    matrices = matrices.astype(np.float64)
    _require_each(file, (np.abs(matrices) < ENDLESS).all((1, 2)), "a pose that is not finite")
    rotations = matrices[:, :3, :3]
    orthogonal = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max((1, 2)) < 1e-2
    affine = np.abs(matrices[:, 3] - [0, 0, 0, 1]).max(1) < 1e-4
    _require_each(
        file, orthogonal & affine & (np.linalg.det(rotations) > 0), "a pose that is not a rotation and a shift"
    )
    return matrices


def quaternion_poses(
    file: object, xyzw: Float[np.ndarray, "T 4"], translations: Float[np.ndarray, "T 3"]
) -> Float[np.ndarray, "T 4 4"]:
    _require_each(file, np.abs(np.linalg.norm(xyzw, axis=1) - 1) < 1e-2, "a quaternion whose length is not 1")
    matrices = np.tile(np.eye(4), (len(xyzw), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(xyzw.astype(np.float64)).as_matrix(), translations
    return rigid_poses(file, matrices)


def cameras(
    file: object,
    camera_from_world: Float[np.ndarray, "T 4 4"],
    lenses: Float[np.ndarray, "#T 4"],
    width: float,
    height: float,
) -> list[Camera]:
    """A lens is fx, fy, cx, cy."""
    require_size(file, width, height)
    require_frames(file, len(camera_from_world))
    sound = ((lenses > 1 / ENDLESS) & (lenses < ENDLESS)).all(1)
    _require_each(file, sound, "a focal length or principal point that is not a positive number")
    return pinholes(camera_from_world, lenses, int(width), int(height))


def require_one_camera(file: object, times: Sequence[float]) -> None:
    if len(set(times)) < len(times):
        raise InputError(
            f"{file}: several training frames have the same time, as a rig's would. "
            "Give each frame its own time, or give ns-train motionsplicer a video or a folder for each camera."
        )
