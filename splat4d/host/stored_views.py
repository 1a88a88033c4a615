"""A finished run's views. The cameras are the checkpoint's, and the recording is opened only if a picture is read."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from jaxtyping import UInt8

from splat4d.errors import InputError
from splat4d.host.dataparser import RecordingDataParser
from splat4d.recording import Recording, View
from splat4d.scene.roster import Entry, Roster
from splat4d.scene.scene import Scene
from splat4d.splits import Splits

GREY = np.full((1, 1, 3), 128, np.uint8)


class StoredViews:
    pictures: Literal["needed", "wanted", "unused"] = "needed"
    """nerfstudio reads pictures even where it only uses their cameras. Grey stands in for those that are not needed."""

    def __init__(self, scene: Scene, parser: RecordingDataParser, zoom: float) -> None:
        self._parser = parser
        source = str(parser.config.data or "the demo scene")
        train, held_out = (
            Recording(source, tuple(self._view(entry, zoom) for entry in entries), scene.fps)
            for entries in (scene.roster or self._roster_of_format_1(scene)).entries()
        )
        self.splits = Splits(train, held_out, scene.model_from_source, scene.scale)

    def recorded(self, name: str, frame: float) -> View:
        """As the reader gives it, so its camera is not the run's."""
        if (name, frame) not in self._recorded:
            raise InputError(
                f"{self._parser.config.data}: it has no frame {frame}{name and f' of camera {name}'}, which the run "
                "has. Put back the recording that it was trained on."
            )
        return self._recorded[name, frame]

    @cached_property
    def _recorded(self) -> dict[tuple[str, float], View]:
        if self._parser.is_recording_gone():
            raise InputError(
                f"{self._parser.config.data}: the run's recording is gone, and this command needs it. "
                "Put it back, or correct the datamanager's `data` in the run's config.yml."
            )
        recording = self._parser.read()
        return {(view.camera_name, view.time): view for view in (*recording.views, *recording.test_views)}

    def _view(self, entry: Entry, zoom: float) -> View:
        name, frame, camera = entry
        size = (max(int(side * zoom + 1e-6), 1) for side in (camera.width, camera.height))
        view = View(round(frame), camera.resized(*size), partial(self._picture, name, frame), camera_name=name)
        return replace(view, lag=frame - view.frame, read_scored=partial(self._scored, name, frame))

    def _scored(self, name: str, frame: float) -> np.ndarray | None:
        return self.recorded(name, frame).scored() if self.pictures == "needed" else None

    def _picture(self, name: str, frame: float) -> UInt8[np.ndarray, "h w 3"]:
        try:
            return GREY if self.pictures == "unused" else self.recorded(name, frame).read_image()
        except InputError:
            if self.pictures == "needed":
                raise
            self.pictures = "unused"
            return GREY

    def _roster_of_format_1(self, scene: Scene) -> Roster:
        """It stored no cameras, but its recordings all came with poses."""
        views = tuple(self.recorded("", frame) for frame in scene.frames)
        recording = Recording("", views, scene.fps)
        placed = recording.downscaled(self._parser.config.downscale_factor).moved(scene.model_from_source, scene.scale)
        return scene.implied_roster({str(view.frame): view.camera for view in placed.views})
