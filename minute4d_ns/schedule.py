"""What each step does. A round visits every frame equally often; density and cameras change between rounds."""

import math
from functools import lru_cache

import numpy as np

MIN_ROUND = 60
GROW_UNTIL = 0.8
NEGLIGIBLE = (0.6, 0.9), (0.03, 0.008)
"""Between these points of the run, the alpha below which Gaussians may be left out falls from one to the other."""
DEPTH_SHARE = (0.3, 0.8), (1, 0.3)
"""Likewise, of the depth's weight. By then surfaces are in place, and a sensor's blurred edges would spoil them."""


@lru_cache(1)
def _shuffled(count: int, seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(count).tolist()


class Schedule:
    def __init__(self, frames: int, steps: int, coarse_until: float) -> None:
        self.steps, self._frames, self._round = steps, frames, frames * math.ceil(MIN_ROUND / frames)
        self.grown = self._round * math.floor(GROW_UNTIL * steps / self._round)
        """The step from which no Gaussian is split or pruned."""
        self.refined = min(self._round * round(coarse_until * steps / self._round), self.grown)
        """The step from which pictures have their full size."""

    def frame(self, step: int) -> int:
        number, place = divmod(step, self._round)
        return _shuffled(self._round, number)[place] % self._frames

    def round(self, step: int) -> int:
        return step // self._round

    def ends_round(self, step: int) -> bool:
        return (step + 1) % self._round == 0

    def aligns(self, step: int) -> bool:
        """Cameras settle quickly, and the scene needs the last steps to settle on them."""
        return (self.round(step) < 4 or self.round(step) % 3 == 0) and step < 0.9 * self.steps

    def negligible(self, step: int) -> float:
        return float(np.interp(step / self.steps, *NEGLIGIBLE))

    def depth_share(self, step: int) -> float:
        return float(np.interp(step / self.steps, *DEPTH_SHARE))
