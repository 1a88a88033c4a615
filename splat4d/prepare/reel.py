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
from splat4d.fit.footage import spread
from splat4d.priors.cache import cached
from splat4d.priors.flow import Flows, sample
from splat4d.progress import map_in_threads
from splat4d.recording import Recording, View

SIDE = 512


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
            digest.update(image.data)
        self._identity = digest.hexdigest(), self.frames, self.size

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def flows(self) -> Flows:
        return Flows(self.greys, keep=True)

    def cached(
        self, stage: str, settings: object, inputs: Sequence[np.ndarray], compute: Callable[[], list[np.ndarray]]
    ) -> list[np.ndarray]:
        return cached(stage, (self._identity, settings), inputs, compute)

    def origins(self, key: int, last: int) -> Iterator[tuple[int, Float[Tensor, "h w 2"], Bool[Tensor, "h w"]]]:
        """For each frame after `key`, up or down to `last`: where its pixels lay in `key`, and whether they did."""
        direction, pixels = 1 if last > key else -1, self.pixels.numpy()
        # Planes apart and contiguous, which OpenCV and NumPy take several times faster.
        offsets, traced = np.zeros_like(pixels), np.ones(pixels.shape[:2], np.float32)
        for index in range(key + direction, last + direction, direction):
            landed, seen = self.flows.follow(index, index - direction, self.pixels)
            origins = sample(offsets, landed) + landed
            offsets, traced = origins.numpy() - pixels, sample(traced, landed).numpy() * seen.numpy()
            yield index, origins, torch.from_numpy(traced > 0.5)

    def keyframes(self, every: int) -> list[int]:
        return spread(len(self), -(-(len(self) - 1) // every) + 1)
