"""The paper's first masks: SAM segments a difference image, and SAM2 carries its masks from camera to camera."""

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from motionsplicer_ns import change
from motionsplicer_ns.footage import RigFootage
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.camera import Camera
from splat4d.priors.cache import cached

MOST_MASKS = 8
BRIGHTENING = 3


def sam_masks(
    footage: RigFootage, cameras: list[Camera], settings: MotionSplicerSettings
) -> list[Int[np.ndarray, "H W"]]:
    first = footage.shrunk(0, cameras)

    def changes(frame: int) -> list[np.ndarray]:
        return [change.changed(*pair) for pair in zip(first, footage.shrunk(frame, cameras), strict=True)]

    anchor = max(change.later_frames(footage), key=lambda frame: sum(mask.sum() for mask in changes(frame)))
    moved = changes(anchor)
    start = int(np.argmax([_pieces(mask) for mask in moved]))
    if settings.difference_image:
        images = [BRIGHTENING * np.abs(a - b) for a, b in zip(first, footage.shrunk(anchor, cameras), strict=True)]
        interest = cv2.distanceTransform(moved[start].astype(np.uint8), cv2.DIST_L2, 3) - 2
    else:
        images, interest = first, np.random.default_rng(0).random(moved[start].shape, np.float32)
    if interest.max() <= 0:
        return [np.zeros(mask.shape, np.int64) for mask in moved]
    order = tour(torch.stack([camera.position for camera in cameras]), start)
    video = [cv2.convertScaleAbs(images[index], alpha=255) for index in order]

    def compute() -> list[np.ndarray]:
        from splat4d.priors import sam  # transformers takes seconds to import

        labels = sam.segment(settings.sam_model, video[0], interest, MOST_MASKS, footage.device)
        if not labels.any():
            return [np.zeros(image.shape[:2], np.int64) for image in video]
        return sam.propagate(settings.sam2_model, video, labels, footage.device)

    masks = cached("masks", (settings.sam_model, settings.sam2_model, MOST_MASKS), [*video, interest], compute)
    return [masks[place] for place in np.argsort(order)]


def _pieces(mask: np.ndarray) -> float:
    """Highest for a camera that sees many movers large and apart."""
    return float(np.sqrt(cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]).sum())


def tour(positions: Float[Tensor, "C 3"], start: int) -> list[int]:
    """Always on to the nearest camera that is left."""
    distances, order = torch.cdist(positions, positions), [start]
    while len(order) < len(positions):
        distances[:, order[-1]] = torch.inf
        order.append(int(distances[order[-1]].argmin()))
    return order
