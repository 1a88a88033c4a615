"""Time and peak memory of work in this process. The memory is read as Linux gives it."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Timing(NamedTuple):
    name: str
    seconds: float
    gigabytes: float

    @property
    def text(self) -> str:
        return f"{self.seconds:.1f} s" if self.seconds >= 1 else f"{1e3 * self.seconds:.3g} ms"


def peak_gigabytes() -> float:
    """Of the whole process, since the last call."""
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    Path("/proc/self/clear_refs").write_text("5")
    return int(kilobytes) * 1024 / 1e9


def timed(name: str, work: Callable[[], object], repeats: int = 1) -> Timing:
    """The median. Work that is repeated runs once more beforehand, to load its kernels."""
    if repeats > 1:
        work()
    peak_gigabytes()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return Timing(name, median(seconds), peak_gigabytes())
