"""Each stage of preparing a bare video; and each method's start, step and whole run."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import HOLDOUT_EVERY, prepared
from benchmarks.everything.inputs import Enlarged, Size
from benchmarks.everything.timing import Timing, peak_gigabytes
from minute4d_ns.fit import Fit as VideoFit
from minute4d_ns.settings import Minute4DSettings
from motionsplicer_ns.fit import Fit as RigFit
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d import metrics
from splat4d.demo.film import film_rig, film_video
from splat4d.prepare.settings import PreparationSettings
from splat4d.recording import Recording
from splat4d.splits import Splits, split_rig

from videos import CPU, bare, in_memory

WITHOUT_MODELS = PreparationSettings(depth_model=None, sam2_model=None)
CAMERAS, POINTS = 8, 12


def _video(size: Size) -> Recording:
    return in_memory(film_video(size.shoot))


def _photograph(recording: Recording) -> None:
    """Beforehand, so that tracing is not timed."""
    for view in recording.views:
        view.image()


def compile_kernels(_: Size, folder: Path) -> Iterator[Timing]:
    """So that no other section pays for it."""
    tiny = Size(Enlarged(9, 128, 96), 0, 12, 9)
    prepared(bare(_video(tiny)), settings=WITHOUT_MODELS)
    yield from minute4d(tiny, folder)
    yield from motionsplicer(tiny, folder)


def preparation(size: Size, _: Path) -> Iterator[Timing]:
    """A stage is what has a progress bar. One inside another counts for itself alone."""
    video, stages = (
        bare(film_video(replace(size.shoot, frames=size.bare_frames))),
        ["the rest, mostly importing and loading SAM2"],
    )
    _photograph(video)
    seconds, gigabytes, since = defaultdict(float), defaultdict(float), time.perf_counter()

    def account() -> None:
        nonlocal since
        seconds[stages[-1]] += time.perf_counter() - since
        gigabytes[stages[-1]], since = max(gigabytes[stages[-1]], peak_gigabytes()), time.perf_counter()

    def track(items: Iterable[Any], description: str, *_: Any, **__: Any) -> Iterator[Any]:
        account()
        stages.append(description.lower())
        yield from items
        account()
        stages.remove(description.lower())

    with patch("splat4d.progress.track", track):
        prepared(video, 1, HOLDOUT_EVERY, PreparationSettings(depth_model=None))
    account()
    yield from (Timing(name, seconds[name], gigabytes[name]) for name in seconds)
    yield Timing("all of it", sum(seconds.values()), max(gigabytes.values()))


def minute4d(size: Size, folder: Path) -> Iterator[Timing]:
    """With depth and poses, and masks by motion alone."""
    video = _video(size)
    return _run(
        lambda: prepared(video, 1, HOLDOUT_EVERY, WITHOUT_MODELS),
        lambda splits: VideoFit(splits, Minute4DSettings(), CPU, size.steps),
        None if size.steps else folder / "curve.json",
    )


def motionsplicer(size: Size, folder: Path) -> Iterator[Timing]:
    rig = film_rig(CAMERAS, size.rig_shoot)
    _photograph(rig)
    return _run(
        lambda: split_rig(rig),
        lambda splits: RigFit(splits, MotionSplicerSettings(), CPU, size.steps),
        None if size.steps else folder / "curve.json",
    )


def _run(read: Callable[[], Splits], begin: Callable[[Splits], Any], curve: Path | None) -> Iterator[Timing]:
    """With `curve`, the run is a whole one, and its held-out PSNR over time goes there."""
    peak_gigabytes()
    start = time.perf_counter()
    fit = begin(splits := read())
    yield (before := Timing("before the first step", time.perf_counter() - start, peak_gigabytes()))
    seconds, points, scored = [], [], np.linspace(0, fit.steps - 1, POINTS).astype(int)
    for step in range(fit.steps):
        start = time.perf_counter()
        fit.step(step)
        seconds.append(time.perf_counter() - start)
        if curve and step in scored:
            points.append((before.seconds + sum(seconds), metrics.mean_psnr(fit.scene, splits.held_out.views)))
    gigabytes = peak_gigabytes()
    yield Timing("the median step", median(seconds), gigabytes)
    yield Timing("the slowest step", max(seconds[1:]), gigabytes)
    if curve:
        curve.write_text(json.dumps(points))
        yield Timing("a whole run", points[-1][0], max(gigabytes, before.gigabytes))
