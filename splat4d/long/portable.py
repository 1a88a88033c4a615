"""Views that can be sent to another machine, which opens their source for itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

from splat4d.recording import Recording, View, no_depth

READERS = "read_image", "read_depth", "read_motion", "read_labels", "read_scored"


class _Source:
    def __init__(self, read: Callable[[], Recording], recording: Recording | None = None) -> None:
        self._read, self._recording, self._lock = read, recording, Lock()

    def __reduce__(self) -> tuple:
        return _Source, (self._read,)

    def fetch(self, row: int, reader: str) -> Any:
        with self._lock:
            self._recording = self._recording or self._read()
        return getattr(self._recording.views[row], reader)()


def portable(recording: Recording, read: Callable[[], Recording]) -> Recording:
    """`read` must give the same recording in any process."""
    source = _Source(read, recording)

    def detached(row: int, view: View) -> View:
        names = (name for name in READERS if getattr(view, name) not in (None, no_depth))
        readers: dict[str, Any] = {name: partial(source.fetch, row, name) for name in names}
        # A tensor that is a row of another would be pickled with all of it.
        pose, intrinsics = view.camera.camera_from_world.clone(), view.camera.intrinsics.clone()
        camera = replace(view.camera, camera_from_world=pose, intrinsics=intrinsics)
        return replace(view, camera=camera, undistort=None, **readers)

    return replace(recording, views=tuple(detached(*each) for each in enumerate(recording.views)))
