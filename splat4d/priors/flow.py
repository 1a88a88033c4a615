"""Optical flow, and reading pictures between their pixels."""

import zlib
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from splat4d.priors import pixel_kernels
from splat4d.progress import map_in_threads

FLOW_SIDE = 512
"""Longer pictures are shrunk to about this before matching."""
_waiting: dict[object, dict[tuple[int, int], Tensor]] = {}
"""The flows matched last, by their pictures, until they are asked for again: preparation and training need the same."""


def grey(image: UInt8[Tensor, "3 H W"]) -> UInt8[np.ndarray, "H W"]:
    return cv2.cvtColor(cv2.merge(list(image.numpy())), cv2.COLOR_RGB2GRAY)


def _halvings(shape: Sequence[int]) -> int:
    return int(np.log2(max(2 * max(shape) / FLOW_SIDE, 1)) + 0.5)


def optical_flow(source: UInt8[np.ndarray, "H W"], target: UInt8[np.ndarray, "H W"]) -> Float[np.ndarray, "H W 2"]:
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(_halvings(source.shape))
    matcher.setPatchStride(3)
    return matcher.calc(source, target, None)


def sample(picture: np.ndarray, pixels: Float[Tensor, "h w 2"], nearest: bool = False) -> Float[Tensor, "h w *C"]:
    """Zero outside the picture."""
    mode = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return torch.from_numpy(cv2.remap(picture, (pixels - 0.5).numpy(), None, mode)).float()


def sample_points(picture: np.ndarray, pixels: Float[Tensor, "N 2"]) -> Float[Tensor, "N *C"]:
    """OpenCV takes neither an empty grid nor one with 32,767 cells a side."""
    grid = torch.nn.functional.pad(pixels, (0, 0, 0, 256 - len(pixels) % 256)).view(-1, 256, 2)
    return sample(picture, grid).flatten(0, 1)[: len(pixels)]


class Flows:
    """From each frame to both its neighbours, kept at the size at which they were matched."""

    def __init__(self, greys: Sequence[UInt8[np.ndarray, "H W"]], keep: bool = False) -> None:
        """With `keep`, the next `Flows` takes these over if it is of the same pictures."""
        height, width = greys[0].shape
        self._size, kept = (width, height), [side >> _halvings((width, height)) for side in (width, height)]
        pairs = [(index + side, index + 1 - side) for index in range(len(greys) - 1) for side in (0, 1)]

        def match(pair: tuple[int, int]) -> Tensor:
            flow = optical_flow(greys[pair[0]], greys[pair[1]])
            return torch.from_numpy(cv2.resize(flow, kept, interpolation=cv2.INTER_AREA)).half()

        identity = self._size, *(zlib.crc32(picture.tobytes()) for picture in greys)
        waiting = _waiting.get(identity)
        _waiting.clear()
        self._flows = waiting or dict(zip(pairs, map_in_threads(match, pairs, "Matching frames"), strict=True))
        if keep:
            _waiting[identity] = self._flows

    def between(self, index: int, neighbour: int) -> Float[np.ndarray, "H W 2"]:
        return cv2.resize(self._flows[index, neighbour].float().numpy(), self._size)

    def follow(
        self, index: int, neighbour: int, pixels: Float[Tensor, "h w 2"]
    ) -> tuple[Float[Tensor, "h w 2"], Bool[Tensor, "h w"]]:
        """Where these pixels lie in the neighbouring frame, and whether they can be seen there."""
        there, back = (self._flows[pair].float().numpy() for pair in ((index, neighbour), (neighbour, index)))
        landed, kept = pixel_kernels.follow(there, back, self._size, pixels.reshape(-1, 2).contiguous().numpy())
        return torch.from_numpy(landed).view(pixels.shape), torch.from_numpy(kept).view(pixels.shape[:-1])


def squared(offsets: Float[Tensor, "*N 2"]) -> Float[Tensor, "*N"]:
    return offsets[..., 0] ** 2 + offsets[..., 1] ** 2
