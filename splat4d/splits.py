"""Picks the frames that train and those that are held out."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from splat4d.errors import InputError
from splat4d.placement import placement
from splat4d.recording import Recording

MIN_SIDE = 16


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


def split(
    recording: Recording,
    downscale_factor: float = 1,
    frames: tuple[int, int] | None = None,
    holdout_every: int | None = None,
) -> Splits:
    source, count, size = recording.source, len(recording.views), recording.views[0].size
    start, stop = frames or (0, count)
    if not 0 <= start < stop <= count:
        raise InputError(
            f"{source}: it has {count} frames, so --frames A B needs 0 <= A < B <= {count}, not {start} {stop}."
        )
    if not (downscale_factor >= 1 and min(size) / downscale_factor >= MIN_SIDE):
        raise InputError(
            f"{source}: its frames are {size[0]}x{size[1]}, so --downscale-factor must be at least 1 "
            f"and leave {MIN_SIDE} pixels a side, which {downscale_factor:g} does not."
        )
    if holdout_every is not None and holdout_every < 2:
        raise InputError(f"{source}: --holdout-every {holdout_every} leaves no frame to train on. Give 2 or more.")
    held_out = [i for i in range(start, stop) if holdout_every and i % holdout_every == holdout_every // 2]
    train = sorted(set(range(start, stop)) - set(held_out))
    if not train:
        raise InputError(f"{source}: the only frame chosen is held out. Widen --frames, or drop --holdout-every.")
    model_from_source, scale = placement(recording.select(train))
    placed = recording.downscaled(downscale_factor).moved(model_from_source, scale)
    return Splits(placed.select(train), placed.select(held_out), model_from_source, scale)
