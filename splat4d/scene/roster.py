"""Which views a run trained on and which it held out, so that opening it needs no recording and derives no split."""

from collections.abc import Sequence
from dataclasses import dataclass

from splat4d.camera import Camera
from splat4d.scene.viewpoints import Viewpoints

Entry = tuple[str, float, Camera]
"""A view's camera name, which is empty for a video's own camera; its time in frames; and its camera."""


@dataclass(frozen=True)
class Roster:
    viewpoints: Viewpoints
    """A row for each view, under its camera name."""
    frames: list[float]
    trained: int
    """So many rows, from the first."""

    @staticmethod
    def of(train: Sequence[Entry], held_out: Sequence[Entry]) -> "Roster":
        names, frames, cameras = zip(*train, *held_out, strict=True)
        return Roster(Viewpoints.of(list(names), cameras), list(frames), len(train))

    def entries(self) -> tuple[list[Entry], list[Entry]]:
        """Those that trained, and those that were held out."""
        entries = list(zip(self.viewpoints.names, self.frames, self.viewpoints.rows(), strict=True))
        return entries[: self.trained], entries[self.trained :]
