"""Which source frame a part shows at an output frame."""

from collections.abc import Sequence
from dataclasses import dataclass

from splat4d.edit.edit import Edit

Mixture = tuple[tuple[float, float], ...]
"""Frames and their shares. There are several only across the seam of a loop."""
MOST_FRAMES = 4


@dataclass(frozen=True)
class Timing:
    """An edit's delay, speed, loop and freeze, which act in that order."""

    delay: float = 0
    speed: float = 1
    loop: tuple[float, ...] | None = None
    loop_blend: float = 0
    freeze: float | None = None

    @staticmethod
    def of(edit: Edit) -> "Timing":
        return Timing(edit.delay, edit.speed, edit.loop and tuple(edit.loop), edit.loop_blend, edit.freeze)

    def __call__(self, frame: float, span: tuple[float, float]) -> Mixture:
        frame = span[self.speed < 0] + self.speed * (frame - self.delay - span[0])
        mixture: Mixture = ((frame, 1),)
        if self.loop:
            # Running backwards, it plays to the loop's first frame, and repeats from its last.
            (begin, end), sign = self.loop[:: -1 if self.speed < 0 else 1], -1 if self.speed < 0 else 1
            if (overrun := sign * (frame - end)) > 0:
                length = abs(end - begin)
                since = length - -overrun % length
                fresh = min(since / self.loop_blend, 1) if self.loop_blend else 1
                fresh = fresh * fresh * (3 - 2 * fresh)
                mixture = (begin + sign * since, fresh), (end + sign * since, 1 - fresh)
        if self.freeze is not None:
            hold = max if self.speed < 0 else min
            mixture = tuple((hold(time, self.freeze), share) for time, share in mixture)
        return tuple(each for each in mixture if each[1] > 0)


def shown(timings: Sequence[Timing], frame: float, span: tuple[float, float]) -> Mixture:
    """Each later edit retimes what the earlier ones made. It is not yet held at the recording's ends."""
    mixture: Mixture = ((frame, 1),)
    for timing in reversed(timings):
        split = [(time, share * part) for outer, share in mixture for time, part in timing(outer, span)]
        mixture = tuple(sorted(split, key=lambda each: -each[1])[:MOST_FRAMES])
    total = sum(share for _, share in mixture)
    return tuple((time, share / total) for time, share in mixture)
