"""Fills the holes of a picture smoothly."""

import cv2
import numpy as np
from jaxtyping import Bool, Float


def inpaint(
    values: Float[np.ndarray, "h w *C"], known: Bool[np.ndarray, "h w"], default: float
) -> Float[np.ndarray, "h w *C"]:
    """Each hole takes the mean of the smallest neighbourhood that holds enough that is known."""
    weights = np.broadcast_to(known.reshape(*known.shape, *[1] * (values.ndim - 2)), values.shape)
    if not known.any():
        return np.full_like(values, default)
    return np.where(weights, values, _spread(np.where(weights, values, np.float32(0)), weights.astype(np.float32)))


def _spread(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if min(sums.shape[:2]) <= 2:
        coarse = sums.sum((0, 1)) / weights.sum((0, 1))
    else:
        coarse = cv2.pyrUp(_spread(cv2.pyrDown(sums), cv2.pyrDown(weights)), dstsize=sums.shape[1::-1])
    return (sums + 0.05 * coarse) / (weights + 0.05)
