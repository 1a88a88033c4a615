"""A ray tracer for the demo scene. It shares nothing with the rasteriser, so its pictures can judge that one."""

from dataclasses import dataclass
from itertools import product

import numba
import numpy as np
import torch
from jaxtyping import Float, Int, UInt8

from splat4d.camera import Camera
from splat4d.demo.world import Solid

SUBPIXELS = np.array([[0.375, 0.125], [0.875, 0.375], [0.625, 0.875], [0.125, 0.625]]) - 0.5
CORNERS = np.array([(*corner, 1) for corner in product((-1, 1), repeat=3)])


@dataclass(frozen=True)
class Hits:
    depth: Float[np.ndarray, "*N"]
    solid: Int[np.ndarray, "*N"]
    point: Float[np.ndarray, "*N 3"]
    """In the solid's own axes, where it stays as the solid moves."""


def cast(solids: list[Solid], camera: Camera, pixels: Float[np.ndarray, "*N 2"]) -> Hits:
    eye, flat = camera.position.numpy(), torch.from_numpy(pixels.reshape(-1, 2))
    directions = camera.unproject(flat, torch.ones(len(flat))).numpy() - eye
    half_sizes = np.array([solid.half_size for solid in solids])
    to_unit = np.linalg.inv([solid.world_from_solid for solid in solids])[:, :3] / half_sizes[..., None]
    roundness = np.array([solid.is_round for solid in solids])
    depth, index, point = _nearest(to_unit @ [*eye, 1], to_unit, roundness, directions)
    shape = pixels.shape[:-1]
    return Hits(depth.reshape(shape), index.reshape(shape), (point * half_sizes[index]).reshape(*shape, 3))


def photograph(solids: list[Solid], camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
    return _colours(solids, camera, camera.pixel_centres().numpy())


def retouch(empty: UInt8[np.ndarray, "H W 3"], solids: list[Solid], camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
    """The same as `photograph`, from one of the background alone. Only where a mover may be is traced again."""
    touched = np.zeros(empty.shape[:2], bool)
    for solid in solids:
        if solid.part:
            corners = (CORNERS * [*solid.half_size, 1]) @ solid.world_from_solid[:3].T
            pixels = camera.project(torch.from_numpy(corners))[0].numpy().clip(min=0).astype(int)
            (left, top), (right, bottom) = pixels.min(0), pixels.max(0)
            touched[top : bottom + 1, left : right + 1] = True
    picture = empty.copy()
    picture[touched] = _colours(solids, camera, np.argwhere(touched)[:, ::-1] + 0.5)
    return picture


def _colours(solids: list[Solid], camera: Camera, pixels: Float[np.ndarray, "*N 2"]) -> UInt8[np.ndarray, "*N 3"]:
    hits = cast(solids, camera, pixels[..., None, :] + SUBPIXELS)
    looks = np.array([[*s.half_size, *s.colours[0], *s.colours[1], s.grain, s.is_round] for s in solids])
    colours = _paint(hits.solid.ravel(), hits.point.reshape(-1, 3), looks).reshape(hits.point.shape)
    return (255 * colours.mean(-2)).round().astype(np.uint8)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _nearest(eyes: np.ndarray, to_unit: np.ndarray, roundness: np.ndarray, directions: np.ndarray) -> tuple:
    """Against unit cubes and spheres. A ray that starts inside one, as in the room, meets its far side."""
    depths, indices, points = (
        np.full(len(directions), np.inf),
        np.zeros(len(directions), np.int64),
        np.zeros_like(directions),
    )
    for ray in range(len(directions)):
        u, v, w = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        for k in range(len(eyes)):
            x, y, z = eyes[k, 0], eyes[k, 1], eyes[k, 2]
            dx = to_unit[k, 0, 0] * u + to_unit[k, 0, 1] * v + to_unit[k, 0, 2] * w
            dy = to_unit[k, 1, 0] * u + to_unit[k, 1, 1] * v + to_unit[k, 1, 2] * w
            dz = to_unit[k, 2, 0] * u + to_unit[k, 2, 1] * v + to_unit[k, 2, 2] * w
            a, b = dx * dx + dy * dy + dz * dz, x * dx + y * dy + z * dz
            discriminant = b * b - a * (x * x + y * y + z * z - (1 if roundness[k] else 3))
            if discriminant < 0:
                continue
            if roundness[k]:
                enter, leave = (-b - np.sqrt(discriminant)) / a, (-b + np.sqrt(discriminant)) / a
            else:
                enter, leave = -np.inf, np.inf
                for start, step in (x, dx), (y, dy), (z, dz):
                    one, other = (-1 - start) / step, (1 - start) / step
                    enter, leave = max(enter, min(one, other)), min(leave, max(one, other))
            depth = enter if enter > 0 else leave
            if enter <= leave and 0 < depth < depths[ray]:
                depths[ray], indices[ray] = depth, k
                points[ray, 0], points[ray, 1], points[ray, 2] = x + depth * dx, y + depth * dy, z + depth * dz
    return depths, indices, points


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _paint(indices: np.ndarray, points: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Patches and fine ripples, shaded in the solid's own axes, so that a point keeps its colour as it moves."""
    colours = np.empty_like(points)
    for ray, k in enumerate(indices):
        nx, ny, nz = points[ray, 0] / looks[k, 0], points[ray, 1] / looks[k, 1], points[ray, 2] / looks[k, 2]
        if not looks[k, 10]:
            nx, ny, nz = np.trunc(nx * 1.000001), np.trunc(ny * 1.000001), np.trunc(nz * 1.000001)
        cycles = 2 * np.pi * looks[k, 9]
        x, y, z = cycles * points[ray, 0] + k, cycles * points[ray, 1] + 2 * k, cycles * points[ray, 2]
        patches = np.sin(0.8 * x + 0.3 * z + np.sin(0.37 * y)) * np.sin(0.7 * y + 0.75 * z + np.sin(0.29 * x))
        ripples = np.sin(2.3 * x + 1.1 * y - 1.7 * z + 3 * patches)
        blend = 0.5 + 0.42 * min(max(4 * patches, -1), 1) + 0.08 * ripples
        shade = 0.8 + 0.08 * nx - 0.06 * ny + 0.12 * nz
        for channel in range(3):
            colours[ray, channel] = shade * (looks[k, 3 + channel] * (1 - blend) + looks[k, 6 + channel] * blend)
    return colours
