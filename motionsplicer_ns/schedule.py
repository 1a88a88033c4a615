"""Which frame each step works on: the first alone, two passes over the recording, and replay to finish."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum

import numpy as np

FIRST_STEPS_PER_CAMERA, FIRST_STEPS = 45, (700, 1500)
STREAM_STEPS, REVISIT_STEPS, FINISH_STEPS = 32, 24, 600
STREAM_PACE, LAST_PACE = 0.4, 0.06


class Phase(Enum):
    FIRST = "first frame"
    STREAM = "following"
    REVISIT = "refining"
    FINISH = "finishing"


@dataclass(frozen=True)
class Visit:
    phase: Phase
    frame: int
    steps: range


class Schedule:
    def __init__(self, cameras: int, frames: int, steps: int | None) -> None:
        """Given a number of steps, every visit shrinks or grows alike."""
        plan = [
            (Phase.FIRST, 0, int(np.clip(FIRST_STEPS_PER_CAMERA * cameras, *FIRST_STEPS))),
            *((Phase.STREAM, frame, STREAM_STEPS) for frame in range(1, frames)),
            *((Phase.REVISIT, frame, REVISIT_STEPS) for frame in range(frames)),
            (Phase.FINISH, frames - 1, FINISH_STEPS),
        ]
        ends = np.cumsum([length for _, _, length in plan])
        self.steps = steps or int(ends[-1])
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
