"""Candidates for the outline of the object at a rough mask: from SAM2, or from motion alone."""

from collections.abc import Callable, Mapping

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import binary_fill_holes

from splat4d.prepare.reel import Reel

Mask = Bool[np.ndarray, "H W"]
Outliner = Callable[[int, Mask], tuple[Bool[np.ndarray, "C H W"], Float[np.ndarray, "C"]]]
"""From a frame's index and a rough mask to candidates, and the faith in each from 0 to 1."""
POINTS = 4


def by_sam2(name: str, reel: Reel, device: torch.device) -> Outliner:
    from splat4d.priors.sam import Prompter  # transformers takes seconds to import

    prompter = Prompter(name, reel.images, device)

    def outline(index: int, rough: Mask) -> tuple[np.ndarray, np.ndarray]:
        x, y, width, height = cv2.boundingRect(rough.view(np.uint8))
        inner = _inner_points(rough)
        boxed = np.concatenate([[[x, y], [x + width, y + height]], inner[:-2]])
        return prompter(index, np.stack([boxed, inner]), np.array([[2, 3] + [1] * (POINTS - 2), [1] * POINTS]))

    return outline


def by_motion(coarse: Mapping[int, Mask]) -> Outliner:
    def outline(index: int, rough: Mask) -> tuple[np.ndarray, np.ndarray]:
        reach = max(rough.shape) // 50
        blobs = cv2.connectedComponents(closed(coarse[index], reach).view(np.uint8))[1]
        whole = rough | np.isin(blobs, np.setdiff1d(blobs[rough], [0]))
        return binary_fill_holes(whole)[None], np.ones(1)

    return outline


def _inner_points(mask: Mask) -> Float[np.ndarray, "K 2"]:
    """Deep inside, and far from each other."""
    depths, points = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1], []
    rows, columns = np.nonzero(depths >= 0.4 * depths.max())
    depth, apart = depths[rows, columns], np.full(len(rows), 1e4)
    for _ in range(POINTS):
        best = (depth * apart).argmax()
        points.append((columns[best] + 0.5, rows[best] + 0.5))
        apart = np.minimum(apart, np.hypot(rows - rows[best], columns - columns[best]))
    return np.array(points)


def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def grown(mask: Mask, radius: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _disc(radius)) > 0


def closed(mask: Mask, radius: int) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, _disc(radius)) > 0


def opened(mask: Mask, radius: int) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _disc(radius)) > 0


def pieces(mask: Mask, least: float) -> list[Mask]:
    """Its connected pieces of at least this many pixels, the largest first."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA]
    return [labels == piece + 1 for piece in np.argsort(-areas, kind="stable") if areas[piece] >= least]
