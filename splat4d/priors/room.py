"""The room round a rig, as one surface: a distance in every direction from the middle of the cameras.

All cameras vote on it at once, and where they see nothing to match it falls back on level ground under a dome. So
cameras that are far apart still get a background that is whole, and that hides the subject from none of them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.kernels import helper, kernel, threads
from splat4d.priors.inpaint import inpaint
from splat4d.priors.stereo import cheapest, local_contrast

ROWS = 256
"""Of latitude. There are twice as many columns."""
SCALES = np.geomspace(0.8, 4, 128, dtype=np.float32)
"""The distances tried, over those of the ground and dome."""
SLANT, JUMP, PRIOR = 0.5, 8.0, 0.02
COLOUR_WEIGHT, COLOUR_SPREAD = 0.5, 0.12


@dataclass(frozen=True)
class Room:
    points: Float[Tensor, "h w 3"]
    colours: Float[Tensor, "h w 3"]
    seen: Bool[Tensor, "h w"]
    spacing: Float[Tensor, "h w"]
    """Between neighbouring points."""


def find_room(
    cameras: list[Camera],
    pictures: list[Float[np.ndarray, "H W 3"]],
    hidden: list[Bool[np.ndarray, "H W"]],
    surfaces: list[Float[Tensor, "h w 3"]],
) -> Room:
    """For pictures of about 320 pixels a side, in a frame with +z up and the subject at the origin.

    `hidden` pixels show movers. `surfaces` has each pixel's point, or NaN: it tells what else stands in the room.
    """
    eyes = np.stack([camera.position.numpy() for camera in cameras])
    middle, level = eyes.mean(0), _ground_level(_Witnesses(cameras, pictures, hidden), min(eyes[:, 2].min(), 0))
    dome = max(np.linalg.norm(eyes - middle, axis=1).max(), 1.5 * np.linalg.norm(middle))
    blocked = []
    for mask, points in zip(hidden, surfaces, strict=True):
        within = ((points - torch.from_numpy(middle)).norm(dim=2) < 0.9 * dome) & (points[..., 2] > level + 0.04)
        blocked.append(mask | (cv2.resize(within.byte().numpy(), mask.shape[::-1]) > 0))
    witnesses = _Witnesses(cameras, pictures, blocked)

    latitude, longitude = np.meshgrid(*((np.arange(n) + 0.5) * np.pi / ROWS for n in (ROWS, 2 * ROWS)), indexing="ij")
    directions = np.dstack(
        [np.sin(latitude) * np.cos(longitude), np.sin(latitude) * np.sin(longitude), np.cos(latitude)]
    )
    with np.errstate(divide="ignore"):
        ground = (middle[2] - level) / (-directions[..., 2]).clip(min=0)

    distances = np.minimum(dome * SCALES, ground[..., None]).astype(np.float32)
    costs = witnesses.costs(middle, directions, distances)
    costs += PRIOR * np.abs(np.log(SCALES))
    best = np.interp(cheapest(cv2.blur(costs, (5, 5)), SLANT, JUMP), range(len(SCALES)), SCALES)
    distance = np.minimum(dome * cv2.medianBlur(best.astype(np.float32), 5), ground)
    points = torch.from_numpy(middle + directions * distance[..., None]).float()
    colours, seen = witnesses.colours(points)
    return Room(
        points,
        torch.from_numpy(inpaint(colours, seen, 0.5)),
        torch.from_numpy(seen),
        torch.from_numpy(distance * np.pi / ROWS).float(),
    )


def _ground_level(witnesses: "_Witnesses", highest: float) -> float:
    """The height of the level plane on which the cameras agree best. In doubt, lower: it then hides less."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, 200)] * 2)
    levels = highest - np.linspace(0.02, 1, 200)
    starts = np.dstack([x, y, np.zeros_like(x)])
    costs = witnesses.costs(starts, np.array([0, 0, 1]), levels).mean((0, 1))
    return float(levels[(costs + 0.003 * levels).argmin()])


class _Witnesses:
    def __init__(self, cameras: list[Camera], pictures: list[np.ndarray], hidden: list[np.ndarray]) -> None:
        height, width = np.max([picture.shape[:2] for picture in pictures], 0)
        self._features = np.full((len(cameras), height, width, 4), np.nan, np.float32)
        for features, picture, mask in zip(self._features, pictures, hidden, strict=True):
            own = np.dstack([cv2.GaussianBlur(picture, (0, 0), 0.8), local_contrast(picture, 4, 1)])
            own[cv2.dilate(mask.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0] = np.nan
            features[: len(own), : own.shape[1]] = own
        self._projections = np.stack([(c.intrinsics @ c.camera_from_world[:3]).numpy() for c in cameras])
        self._near = cameras[0].near

    def costs(self, starts: np.ndarray, directions: np.ndarray, distances: np.ndarray) -> Float[np.ndarray, "h w D"]:
        """Along a grid of rays. They are below 0 where cameras agree, and 0 where fewer than two look."""
        starts, directions = (np.array(a, np.float32, order="C") for a in np.broadcast_arrays(starts, directions))
        distances = np.array(
            np.broadcast_to(distances, (*starts.shape[:2], distances.shape[-1])), np.float32, order="C"
        )
        sums = np.empty((threads(), distances.shape[2], 7), np.float32)
        _disagreement(len(starts), starts, directions, distances, self._projections, self._features, self._near, sums)
        return distances

    def colours(self, points: Float[Tensor, "h w 3"]) -> tuple[Float[np.ndarray, "h w 3"], Bool[np.ndarray, "h w"]]:
        """The median, as something may stand in a camera's way."""
        samples = []
        for projection, features in zip(self._projections, self._features, strict=True):
            x, y, z = np.moveaxis(points.numpy() @ projection[:, :3].T + projection[:, 3], 2, 0)
            z = np.where(z > self._near, z, np.float32(1e-6))
            samples.append(cv2.remap(features, x / z - 0.5, y / z - 0.5, cv2.INTER_LINEAR, borderValue=[np.nan] * 4))
        colours = torch.from_numpy(np.stack(samples, -1)[:, :, :3]).nanmedian(-1).values.numpy()
        return colours, np.isfinite(colours[..., 0])


@kernel
def _disagreement(
    row: int,
    thread: int,
    starts: np.ndarray,
    directions: np.ndarray,
    distances: np.ndarray,
    projections: np.ndarray,
    features: np.ndarray,
    near: float,
    scratch: np.ndarray,
) -> None:
    """Replaces each distance with its cost."""
    sums, height, width = scratch[thread], features.shape[1], features.shape[2]
    for column in range(starts.shape[1]):
        s, d, along = starts[row, column], directions[row, column], distances[row, column]
        sums[:] = 0
        for camera in range(len(projections)):
            p = projections[camera]
            x0, y0, z0 = _applied(p, s)
            dx, dy, dz = _applied(p, d)
            x0, y0, z0 = x0 + p[0, 3], y0 + p[1, 3], z0 + p[2, 3]
            for k in range(len(along)):
                x, y, z = x0 + along[k] * dx, y0 + along[k] * dy, z0 + along[k] * dz
                if z > near and 0 < x < (width - 0.01) * z and 0 < y < (height - 0.01) * z:
                    pixel = features[camera, np.uint32(y / z), np.uint32(x / z)]
                    red, green, blue, contrast = pixel[0], pixel[1], pixel[2], pixel[3]
                    if contrast == contrast:
                        terms = (
                            np.float32(1),
                            red,
                            green,
                            blue,
                            red * red + green * green + blue * blue,
                            contrast,
                            contrast * contrast,
                        )
                        for term in range(7):
                            sums[k, term] += terms[term]
        for k in range(len(along)):
            count, along[k] = sums[k, 0], 0
            if count > 1:
                correlation = (sums[k, 5] ** 2 - sums[k, 6]) / (count * (count - 1))
                variance = (sums[k, 4] - (sums[k, 1] ** 2 + sums[k, 2] ** 2 + sums[k, 3] ** 2) / count) / (
                    3 * count - 3
                )
                mismatch = min(np.sqrt(max(variance, 0)) / COLOUR_SPREAD, 1) - 0.5
                along[k] = (COLOUR_WEIGHT * mismatch - correlation) * count / (count + 2)


@helper
def _applied(matrix: np.ndarray, v: np.ndarray) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * v[0] + matrix[0, 1] * v[1] + matrix[0, 2] * v[2],
        matrix[1, 0] * v[0] + matrix[1, 1] * v[1] + matrix[1, 2] * v[2],
        matrix[2, 0] * v[0] + matrix[2, 1] * v[1] + matrix[2, 2] * v[2],
    )
