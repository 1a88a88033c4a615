"""The input type: cameras, frame numbers, and pictures that are decoded on demand."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from splat4d.camera import Camera

DEPTH_EDGE = 0.1
"""Neighbouring depths further apart than this share lie on different surfaces."""


@dataclass(frozen=True)
class View:
    """One picture. The readers may give any size: the methods resample to the camera's."""

    frame: int
    """Its number in the source, which is also its time."""
    camera: Camera
    read_image: Callable[[], UInt8[np.ndarray, "h w 3"]]
    read_depth: Callable[[], Float[np.ndarray, "h w"]]
    read_motion: Callable[[], Float[np.ndarray, "h w"]] | None = None
    """The probability that a pixel moves."""
    depth_scale: float = 1.0

    @property
    def size(self) -> tuple[int, int]:
        return self.camera.width, self.camera.height

    def image(self) -> UInt8[np.ndarray, "H W 3"]:
        return cv2.resize(self.read_image(), self.size, interpolation=cv2.INTER_AREA)

    def source_depth(self) -> Float[np.ndarray, "h w"]:
        """Along z, and 0 where it is not known."""
        depth = self.read_depth().astype(np.float32) * np.float32(self.depth_scale)
        return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))

    def depth(self) -> Float[np.ndarray, "H W"]:
        """Interpolated within a surface, but never across an edge or a hole."""
        source = self.source_depth()
        nearest = cv2.resize(source, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        edges = cv2.morphologyEx(source, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > DEPTH_EDGE * source
        edges = cv2.resize(edges.astype(np.uint8), self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.where(edges, nearest, cv2.resize(source, self.size))

    def motion(self) -> Float[np.ndarray, "H W"] | None:
        return cv2.resize(self.read_motion().astype(np.float32), self.size) if self.read_motion else None


@dataclass(frozen=True)
class Tracks:
    """Points followed in 3D, with a row for each view."""

    positions: Float[Tensor, "T N 3"]
    visible: Bool[Tensor, "T N"]


@dataclass(frozen=True)
class Recording:
    source: str
    """What to call it in messages."""
    views: tuple[View, ...]
    fps: float
    up: Float[Tensor, "3"] | None = None
    """Against gravity, where the source knows it."""
    tracks: Tracks | None = None

    def select(self, indices: Iterable[int]) -> "Recording":
        rows = list(indices)
        tracks = self.tracks and Tracks(self.tracks.positions[rows], self.tracks.visible[rows])
        return replace(self, views=tuple(self.views[row] for row in rows), tracks=tracks)

    def downscaled(self, factor: float) -> "Recording":
        cameras = (view.camera.resized(*(int(side / factor) for side in view.size)) for view in self.views)
        return replace(self, views=tuple(replace(v, camera=c) for v, c in zip(self.views, cameras, strict=True)))

    def moved(self, new_from_old: Float[Tensor, "4 4"], scale: float) -> "Recording":
        """In another world frame: first a rigid motion, then a scale."""
        old_from_new, rotation = torch.linalg.inv(new_from_old), new_from_old[:3, :3]

        def move(view: View) -> View:
            pose = view.camera.camera_from_world.double() @ old_from_new
            pose[:3, 3] *= scale
            return replace(
                view, camera=replace(view.camera, camera_from_world=pose), depth_scale=view.depth_scale * scale
            )

        tracks = self.tracks and replace(
            self.tracks, positions=((self.tracks.positions.double() @ rotation.T + new_from_old[:3, 3]) * scale).float()
        )
        up = None if self.up is None else rotation @ self.up.double()
        return replace(self, views=tuple(map(move, self.views)), up=up, tracks=tracks)
