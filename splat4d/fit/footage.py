"""The training frames, decoded once: five bytes a pixel."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn.functional import avg_pool2d

from splat4d.camera import Camera
from splat4d.fit.loss import Target
from splat4d.progress import map_in_threads
from splat4d.recording import Recording

DEPTH_RANGE = 0.02, 1000.0
"""In median depths. Nearer is taken as unknown; further, as in the sky, is brought in."""


@dataclass(frozen=True)
class Footage:
    frames: list[int]
    cameras: list[Camera]
    images: UInt8[Tensor, "T 3 H W"]
    depths: Float[Tensor, "T H W"]

    def __len__(self) -> int:
        return len(self.frames)

    def target(self, index: int) -> Target:
        return Target(self.images[index], self.depths[index])

    def halved(self) -> "Footage":
        images = torch.stack([halved(image) for image in self.images])
        depths = self.depths[:, : 2 * images.shape[2] : 2, : 2 * images.shape[3] : 2].contiguous()
        return Footage(self.frames, [camera.halved() for camera in self.cameras], images, depths)

    def to(self, device: torch.device) -> "Footage":
        cameras = [camera.to(device) for camera in self.cameras]
        return replace(self, cameras=cameras, images=self.images.to(device), depths=self.depths.to(device))


def halved(image: UInt8[Tensor, "3 H W"]) -> UInt8[Tensor, "3 h w"]:
    """As `Camera.halved` sees it."""
    return avg_pool2d(image.float(), 2).round().byte()


def load_footage(recording: Recording) -> Footage:
    views, (width, height) = recording.views, recording.views[0].size
    images = torch.empty(len(views), 3, height, width, dtype=torch.uint8)
    depths = torch.empty(len(views), height, width, dtype=torch.float16)
    for index, (image, depth) in enumerate(map_in_threads(lambda v: (v.image(), v.depth()), views, "Reading frames")):
        images.numpy()[index] = image.transpose(2, 0, 1)
        depths.numpy()[index] = depth.clip(max=DEPTH_RANGE[1]) * (depth > DEPTH_RANGE[0])
    return Footage([view.frame for view in views], [view.camera.to("cpu") for view in views], images, depths)


def spread(count: int, most: int) -> list[int]:
    """Up to so many indices, evenly from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()
