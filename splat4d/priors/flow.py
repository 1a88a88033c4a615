"""Optical flow, and reading pictures between their pixels."""

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

FLOW_SIDE = 512
"""Longer pictures are shrunk to about this before matching."""


def grey(image: UInt8[Tensor, "3 H W"]) -> UInt8[np.ndarray, "H W"]:
    return cv2.cvtColor(cv2.merge(list(image.numpy())), cv2.COLOR_RGB2GRAY)


def optical_flow(source: UInt8[np.ndarray, "H W"], target: UInt8[np.ndarray, "H W"]) -> Float[np.ndarray, "H W 2"]:
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(int(np.log2(max(2 * max(source.shape) / FLOW_SIDE, 1)) + 0.5))
    matcher.setPatchStride(3)
    return matcher.calc(source, target, None)


def sample(picture: np.ndarray, pixels: Float[Tensor, "h w 2"], nearest: bool = False) -> Float[Tensor, "h w *C"]:
    """Zero outside the picture."""
    mode = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return torch.from_numpy(cv2.remap(picture, (pixels - 0.5).numpy(), None, mode)).float()
