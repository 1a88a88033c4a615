"""The training cameras' pictures: decoded a frame at a time, with a bounded sample kept for replay."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from splat4d.camera import Camera
from splat4d.recording import Recording

REPLAY_BYTES, REPLAY_PICTURES = 200e6, (48, 300)
HALVED_FROM = 256
"""Smaller pictures are never worked on at half size."""
NEAR = 0.25
"""Cameras often hang on a wall, which others see. Its Gaussians would blind them."""


class RigFootage:
    """Its frames are the `keys` alone, counted from 0. Without keys, they are all of the recording's."""

    def __init__(self, recording: Recording, device: torch.device, keys: list[int] | None = None) -> None:
        self.source, self.names, self._views = recording.source, list(recording.rig), list(recording.rig.values())
        self.cameras = [replace(views[0].camera.to(device), near=NEAR) for views in self._views]
        self.device, self.fps = device, recording.fps
        self.select(keys)
        largest = max(3 * camera.width * camera.height for camera in self.cameras)
        self._capacity = int(np.clip(REPLAY_BYTES / largest, *REPLAY_PICTURES))

    def select(self, keys: list[int] | None) -> None:
        self.keys = keys or list(range(len(self._views[0])))
        self.frames = len(self.keys)
        self._decoded: Callable[[int], dict[int, np.ndarray]] = lru_cache(2)(lambda _: {})
        self.picture = lru_cache(len(self.cameras))(self._on_device)
        self._kept: dict[tuple[int, int], Tensor] = {}

    def _planes(self, frame: int, camera: int) -> UInt8[np.ndarray, "3 H W"]:
        if camera not in (decoded := self._decoded(frame)):
            decoded[camera] = np.stack(cv2.split(self._views[camera][self.keys[frame]].image()))
        return decoded[camera]

    def _on_device(self, frame: int, camera: int) -> UInt8[Tensor, "3 H W"]:
        return torch.from_numpy(self._planes(frame, camera)).to(self.device)

    def decode(self, frame: int, cameras: Iterable[int]) -> None:
        """Side by side, before they are asked for one by one."""
        self._decoded(frame)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(partial(self._planes, frame), cameras))

    def pictures(self, frame: int) -> list[UInt8[Tensor, "3 H W"]]:
        self.decode(frame, cameras := range(len(self.cameras)))
        return [self.picture(frame, camera) for camera in cameras]

    def shrunk(self, frame: int, cameras: list[Camera]) -> list[Float[np.ndarray, "h w 3"]]:
        """The frame's pictures at the sizes of these cameras, from 0 to 1."""
        self.decode(frame, range(len(cameras)))
        return [self.picture_at(frame, index, camera) for index, camera in enumerate(cameras)]

    def picture_at(
        self, frame: int, index: int, camera: Camera, channel: int | None = None
    ) -> Float[np.ndarray, "h w *C"]:
        planes = self._planes(frame, index)
        picture = cv2.merge(list(planes)) if channel is None else planes[channel]
        return cv2.resize(picture, (camera.width, camera.height), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)

    def keep_for_replay(self, frame: int) -> None:
        """Each picture has a fixed lot, and the lowest lots stay: an even sample of every frame offered so far."""
        keys = sorted({*self._kept, *((frame, c) for c in range(len(self.cameras)))}, key=self._lot)[: self._capacity]
        self._kept = {key: self._kept[key] if key in self._kept else self.picture(*key) for key in keys}

    def restore_replay(self, frames: int) -> None:
        """As if so many frames had been offered."""
        keys = sorted(((f, c) for f in range(frames) for c in range(len(self.cameras))), key=self._lot)
        wanted = sorted(keys[: self._capacity])
        self._kept = {(frame, camera): self.picture(frame, camera) for frame, camera in wanted}
        self._kept = {key: self._kept[key] for key in keys[: self._capacity]}

    def _lot(self, key: tuple[int, int]) -> float:
        return (key[0] * 0.7548776662 + key[1] * 0.5698402910) % 1  # a sequence of low discrepancy

    def replay(self, draw: int) -> tuple[int, int, UInt8[Tensor, "3 H W"]]:
        """A frame, a camera and its picture."""
        (frame, camera), picture = list(self._kept.items())[int(draw * 0.6180339887 % 1 * len(self._kept))]
        return frame, camera, picture
