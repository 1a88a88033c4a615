"""The moving objects of every frame."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import cv2
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

from splat4d.prepare.coarse import CoarseMasks
from splat4d.prepare.instances import Instances, Labels
from splat4d.prepare.outlines import Mask, by_motion, by_sam2
from splat4d.prepare.reel import Reel
from splat4d.priors.flow import sample
from splat4d.progress import map_in_threads

REACH = 1 / 16
"""Of the picture's side: how far from an object untraced motion is still taken as its own."""


def segment(reel: Reel, coarse: CoarseMasks, model: str | None, every: int, device: torch.device) -> list[Labels]:
    keys = reel.keyframes(every)
    moving = dict(zip(keys, map_in_threads(lambda key: coarse(key, True), keys, "Finding motion"), strict=True))
    outliner = by_sam2(model, reel, device) if model and any(map(np.any, moving.values())) else by_motion(moving)
    return fill_in(reel, Instances(reel, moving, outliner).find(), coarse)


def fill_in(reel: Reel, keyframes: Mapping[int, Labels], coarse: CoarseMasks | None = None) -> list[Labels]:
    """Each pixel takes its label from the nearer keyframe to which flow can trace it."""

    def carried(key: int, last: int) -> Iterator[tuple[int, Labels, Mask]]:
        for index, origins, traced in reel.origins(key, last):
            yield index, sample(keyframes[key], origins, nearest=True).byte().numpy(), traced.numpy()

    def between(ends: tuple[int, int]) -> dict[int, Labels]:
        found: dict[int, list[tuple[int, Labels, Mask]]] = {index: [] for index in range(ends[0] + 1, ends[1])}
        for key, last in (ends[0], ends[1] - 1), (ends[1], ends[0] + 1):
            for index, labels, traced in carried(key, last) if key in keyframes and found else ():
                found[index].append((abs(index - key), labels, traced))
        return {
            index: _merged(sorted(sides, key=lambda side: side[0]), coarse(index, False) if coarse else None)
            for index, sides in found.items()
        }

    labels, _ = dict(keyframes), reel.flows  # matched here by every thread, and not below by one
    for part in map_in_threads(between, list(pairwise([-1, *sorted(keyframes), len(reel)])), "Carrying masks"):
        labels |= part
    return [labels[index] for index in range(len(reel))]


def _merged(sides: list[tuple[int, Labels, Mask]], moving: Mask | None) -> Labels:
    (_, near, near_traced), (_, far, far_traced) = sides[0], sides[-1]
    labels = np.where(near_traced, near, np.where(far_traced, far, near * (near == far)))
    labels = cv2.medianBlur(labels, 3)
    if moving is not None and labels.any():  # limbs that outran the flow
        distances, nearest = distance_transform_edt(labels == 0, return_indices=True)
        lost = moving & (~(near_traced & far_traced) | (near != far)) & (distances < REACH * max(labels.shape))
        labels = np.where(lost, labels[tuple(nearest)], labels)
    return labels
