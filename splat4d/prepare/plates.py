"""The nearness (inverse depth) of what stands still, in each keyframe, and behind the movers too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float

from splat4d.camera import Camera
from splat4d.prepare.bundle import Bundle
from splat4d.prepare.cameras import nearnesses_in
from splat4d.prepare.outlines import grown
from splat4d.priors import stereo
from splat4d.priors.inpaint import inpaint
from splat4d.priors.sweep_kernel import UNSEEN

Nearness = Float[np.ndarray, "h w"]
"""NaN where it is not known."""
PLANES = 64
PARALLAXES, REACH = (5, 14, 34), 80
"""Pixels between the nearest and the furthest plane, in the frames that a keyframe is compared with; and how many
frames away they may be."""
SLANT, JUMP, CORNER_PULL = 0.05, 1.2, 0.25
TOLERANCE = 0.03
"""Of the planes' range: by so much two keyframes may differ and still agree."""
HALO = 3
"""Pixels round a mover, whose matching it spoils."""
STEEPEST = 3.0
"""The most by which a guessed nearness grows for each radian downwards: ground is seen from 18 degrees or more."""
FURTHEST = 0.02
"""In usual nearnesses."""


@dataclass(frozen=True)
class Plate:
    camera: Camera
    nearness: Nearness

    def seen_from(self, camera: Camera) -> Nearness:
        known = torch.from_numpy(np.isfinite(self.nearness))
        points = self.camera.unproject(self.camera.pixel_centres(), 1 / torch.from_numpy(self.nearness))[known]
        indices, inside, depths = camera.pixel_indices(points)
        nearest = torch.zeros(camera.height * camera.width).scatter_reduce_(0, indices, inside / depths, "amax")
        return nearest.where(nearest > 0, torch.nan).view(camera.height, camera.width).numpy()


def sweep(
    key: int, cameras: Sequence[Camera], images: Sequence[np.ndarray], moving: Sequence[np.ndarray], bundle: Bundle
) -> Nearness:
    """By matching with other frames, drawn to the corners where the picture is plain. All sizes are the cameras'."""
    camera, (corners, pixels) = cameras[key], bundle.corners.seen_in(key)
    measured = bundle.measured[corners]
    nearnesses = nearnesses_in(bundle, key, corners[measured])
    far, near = np.percentile(nearnesses, [1, 99]) if len(nearnesses) > 10 else (0.5 * bundle.usual, 1.5 * bundle.usual)
    spread = near - far + 0.05 * near
    planes = np.linspace(
        max(far - 0.3 * spread, FURTHEST * bundle.usual), near + 0.7 * spread, PLANES, dtype=np.float32
    )

    def features(index: int, hidden: float) -> np.ndarray:
        return np.where(
            moving[index][..., None], np.float32(hidden), stereo.features_of(images[index] / np.float32(255))
        )

    partners = _partners(key, cameras, float(np.ptp(planes)))
    others = [(cameras[index], features(index, UNSEEN)) for index in partners]
    costs = stereo.plane_costs(camera, features(key, -UNSEEN), others, planes)
    costs *= min(max(partners.values(), default=0) / PARALLAXES[1], 1) ** 2  # with little parallax they are noise
    sparse = np.full(costs.shape[:2], np.nan, np.float32)
    x, y = (pixels[measured] * camera.intrinsics[0, 0].item() / bundle.lenses[key, 0]).astype(int).T
    sparse[y.clip(max=camera.height - 1), x.clip(max=camera.width - 1)] = nearnesses
    guess = inpaint(sparse, np.isfinite(sparse), bundle.usual)
    costs += CORNER_PULL * np.minimum(np.abs(planes - guess[..., None]) / np.ptp(planes), 0.3)
    best = np.interp(stereo.cheapest(costs, SLANT, JUMP), range(PLANES), planes).astype(np.float32)
    return np.where(grown(moving[key], HALO), np.float32(np.nan), cv2.medianBlur(best, 3))


def _partners(key: int, cameras: Sequence[Camera], spread: float) -> dict[int, float]:
    """And the parallax in each."""
    camera, chosen = cameras[key], dict[int, float]()
    for side in range(max(key - REACH, 0), key), range(key + 1, min(key + REACH + 1, len(cameras))):
        if not side:
            continue
        baselines = torch.stack([cameras[i].position - camera.position for i in side]).norm(dim=1).numpy()
        facing = np.array([float(cameras[i].camera_from_world[2, :3] @ camera.camera_from_world[2, :3]) for i in side])
        parallaxes = baselines * spread * float(camera.intrinsics[0, 0]) + 1e-6
        drawbacks = 10 * (1 - facing) + 2 * np.abs(np.array(side) - key) / REACH
        best = (np.argmin(np.abs(np.log(parallaxes / wanted)) + drawbacks) for wanted in PARALLAXES)
        chosen |= {side[place]: float(parallaxes[place]) for place in best}
    return chosen


def consensus(key: int, plates: Mapping[int, Plate], voters: int = 12) -> Nearness:
    """The median of the nearest keyframes, where two or more of them are close to it."""
    camera, nearest = plates[key].camera, sorted(plates, key=lambda other: abs(other - key))[:voters]
    votes = torch.from_numpy(np.stack([plates[other].seen_from(camera) for other in nearest]))
    median, own = votes.nanmedian(0).values, votes[0]
    if not median.isfinite().any():
        return median.numpy()
    tolerance = TOLERANCE * float(np.ptp(np.nanpercentile(median, [2, 98])) + 0.3 * median.nanmedian())
    result = torch.full_like(median, torch.nan)
    for candidate, least in (median, min(2, len(votes))), (own, min(3, len(votes))):  # its own edges are the sharpest
        close = (votes - candidate).abs() < tolerance
        result = torch.where(close.sum(0) >= least, votes.where(close, 0).sum(0) / close.sum(0), result)
    return result.numpy()


def level_ground(camera: Camera, first: Camera) -> Nearness:
    """A guess, for want of parallax: ground that falls away from the picture's foot to a wall all round."""
    rays = camera.unproject(camera.pixel_centres(), torch.ones(camera.height, camera.width)) - camera.position
    x, down, z = (rays @ first.camera_from_world[:3, :3].T).unbind(-1)
    level, foot = x.hypot(z), first.height / 2 / first.intrinsics[1, 1]
    return torch.maximum(level + down * min(0.6 / float(foot), STEEPEST), 0.55 * rays.norm(dim=-1)).numpy()


def aligned(prediction: Nearness, reference: Nearness, still: Bool[np.ndarray, "h w"]) -> Nearness:
    """A model's prediction under the scale, the shift and the gentle warp that best meet the reference."""
    known = np.isfinite(reference) & still
    x = (prediction - np.percentile(prediction, 2)) / (np.ptp(np.percentile(prediction, [2, 98])) + 1e-9)
    if known.mean() < 0.02:
        return (0.3 + 1.4 * x.clip(0)).astype(np.float32)
    rows, y = np.stack([x[known], np.ones(known.sum())], 1), reference[known]
    weights, usual = np.ones(len(y)), np.median(y)
    for _ in range(8):
        scale, shift = np.linalg.lstsq(rows * weights[:, None], y * weights, rcond=None)[0]
        errors = np.abs(rows @ [scale, shift] - y)
        weights = 1 / np.sqrt(1 + (errors / (np.median(errors) + 1e-3 * usual)) ** 2)
    fitted = (max(scale, 0) * x + (shift if scale > 0 else usual)).astype(np.float32)
    agrees = known & (np.abs(reference - fitted) <= 4 * np.median(errors))
    warp = cv2.GaussianBlur(inpaint(reference - fitted, agrees, 0), (0, 0), max(fitted.shape) / 30)
    return np.maximum(fitted + warp, np.float32(FURTHEST * usual))
