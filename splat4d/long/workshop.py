"""Where a long recording is cut, where its windows' results are kept, and who computes them."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from splat4d.recording import Recording

if TYPE_CHECKING:
    from splat4d.long.cluster import Cluster

type Task[Result] = Callable[[torch.device], Result]
"""It can be pickled, and is given the device of the machine that runs it."""

OVERLAP = 8
"""Frames by which a window reaches past each of its seams."""
PREPARED = "prepared"
"""The folder of a run that holds its frames' masks and depth while it trains."""


@dataclass(frozen=True)
class Window:
    """Of rows in the training recording."""

    own: range
    """From seam to seam."""
    rows: range


@dataclass(frozen=True)
class Workshop:
    folder: Path
    """The run's. It is absolute, and all machines share it."""
    window_frames: int
    cluster: "Cluster | None" = None
    earlier: Path | None = None
    """The folder of the run that this one resumes."""

    def windows(self, train: Recording) -> list[Window]:
        """None, if the recording trains whole and in this process."""
        frames = len(train.views)
        count = max(round(frames / self.window_frames), 1)
        cuts = pairwise(frames * index // count for index in range(count + 1))
        windows = [Window(range(a, b), range(max(a - OVERLAP, 0), min(b + OVERLAP, frames))) for a, b in cuts]
        return windows if count > 1 or self.cluster else []

    def run[Result](self, tasks: Sequence[Task[Result]], device: torch.device, description: str) -> list[Result]:
        if self.cluster:
            return self.cluster.run(tasks, description)
        return [task(device) for task in tasks]

    def has(self, file: Path) -> bool:
        """It makes the file's folder, and takes the file over from the earlier run if that has it."""
        file.parent.mkdir(parents=True, exist_ok=True)
        if self.earlier and not file.exists() and (old := self.earlier / file.relative_to(self.folder)).is_file():
            try:
                os.link(old, file)  # such files are replaced, never changed
            except OSError:
                shutil.copy(old, file)
        return file.is_file()

    def tidy(self) -> None:
        """A run that failed at its start leaves nothing."""
        shutil.rmtree(self.folder / PREPARED, ignore_errors=True)
        with suppress(OSError):
            self.folder.rmdir()
