"""NumPy's files. None is ever unpickled."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from dataparsers.checks import reading, require_shape
from dataparsers.limits import require_frames, require_unpackable
from splat4d.errors import InputError

HEADER_FAULTS = SyntaxError, TokenError


def read_npy(file: Path, *shape: int | str) -> np.ndarray:
    """Mapped, so it costs nothing until it is used."""
    with reading(file, "a NumPy array", *HEADER_FAULTS):
        array = np.lib.format.open_memmap(file, "r")
    if shape:
        require_shape(file, file.stem, array, *shape)
    return array


def npz_keys(file: Path) -> list[str]:
    with reading(file, "an npz archive"), np.lib.npyio.NpzFile(file) as archive:  # type: ignore[arg-type]
        return archive.files


def read_npz(file: Path, keys: tuple[str, ...], remedy: str) -> list[np.ndarray]:
    with reading(file, "an npz archive", *HEADER_FAULTS), np.lib.npyio.NpzFile(file) as archive:  # type: ignore[arg-type]
        require_unpackable(file, archive.zip)  # type: ignore[arg-type]
        if missing := [key for key in keys if key not in archive.files]:
            raise InputError(f"{file}: the key `{missing[0]}` is missing. {remedy}")
        return [np.asarray(archive[key]) for key in keys]


def require_images(file: Path, name: str, images: np.ndarray, *shape: int | str) -> None:
    require_shape(file, name, images, *shape)
    require_frames(file, len(images))
    if images.dtype != np.uint8:
        raise InputError(f"{file}: `{name}` holds {images.dtype}, but must hold uint8, 0 to 255. Export it again.")
