"""Results of slow models, kept in the user's cache folder under a hash of what went in."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from platformdirs import user_cache_path


def cached(
    kind: str, settings: object, inputs: Sequence[np.ndarray], compute: Callable[[], list[np.ndarray]]
) -> list[np.ndarray]:
    """`settings` counts by its `repr`. A cache that cannot be read or written only costs time."""
    digest = hashlib.sha256(repr((settings, [array.shape for array in inputs])).encode())
    for array in inputs:
        digest.update(array.tobytes())
    file = user_cache_path("splat4d") / kind / f"{digest.hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
        return list(stored.values())
    results = compute()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            np.savez_compressed(draft, *results)
        os.replace(draft.name, file)
    return results
