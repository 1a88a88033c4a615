"""A long video's Gaussians: a piece for each window of time, in a file of its own, over the shared background."""

import pickle
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.errors import InputError
from splat4d.files import replacing
from splat4d.scene.corrections import Corrections
from splat4d.scene.gaussians import Gaussians4D, joined

FOLDER = "windows"
"""In a run's folder."""


@dataclass(frozen=True)
class Piece:
    table: Float[Tensor, "D N"]
    parts: Int[Tensor, "N"]
    replaced: Int[Tensor, "R"]
    """The Gaussians of the background for which this window has its own."""
    corrections: Corrections

    @property
    def part_count(self) -> int:
        return int(self.parts.max()) + 1 if len(self.parts) else 1

    def kept(self, background: Gaussians4D) -> Int[Tensor, "K"]:
        return torch.ones(len(background), dtype=torch.bool).index_fill_(0, self.replaced, False).nonzero()[:, 0]

    def over(self, background: Gaussians4D) -> Gaussians4D:
        device, own = background.table.device, replace(background, table=self.table, parts=self.parts)
        return joined([background[self.kept(background).to(device)], own.to(device)])

    def save(self, file: Path) -> None:
        with replacing(file) as stream:
            torch.save(vars(self) | {"corrections": vars(self.corrections)}, stream)


@dataclass(frozen=True)
class Windows:
    seams: list[float]
    """The frames at which each window gives way to the next."""
    fade: float
    """Frames before and after a seam in which the two pictures are mixed."""
    finished: list[bool]
    """In a run that was stopped, the others show the background alone."""
    parts: int
    """How many there are, with the background."""
    folder: str
    live: dict[int, Piece] = field(default_factory=dict)
    """The one in training, which has no file yet."""

    def index_at(self, frame: float) -> int:
        return bisect_right(self.seams, frame)

    def at(self, frame: float) -> list[tuple[int, tuple[float, float]]]:
        """The one or two windows that show this frame, each with its `Layer.dissolve`."""
        before, after = self.index_at(frame - self.fade), self.index_at(frame + self.fade)
        share = (frame - self.seams[before] + self.fade) / (2 * self.fade) if after > before else 0
        return [(before, (0.0, 1 - share)), (after, (1 - share, 1.0))] if share else [(before, (0.0, 1.0))]

    def file(self, index: int) -> Path:
        return Path(self.folder, f"{index:05d}.pt")

    def piece(self, index: int) -> Piece | None:
        return read_piece(self.file(index)) if self.finished[index] else self.live.get(index)

    def gaussians(self, index: int, background: Gaussians4D) -> Gaussians4D:
        return piece.over(background) if (piece := self.piece(index)) else background

    def require_files(self) -> None:
        for index, finished in enumerate(self.finished):
            if finished and not self.file(index).is_file():
                raise _damaged(self.file(index))


def read_piece(file: Path) -> Piece:
    """It is on the CPU."""
    try:
        return _read(file, file.stat().st_mtime_ns)
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, ValueError, pickle.UnpicklingError) as error:
        raise _damaged(file) from error


def _damaged(file: Path) -> InputError:
    return InputError(f"{file}: this piece of the run is missing or damaged. Copy the run's whole folder again.")


@lru_cache(2)
def _read(file: Path, modified: int) -> Piece:
    stored = torch.load(file, "cpu", weights_only=True)
    return Piece(**stored | {"corrections": Corrections(**stored["corrections"])})
