"""One edit: a selection, and what happens to it. Times are source frames; lengths and axes are the recording's."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from splat4d.errors import InputError

LARGEST = 1e9
LIMITS = {
    "loop_blend": (0, LARGEST),
    "echo": (0, 32),
    "ghost": (0, 1),
    "ghost_others": (0, 1),
    "scale": (1e-6, 1e6),
}


@dataclass(frozen=True)
class Edit:
    parts: tuple[int, ...] = ()
    """The parts to edit; 0 is the background. With no parts and no objects, all that moves."""
    objects: tuple[int, ...] = ()
    """The objects to edit."""
    speed: float = 1
    """Play this many times as fast, and hold at the end. A negative speed runs back from the last frame."""
    delay: float = 0
    """Play so many frames late."""
    loop: tuple[float, float] | None = None
    """Play to the second frame, then repeat from the first to the second."""
    loop_blend: float = 0
    """Hide the loop's seam over so many frames."""
    freeze: float | None = None
    """Play to this frame, then hold."""
    echo: int = 0
    """Add so many fading copies."""
    echo_delay: float = 5
    """Frames by which each copy trails the last."""
    ghost: float = 1
    """Multiply the selection's opacity by this."""
    ghost_others: float = 1
    """Multiply the opacity of the other moving parts by this."""
    hide: bool = False
    """Remove the selection."""
    isolate: bool = False
    """Keep only the selection."""
    translate: tuple[float, float, float] = (0, 0, 0)
    """Move it along the recording's axes, in its units."""
    rotate: tuple[float, float, float] = (0, 0, 0)
    """Turn it about x, then y, then z, in degrees: about its centre, or a limb about its joint."""
    scale: float = 1
    """Enlarge it about the same point."""
    insert: Path | None = None
    """Bring in the moving parts of this run. The selection is then among those."""
    into: Path | None = None
    """Put the selection into this static splat (.ply), in place of everything else."""

    def changes(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        return {f.name: value for f in fields(Edit) if (value := getattr(self, f.name)) != f.default}

    def check(self) -> None:
        for name, value in self.changes().items():
            low, high = LIMITS.get(name, (-LARGEST, LARGEST))
            for number in value if isinstance(value, tuple | list) else [value]:
                if isinstance(number, int | float) and not low <= number <= high:
                    limits = f"between {low:g} and {high:g}" if name in LIMITS else f"a number within ±{LARGEST:g}"
                    raise InputError(f"{flag(name)} is {number}, but must be {limits}.")
        length = self.loop[1] - self.loop[0] if self.loop else math.inf
        if length <= 0:
            raise InputError(f"{flag('loop')} A B needs A before B.")
        if self.loop_blend > (length if self.loop else 0):
            raise InputError(f"{flag('loop_blend')} needs an {flag('loop')} of at least as many frames.")
        if self.hide and (self.isolate or self.into):
            raise InputError(f"{flag('hide')} would remove all that the edit keeps. Drop it, or select something else.")


@dataclass(frozen=True)
class EditFlags(Edit):
    """Edits of a splat4d run. Times are source frames; lengths and axes are the recording's own."""

    file: Path | None = None
    """A list of edits, in JSON. They come before the edit that the other flags make."""
    start: float | None = None
    """The frame at which a camera path starts to play. By default the first."""


def flag(name: str) -> str:
    return f"--edit.{name.replace('_', '-')}"


def as_flags(edit: Edit) -> list[str]:
    words = []
    for name, value in edit.changes().items():
        values = [] if value is True else value if isinstance(value, tuple) else [value]
        words += [flag(name), *(f"{v:f}".rstrip("0").rstrip(".") if isinstance(v, float) else str(v) for v in values)]
    return words
