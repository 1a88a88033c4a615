"""Results of slow stages, kept in the user's cache folder under a hash of what went in."""

import hashlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

LIMIT = 4 * 10**9
"""Bytes, past which the results that were used longest ago go."""


@cache
def _code() -> int:
    """Results of other code are not taken for this one's."""
    files = [file for folder in ("priors", "prepare") for file in (Path(__file__).parents[1] / folder).glob("*.py")]
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))


def cached(
    kind: str, settings: object, inputs: Sequence[np.ndarray], compute: Callable[[], list[np.ndarray]]
) -> list[np.ndarray]:
    """`settings` counts by its `repr`. A cache that cannot be read or written only costs time."""
    digest = hashlib.sha256(repr((_code(), settings, [array.shape for array in inputs])).encode())
    for array in inputs:
        digest.update(array.tobytes())
    file = user_cache_path("splat4d") / kind / f"{digest.hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error), np.load(file) as stored:
        with suppress(OSError):
            file.touch()
        return list(stored.values())
    results = compute()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            np.savez_compressed(draft, *results)
        os.replace(draft.name, file)
        _trim(file.parents[1])
    return results


def _trim(folder: Path) -> None:
    """The newest stays, whatever its size."""
    files, size = {file: file.stat() for file in folder.glob("*/*.npz")}, 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime_ns):
        if size and size + files[file].st_size > LIMIT:
            file.unlink(missing_ok=True)
        size += files[file].st_size
