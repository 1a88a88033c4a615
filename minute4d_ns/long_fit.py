"""A long video's training: the shared background, then each window, here or on a cluster, and then their numbers."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from minute4d_ns.background import BackgroundFit
from minute4d_ns.parked import with_parked
from minute4d_ns.settings import Minute4DSettings
from minute4d_ns.window import WindowFit
from splat4d.errors import InputError
from splat4d.fit.footage import spread
from splat4d.long.workshop import OVERLAP, Workshop
from splat4d.scene.corrections import Corrections
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.scene import Scene
from splat4d.scene.windows import FOLDER, Windows, read_piece
from splat4d.splits import Splits

KEYFRAMES, KEYFRAME_GAP = 120, 3
"""The background has at most so many frames, and at most one in so many."""
FADE = OVERLAP - 2.0


@dataclass(frozen=True)
class Job:
    """The background or a window. Any machine can train it, given the shared folder."""

    splits: Splits
    settings: Minute4DSettings
    harmonics: Harmonics
    steps: int
    file: Path
    background_file: Path

    def start(self, device: torch.device) -> BackgroundFit | WindowFit:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with torch.random.fork_rng([]):  # so that it does not matter what this process did before
            torch.manual_seed(self.splits.span[0])
            if self.file == self.background_file:
                return BackgroundFit(self.splits, self.settings, device, self.steps, self.harmonics)
            fit = WindowFit(self.splits, self.settings, device, self.steps, self.background())
        fit.write_overview(self.file.with_suffix(".png"))
        return fit

    def background(self) -> Gaussians4D:
        piece = read_piece(self.background_file)
        return Gaussians4D(piece.table, piece.parts, self.harmonics)

    def keep(self, fit: BackgroundFit | WindowFit) -> None:
        if not fit.scene.is_finite():
            first, last = self.splits.span
            raise InputError(
                f"{self.splits.train.source}: training broke down in frames {first} to {last}, as the scene holds NaN. "
                "Check the poses and depth."
            )
        fit.piece.save(self.file)

    def __call__(self, device: torch.device) -> None:
        fit = self.start(device)
        for step in range(self.steps):
            fit.step(step)
        self.keep(fit)


class LongFit:
    """Job 0 is the background. The run's steps are those of the jobs, in order, wherever they are taken."""

    def __init__(
        self, splits: Splits, settings: Minute4DSettings, device: torch.device, steps: int | None, workshop: Workshop
    ) -> None:
        self._splits, self._device, self._workshop = splits, device, workshop
        self._frames, self._plan = [view.frame for view in splits.train.views], workshop.windows(splits.train)
        count, harmonics = len(self._frames), Harmonics(settings.sh_degree, settings.time_order, *splits.span)
        keyframes = spread(count, min(KEYFRAMES, workshop.window_frames, -(-count // KEYFRAME_GAP)))
        rows = [keyframes, *(window.rows for window in self._plan)]
        usual = [BackgroundFit.usual_steps(len(keyframes), settings)]
        usual += [WindowFit.usual_steps(len(window.rows), settings) for window in self._plan]
        if steps is not None and steps < len(rows):
            raise InputError(
                f"--max-num-iterations must be at least {len(rows)}: a step for each window, and one more."
            )
        self.steps = steps or sum(usual)
        spare, total = self.steps - len(rows), sum(usual) - len(rows)
        self._starts = [0, *(n + (end - n) * spare // total for n, end in enumerate(accumulate(usual), 1))]

        seams = [(self._frames[w.own.start - 1] + self._frames[w.own.start]) / 2 for w in self._plan[1:]]
        self._windows = Windows(seams, FADE, [False] * len(self._plan), 1, str(workshop.folder / FOLDER))
        files = [workshop.folder / FOLDER / "background.pt", *map(self._windows.file, range(len(self._plan)))]
        bare = replace(splits, held_out=splits.held_out.select([]))
        self._jobs = [
            Job(replace(bare, train=splits.train.select(own)), settings, harmonics, stop - start, file, files[0])
            for own, (start, stop), file in zip(rows, pairwise(self._starts), files, strict=True)
        ]
        self._background = Gaussians4D(torch.zeros(COLOUR + harmonics.size, 0), torch.zeros(0).int(), harmonics)
        self._background = self._background.to(device)
        self._corrections = Corrections.blank(self._frames)
        self._left, self._started = set(range(len(rows))), dict[Any, int]()
        self._fit: BackgroundFit | WindowFit | None = None
        self._job = self._taken = 0
        """The job of the last step, and the steps that `_fit` has taken."""

    @property
    def stage(self) -> str:
        doing = f"window {self._job}/{len(self._plan)}" if self._job else "background"
        return f"{self._jobs[self._job].splits.span[0]}/{self._splits.span[1]} {doing}"

    @property
    def gaussians(self) -> Gaussians4D:
        return self._fit.gaussians if self._fit else self._background

    @property
    def scene(self) -> Scene:
        splits, windows, background = self._splits, self._windows, self._background if self._job else self.gaussians
        if self._fit and self._job:
            piece = self._fit.piece
            windows = replace(windows, parts=max(windows.parts, piece.part_count), live={self._job - 1: piece})
        corrections = self._corrections.to(self._device)
        placed = splits.model_from_source, splits.scale, splits.viewpoints
        return Scene(background, corrections, splits.train.fps, *placed, windows=windows)

    def describe_start(self, folder: Path) -> list[str]:
        return [f"Windows: {len(self._plan)}. As each starts, its overview is written to {folder / FOLDER}"]

    def is_ready(self, step: int) -> bool:
        """On a cluster, a step can be counted once its job is done."""
        job, cluster = bisect_right(self._starts, step) - 1, self._workshop.cluster
        if cluster and job in self._left:
            if not self._started:
                startable = [0] if 0 in self._left else sorted(self._left)
                self._started = {cluster.start(self._jobs[index]): index for index in startable}
            for started in cluster.finished([*self._started]):
                cluster.result(started)
                self._take(self._started.pop(started))
        return not (cluster and job in self._left)

    def step(self, step: int) -> dict[str, Tensor]:
        """There are no terms for a step that was taken elsewhere."""
        self._job, terms = bisect_right(self._starts, step) - 1, {}
        for index in sorted(index for index in self._left if index <= self._job):
            job = self._jobs[index]
            if not self._fit:
                self._fit, self._taken = job.start(self._device), 0
            while self._taken < min(step + 1 - self._starts[index], job.steps):
                terms, self._taken = self._fit.step(self._taken), self._taken + 1
            if self._taken == job.steps:
                job.keep(self._fit)
                self._fit = None
                self._take(index)
        if step == self.steps - 1:
            self._number_parked_objects()
            self._workshop.tidy()
        return terms

    def _take(self, index: int) -> None:
        """A finished job's result."""
        self._left.remove(index)
        if not index:
            self._background = self._jobs[0].background().to(self._device)
            return
        windows, piece, rows = self._windows, read_piece(self._jobs[index].file), self._plan[index - 1].rows
        finished = [done or number == index - 1 for number, done in enumerate(windows.finished)]
        self._windows = replace(windows, finished=finished, parts=max(windows.parts, piece.part_count))
        ranges = (dict(windows.at(frame)).get(index - 1, (0, 0)) for frame in piece.corrections.keys)
        shares = torch.tensor([[high - low] for low, high in ranges])
        for whole, own in zip(self._corrections.tables, piece.corrections.tables, strict=True):
            whole[rows.start : rows.stop] += shares * own

    def _number_parked_objects(self) -> None:
        windows, background = self._windows, self._background.to("cpu")
        neighbours = list(pairwise(range(len(self._plan))))
        for source, target in [*neighbours, *(pair[::-1] for pair in reversed(neighbours))]:
            seam, later = windows.seams[min(source, target)], self._plan[max(source, target)]
            other, piece = (read_piece(windows.file(index)) for index in (source, target))
            camera = self._splits.train.views[later.own.start].camera.to("cpu")
            end = piece.corrections.keys[-1 if target > source else 0]
            if numbered := with_parked(piece, other, background, camera, seam, end):
                numbered.save(windows.file(target))

    def state_dict(self) -> dict[str, Any]:
        """Finished jobs are in their files."""
        if not self._fit:
            return {}
        where = {"job": self._job, "taken": self._taken, "steps": self._fit.steps}
        return where | {"scene": self._fit.scene.state_dict(), "fit": self._fit.state_dict()}

    def resume(self, scene: Scene, state: dict[str, Any]) -> None:
        if not (scene.windows and scene.windows.seams == self._windows.seams and scene.is_of_same_views(self.scene)):
            raise InputError(
                f"{self._splits.train.source}: the checkpoint has other frames, windows or harmonics. "
                "Resume with the run's own options."
            )
        for index, job in enumerate(self._jobs):
            if self._workshop.has(job.file):
                self._take(index)
        if state and not self._workshop.cluster and state["job"] == min(self._left, default=None):
            self._job, job = state["job"], self._jobs[state["job"]]
            if job.steps == state["steps"]:
                self._fit, self._taken = job.start(self._device), state["taken"]
                self._fit.resume(Scene.from_state_dict(state["scene"]).to(self._device), state["fit"])
