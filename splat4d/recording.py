"""The input type: cameras, frame numbers, and pictures that are decoded on demand."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from splat4d.camera import Camera

DEPTH_EDGE = 0.1
"""Neighbouring depths further apart than this share lie on different surfaces."""
USUAL_FPS = 30.0
"""For the formats that store no rate."""


def no_depth() -> Float[np.ndarray, "1 1"]:
    return np.zeros((1, 1))


@dataclass(frozen=True)
class View:
    """One picture. The readers may give any size: the methods resample to the camera's."""

    frame: int
    """Its number in the source, which is also its time."""
    camera: Camera
    read_image: Callable[[], UInt8[np.ndarray, "h w 3"]]
    read_depth: Callable[[], Float[np.ndarray, "h w"]] = no_depth
    read_motion: Callable[[], Float[np.ndarray, "h w"]] | None = None
    """The probability that a pixel moves."""
    depth_scale: float = 1.0
    camera_name: str = ""
    """Only a rig's cameras have names, and those that test one camera's recording."""
    read_labels: Callable[[], Int[np.ndarray, "h w"]] | None = None
    """The number of the moving object at each pixel, and 0 for the background."""
    name: str = ""
    """That of its picture file, without the extension, if it has one to itself."""
    read_scored: Callable[[], Int[np.ndarray, "h w"] | None] | None = None
    """Not 0 at the pixels of a test view that its benchmark scores, such as those that training views see too."""
    lag: float = 0
    """How long after its frame a test view was taken, in frames."""
    undistort: Callable[[np.ndarray], np.ndarray] | None = None
    """What the readers do about the lens, for a mask that was drawn on the source's own picture."""

    @property
    def time(self) -> float:
        return self.frame + self.lag if self.lag else self.frame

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

    def labels(self) -> UInt8[np.ndarray, "H W"] | None:
        return self._nearest(self.read_labels()) if self.read_labels else None

    def scored(self) -> Bool[np.ndarray, "H W"] | None:
        mask = self.read_scored() if self.read_scored else None
        return None if mask is None else self._nearest(mask) > 0

    def _nearest(self, mask: Int[np.ndarray, "h w"]) -> UInt8[np.ndarray, "H W"]:
        return cv2.resize(mask.astype(np.uint8), self.size, interpolation=cv2.INTER_NEAREST_EXACT)


@dataclass(frozen=True)
class Recording:
    source: str
    """What to call it in messages."""
    views: tuple[View, ...]
    fps: float
    up: Float[Tensor, "3"] | None = None
    """Against gravity, where the source knows it."""
    test_cameras: tuple[str, ...] = ()
    """Those that the source sets aside for evaluation."""
    posed: bool = True
    """If not, the cameras give the size of the pictures and nothing else."""
    test_views: tuple[View, ...] = ()
    """What one camera's source sets aside for evaluation. Those from other cameras have their names."""
    videos: Mapping[str, Path] = field(default_factory=dict)
    """Of a rig's cameras, for their sound."""
    in_step: bool = True
    """Whether there is reason to think that a rig's cameras started together."""

    @property
    def has_depth(self) -> bool:
        """Depth without poses is of no use."""
        return self.posed and any(view.read_depth is not no_depth for view in self.views)

    @cached_property
    def rig(self) -> dict[str, list[View]]:
        """The views of each named camera."""
        views: dict[str, list[View]] = {}
        for view in self.views:
            if view.camera_name:
                views.setdefault(view.camera_name, []).append(view)
        return views

    def select(self, indices: Iterable[int]) -> "Recording":
        return replace(self, views=tuple(self.views[row] for row in indices))

    def downscaled(self, factor: float) -> "Recording":
        return self._with_cameras(
            lambda camera: camera.resized(int(camera.width / factor), int(camera.height / factor))
        )

    def within(self, side: int) -> "Recording":
        return self._with_cameras(lambda camera: camera.within(side))

    def moved(self, new_from_old: Float[Tensor, "4 4"], scale: float) -> "Recording":
        """In another world frame: first a rigid motion, then a scale."""
        rotation, scaled = new_from_old[:3, :3], new_from_old * new_from_old.new_tensor([[scale]] * 3 + [[1]])
        up = None if self.up is None else rotation @ self.up.double()
        views = (
            replace(view, depth_scale=view.depth_scale * scale)
            for view in self._with_cameras(lambda c: c.moved(scaled)).views
        )
        return replace(self, views=tuple(views), up=up)

    def _with_cameras(self, change: Callable[[Camera], Camera]) -> "Recording":
        """A camera that stands still is changed once, and stays shared by its views."""
        changed = {key: change(camera) for key, camera in {id(v.camera): v.camera for v in self.views}.items()}
        return replace(self, views=tuple(replace(view, camera=changed[id(view.camera)]) for view in self.views))
