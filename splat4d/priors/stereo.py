"""Depth by sweeping planes through other cameras' pictures and semi-global matching."""

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.camera import Camera
from splat4d.priors.flow import sample
from splat4d.priors.sweep_kernel import cells_of, mean_costs
from splat4d.progress import map_in_threads

NEARNESS = np.linspace(1 / 6, 1 / 0.33, 160, dtype=np.float32)
"""The planes' inverse depths. The subject is at a distance of 1."""
NEIGHBOURS = 8
SLANT, JUMP = 0.07, 2.0
"""The cost of a step of one plane between neighbouring pixels, and of any larger one."""
TOLERANCE = 0.03


def sweep(cameras: list[Camera], pictures: list[Float[np.ndarray, "h w 3"]]) -> list[Float[Tensor, "h w"]]:
    """For pictures of about 160 pixels a side, from 0 to 1."""
    features, eyes = [features_of(picture) for picture in pictures], torch.stack([c.position for c in cameras])

    def depth(index: int) -> Tensor:
        nearest = (eyes - eyes[index]).norm(dim=1).argsort()[1 : NEIGHBOURS + 1].tolist()
        costs = plane_costs(cameras[index], features[index], [(cameras[i], features[i]) for i in nearest], NEARNESS)
        return torch.from_numpy(1 / np.interp(cheapest(costs, SLANT, JUMP), range(len(NEARNESS)), NEARNESS)).float()

    return list(map_in_threads(depth, range(len(cameras)), "Finding depth"))


def agreement(cameras: list[Camera], depths: list[Float[Tensor, "h w"]]) -> list[Int[Tensor, "h w"]]:
    """How many other cameras put a surface at each pixel's point."""
    votes = []
    for index, (camera, depth) in enumerate(zip(cameras, depths, strict=True)):
        points, count = camera.unproject(camera.pixel_centres(), depth), torch.zeros(depth.shape, dtype=torch.long)
        for other in set(range(len(cameras))) - {index}:
            pixels, expected = cameras[other].project(points)
            count += (sample(depths[other].numpy(), pixels, nearest=True) - expected).abs() < TOLERANCE * expected
        votes.append(count)
    return votes


def local_contrast(picture: Float[np.ndarray, "h w 3"], reach: float, blur: float) -> Float[np.ndarray, "h w"]:
    """About 1 in size wherever there is texture, whatever the exposure."""
    shade = cv2.GaussianBlur(picture.mean(2), (0, 0), blur)
    detail = shade - cv2.GaussianBlur(shade, (0, 0), reach)
    return detail / np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), reach) + 0.01**2)


def features_of(picture: Float[np.ndarray, "h w 3"]) -> Float[np.ndarray, "h w 4"]:
    return np.dstack([1.5 * cv2.GaussianBlur(picture, (0, 0), 0.6), 0.5 * local_contrast(picture, 2, 0.6)])


def plane_costs(
    camera: Camera, own: np.ndarray, others: list[tuple[Camera, np.ndarray]], planes: Float[np.ndarray, "D"]
) -> Float[np.ndarray, "h w D"]:
    def indexed(of: Camera) -> np.ndarray:
        return of.intrinsics.numpy() - np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])

    warps, layouts, start = np.zeros((len(others), 3, 4), np.float32), np.zeros((len(others), 3), np.int64), 0
    for index, (other, _) in enumerate(others):
        pose = indexed(other) @ (other.camera_from_world @ camera.camera_from_world.inverse())[:3].numpy()
        warps[index] = np.column_stack([pose[:, :3] @ np.linalg.inv(indexed(camera)), pose[:, 3]])
        layouts[index] = start, other.width - 1, other.height - 1
        start += (other.width - 1) * (other.height - 1)
    cells = np.concatenate([cells_of(features) for _, features in others or [(camera, own)]], dtype=np.float32)
    costs = mean_costs(np.ascontiguousarray(own.transpose(2, 0, 1), np.float32), cells, layouts, warps, planes)
    return np.stack([cv2.blur(cost, (3, 3)) for cost in costs], -1)


def cheapest(costs: Float[np.ndarray, "h w D"], slant: float, jump: float) -> Float[np.ndarray, "h w"]:
    """Semi-global matching: each pixel's best index, with a fraction. Neighbours pay for differing by one, or more."""
    sums = np.zeros_like(costs)
    for axis in 0, 1:
        for direction in 1, -1:
            lines, totals = (np.moveaxis(array, axis, 0)[::direction] for array in (costs, sums))
            path = np.zeros_like(lines[0])
            for line, total in zip(lines, totals, strict=True):
                path = np.minimum(path - path.min(1, keepdims=True), jump)
                path = line + np.minimum(path, cv2.erode(path, np.ones((1, 3), np.uint8)) + slant)
                total += path
    best = sums[..., 1:-1].argmin(-1) + 1
    before, at, after = (np.take_along_axis(sums, best[..., None] + side, -1)[..., 0] for side in (-1, 0, 1))
    return best + ((before - after) / (2 * np.maximum(before + after - 2 * at, 1e-6))).clip(-0.5, 0.5)
