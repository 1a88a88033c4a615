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
        return list(stored.values())
    results = compute()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            np.savez_compressed(draft, *results)
        os.replace(draft.name, file)
    return results
