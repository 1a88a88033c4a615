"""Finds a camera whose pictures do not show what the others say lies in front of it."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from motionsplicer_ns import hull
from splat4d.camera import Camera
from splat4d.errors import InputError
from splat4d.priors.stereo import local_contrast

MIN_OVERLAP = 0.3
"""The share of a camera's picture that the others must know, for it to be judged."""
FEW_CAMERAS = range(4, 13)
"""Too far apart to match texture, but enough to outvote one of them."""


def check_textures(source: str, names: Sequence[str], scores: Float[Tensor, "C"]) -> None:
    """Sound cameras have `likenesses` of 0.7 to 0.9, and one that is off by a few degrees has none."""
    if scores.nan_to_num().median() > 0.55 and (wrong := (scores < 0.25).nonzero()[:, 0].tolist()):
        _refuse(source, [names[index] for index in wrong], "what the other cameras see")


def check_silhouettes(
    source: str, names: Sequence[str], cameras: list[Camera], silhouettes: list[Bool[np.ndarray, "H W"]]
) -> None:
    if len(cameras) in FEW_CAMERAS and _explained_share(cameras, silhouettes) < 0.55:
        others = ((cameras[:i] + cameras[i + 1 :], silhouettes[:i] + silhouettes[i + 1 :]) for i in range(len(cameras)))
        if wrong := [name for name, rest in zip(names, others, strict=True) if _explained_share(*rest) > 0.85]:
            _refuse(source, wrong, "the movers that the other cameras see")


def _refuse(source: str, names: list[str], what: str) -> None:
    raise InputError(
        f"{source}: the calibration of camera {' and '.join(names)} disagrees with its pictures, which do not line up "
        f"with {what}. Calibrate it again, or leave it out with rig-data --cameras."
    )


def likenesses(
    cameras: Sequence[Camera],
    pictures: Sequence[Float[np.ndarray, "h w 3"]],
    points: Sequence[Float[Tensor, "h w 3"]],
) -> Float[Tensor, "C"]:
    """The correlation of each camera's texture with that of the others' points. NaN where too few show."""
    textures = [torch.from_numpy(local_contrast(picture, 4, 1)) for picture in pictures]
    known = [torch.cat([p, t[..., None]], -1)[~p[..., 0].isnan()] for p, t in zip(points, textures, strict=True)]
    scores = torch.full((len(cameras),), torch.nan)
    for index, (camera, texture) in enumerate(zip(cameras, textures, strict=True)):
        others = torch.cat(known[:index] + known[index + 1 :])
        cells, inside, depths = camera.pixel_indices(others[:, :3])
        cells, depths, values, size = cells[inside], depths[inside], others[inside, 3], texture.numel()
        front = depths < 1.1 * torch.full((size,), torch.inf).scatter_reduce(0, cells, depths, "amin")[cells]
        counts = cells[front].bincount(minlength=size)
        if (counts > 0).float().mean() > MIN_OVERLAP:
            predicted = cells[front].bincount(values[front], size) / counts
            scores[index] = torch.stack([predicted, texture.flatten()])[:, counts > 0].corrcoef()[0, 1]
        elif not len(cells) and len(others):
            scores[index] = 0  # it faces away from everything
    return scores


def _explained_share(cameras: list[Camera], silhouettes: list[Bool[np.ndarray, "H W"]]) -> float:
    """Of a typical camera's silhouette, by the volume that lies within all of them."""
    grid = hull.grid(cells := 80)
    points, shares = grid[hull.carve(cameras, silhouettes, grid)], []
    for camera, silhouette in zip(cameras, silhouettes, strict=True):
        indices, inside, _ = camera.pixel_indices(points)
        covered = np.zeros(silhouette.shape, np.uint8)
        covered.ravel()[indices[inside]] = 1
        reach = 2 * int(camera.intrinsics[0, 0] * hull.REACH / cells) + 3
        if silhouette.any():
            shares.append(cv2.dilate(covered, np.ones((reach, reach), np.uint8))[silhouette].mean())
    return float(np.median(shares)) if shares else 0
