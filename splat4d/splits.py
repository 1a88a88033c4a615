"""Picks the views that train and those that are held out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.errors import InputError
from splat4d.placement import placement
from splat4d.recording import Recording, View
from splat4d.scene.viewpoints import Viewpoints

MIN_SIDE = 16
Completion = Callable[[Recording, Recording], tuple[Recording, ...]]
"""Gives the training and the held-out views the poses and depth that they lack."""


@dataclass(frozen=True)
class Splits:
    """Both recordings are in the model's frame: `scale * (model_from_source @ point)`."""

    train: Recording
    held_out: Recording
    model_from_source: Float[Tensor, "4 4"]
    scale: float

    @property
    def evaluation(self) -> Recording:
        return self.held_out if self.held_out.views else self.train

    @property
    def span(self) -> tuple[int, int]:
        frames = [view.frame for view in self.train.views + self.held_out.views]
        return min(frames), max(frames)

    @property
    def seconds(self) -> float:
        """From the first frame to the last."""
        return max(self.span[1] - self.span[0], 1) / self.train.fps

    @cached_property
    def viewpoints(self) -> Viewpoints:
        cameras = {view.camera_name or str(view.frame): view.camera for view in self.train.views + self.held_out.views}
        return Viewpoints.of([*cameras], [*cameras.values()])

    def correction_key(self, view: View) -> int | None:
        """Under which a scene's `Corrections` has this view. A rig's held-out camera has none."""
        if not view.camera_name:
            return view.frame
        return list(self.train.rig).index(view.camera_name) if view.camera_name in self.train.rig else None


def split(
    recording: Recording,
    downscale_factor: float = 1,
    frames: tuple[int, int] | None = None,
    holdout_every: int | None = None,
    complete: Completion = lambda *both: both,
) -> Splits:
    """Of one camera's recording, by frame. Without `holdout_every`, the source's own test views are held out."""
    source, numbers = recording.source, [view.frame for view in recording.views]
    span = _frame_range(source, max(view.frame for view in recording.views + recording.test_views) + 1, frames)
    chosen = [row for row, frame in enumerate(numbers) if frame in span]
    if holdout_every is not None and holdout_every < 2:
        raise InputError(f"{source}: --holdout-every {holdout_every} leaves no frame to train on. Give 2 or more.")
    held_out = [row for row in chosen if holdout_every and numbers[row] % holdout_every == holdout_every // 2]
    train = sorted(set(chosen) - set(held_out))
    if not train:
        raise InputError(f"{source}: no frame is left to train on. Widen --frames, or drop --holdout-every.")
    tests = tuple(view for view in recording.test_views if view.frame in span and not holdout_every)
    recording = replace(recording, test_views=())
    evaluated = replace(recording, views=tests) if tests else recording.select(held_out)
    return _placed(recording.select(train), evaluated, downscale_factor, complete)


def split_rig(
    recording: Recording,
    downscale_factor: float = 1,
    frames: tuple[int, int] | None = None,
    cameras: Sequence[str] | None = None,
    eval_cameras: Sequence[str] | None = None,
) -> Splits:
    """Of a rig's recording, by camera. It ends with its shortest camera."""
    source, rig = recording.source, recording.rig
    for name in [*(cameras or ()), *(eval_cameras or ())]:
        if name not in rig:
            raise InputError(f"{source}: it has no camera {name}. Its cameras are {', '.join(rig)}.")
    if eval_cameras is None:
        eval_cameras = [name for name in recording.test_cameras if name not in (cameras or ())]
    if both := [name for name in cameras or () if name in eval_cameras]:
        raise InputError(f"{source}: camera {both[0]} is in --cameras and in --eval-cameras. Keep it in one of them.")
    train = [name for name in rig if (name not in eval_cameras if cameras is None else name in cameras)]
    if not train:
        raise InputError(f"{source}: no camera is left to train on. Give more --cameras, or fewer --eval-cameras.")
    eyes = torch.stack([rig[name][0].camera.position for name in train])
    if torch.allclose(eyes, eyes[0], rtol=1e-9, atol=1e-9):
        who = f"camera {train[0]} is the only one" if len(train) == 1 else f"{', '.join(train)} are the only cameras"
        raise InputError(
            f"{source}: {who} to train on, and depth needs views from two places or more. "
            "Add cameras, or use ns-train minute4d for a single video."
        )
    chosen = _frame_range(source, min(len(rig[name]) for name in [*train, *eval_cameras]), frames)
    for name in [*train, *eval_cameras]:
        if gap := next(([frame] for frame in range(chosen.stop) if rig[name][frame].frame != frame), None):
            raise InputError(f"{source}: camera {name} lacks frame {gap[0]}. Leave it out with --cameras.")

    def of(names: Sequence[str]) -> Recording:
        return replace(recording, views=tuple(rig[name][frame] for name in rig if name in names for frame in chosen))

    return _placed(of(train), of(eval_cameras), downscale_factor)


def _frame_range(source: str, count: int, frames: tuple[int, int] | None) -> range:
    start, stop = frames or (0, count)
    if not 0 <= start < stop <= count:
        raise InputError(
            f"{source}: it has {count} frames, so --frames A B needs 0 <= A < B <= {count}, not {start} {stop}."
        )
    return range(start, stop)


def _placed(
    train: Recording, held_out: Recording, downscale_factor: float, complete: Completion = lambda *both: both
) -> Splits:
    size = min((view.size for view in train.views + held_out.views), key=min)
    if not (downscale_factor >= 1 and min(size) / downscale_factor >= MIN_SIDE):
        raise InputError(
            f"{train.source}: its frames are {size[0]}x{size[1]}, so --downscale-factor must be at least 1 "
            f"and leave {MIN_SIDE} pixels a side, which {downscale_factor:g} does not."
        )
    train, held_out = complete(train.downscaled(downscale_factor), held_out.downscaled(downscale_factor))
    model_from_source, scale = placement(train)
    train, held_out = (part.moved(model_from_source, scale) for part in (train, held_out))
    return Splits(train, held_out, model_from_source, scale)
