"""Which frame each step works on: the first alone, two passes over the recording, and replay to finish."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum

import numpy as np


@dataclass(frozen=True)
class Effort:
    first: int
    """Steps on the first frame, for each camera."""
    stream: int
    revisit: int
    finish: int
    rounds: int
    """Of tracking, for a new frame."""
    retrack: bool
    """Whether the second pass tracks once more."""
    coarse: float
    """The share of the first frame's steps that work at half size."""
    whole_every: int
    """In the two passes, one step in so many fits a whole picture. The others fit the movers alone."""


EFFORTS = {
    "preview": Effort(20, 12, 4, 150, 3, False, 0.7, 5),
    "default": Effort(42, 32, 20, 400, 3, True, 0, 3),
    "best": Effort(70, 64, 48, 1200, 4, True, 0, 2),
}
FORMAT_3_EFFORT = Effort(45, 32, 24, 600, 3, True, 0, 1)
"""Runs that were saved before there was a choice are resumed with it."""
FIRST_CAMERAS = 15.56, 33.34
"""Fewer or more cameras than these count as so many."""
STREAM_PACE, LAST_PACE = 0.4, 0.06


class Phase(Enum):
    FIRST = "first frame"
    STREAM = "following"
    REVISIT = "refining"
    FINISH = "finishing"


TRACKED = Phase.STREAM, Phase.REVISIT


@dataclass(frozen=True)
class Visit:
    phase: Phase
    frame: int
    steps: range


class Schedule:
    def __init__(self, cameras: int, frames: int, steps: int | None, effort: Effort) -> None:
        """Given a number of steps, every visit shrinks or grows alike."""
        plan = [
            (Phase.FIRST, 0, int(effort.first * np.clip(cameras, *FIRST_CAMERAS))),
            *((Phase.STREAM, frame, effort.stream) for frame in range(1, frames)),
            *((Phase.REVISIT, frame, effort.revisit) for frame in range(frames)),
            (Phase.FINISH, frames - 1, effort.finish),
        ]
        ends = np.cumsum([length for _, _, length in plan])
        self.effort, self.steps = effort, steps or int(ends[-1])
        self._starts = [0, *(ends * self.steps // ends[-1]).tolist()]
        self.visits = [Visit(phase, frame, range(*self._starts[i : i + 2])) for i, (phase, frame, _) in enumerate(plan)]

    def index(self, step: int) -> int:
        return bisect_right(self._starts, step) - 1

    def pace(self, step: int) -> float:
        """Of learning: it falls to the end of the first frame, and again from the second pass on."""
        first, streamed = self._starts[1], self._starts[len(self.visits) // 2]
        if step < first:
            return STREAM_PACE ** ((step / first) ** 3)
        return STREAM_PACE * (LAST_PACE / STREAM_PACE) ** (max(step - streamed, 0) / (self.steps - streamed))
