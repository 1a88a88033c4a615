"""The training frames as every stage of preparation sees them: small, with their flow and a cache of their own."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.priors.cache import cached
from splat4d.priors.flow import Flows, sample
from splat4d.progress import map_in_threads
from splat4d.recording import Recording, View

SIDE = 512
ROUND_TRIP = 1.5
"""Pixels by which flow there and back may miss its start."""


class Reel:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording.within(SIDE)
        views = self.recording.views
        self.source, self.frames, self.size = recording.source, [view.frame for view in views], views[0].size
        self.images = list(map_in_threads(View.image, views, "Reading frames"))
        self.greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in self.images]
        self.pixels = Camera.unknown(*self.size).pixel_centres().float()
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(image)
        self._identity = digest.hexdigest(), self.frames, self.size

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def flows(self) -> Flows:
        return Flows(self.greys)

    def cached(
        self, stage: str, settings: object, inputs: Sequence[np.ndarray], compute: Callable[[], list[np.ndarray]]
    ) -> list[np.ndarray]:
        return cached(stage, (self._identity, settings), inputs, compute)

    def step(
        self, index: int, neighbour: int, pixels: Float[Tensor, "h w 2"]
    ) -> tuple[Float[Tensor, "h w 2"], Bool[Tensor, "h w"]]:
        """Where these pixels lie in the neighbouring frame, and whether they can be seen there."""
        there = sample(self.flows.between(index, neighbour), pixels)
        missed = there + sample(self.flows.between(neighbour, index), landed := pixels + there)
        inside = (
            (landed[..., 0] > 0)
            & (landed[..., 0] < self.size[0])
            & (landed[..., 1] > 0)
            & (landed[..., 1] < self.size[1])
        )
        return landed, inside & (squared(missed) < ROUND_TRIP**2 + 0.02 * squared(there))

    def origins(self, key: int, last: int) -> Iterator[tuple[int, Float[Tensor, "h w 2"], Bool[Tensor, "h w"]]]:
        """For each frame after `key`, up or down to `last`: where its pixels lay in `key`, and whether they did."""
        direction, state = (
            1 if last > key else -1,
            torch.cat([0 * self.pixels, torch.ones_like(self.pixels[..., :1])], 2),
        )
        for index in range(key + direction, last + direction, direction):
            landed, seen = self.step(index, index - direction, self.pixels)
            state = sample(state.numpy(), landed)
            state[..., :2] += landed - self.pixels
            state[..., 2] *= seen
            yield index, self.pixels + state[..., :2], state[..., 2] > 0.5

    def keyframes(self, every: int) -> list[int]:
        """Evenly spread, from the first to the last."""
        count = -(-(len(self) - 1) // every) + 1
        return np.linspace(0, len(self) - 1, count).round().astype(int).tolist()


def squared(offsets: Float[Tensor, "*N 2"]) -> Float[Tensor, "*N"]:
    return offsets[..., 0] ** 2 + offsets[..., 1] ** 2
