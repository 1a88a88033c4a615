"""The one camera convention: OpenCV axes (x right, y down, z forward), pixel centres at index + 0.5."""

from dataclasses import dataclass, replace

import numpy as np
import roma
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

NEAR = 0.01
LENS = [0, 1, 0, 1], [0, 1, 2, 2]
"""Where fx, fy, cx and cy stand in an intrinsic matrix."""
USUAL_FOCAL = 0.9
"""In longer sides of the picture."""


@dataclass(frozen=True)
class Camera:
    camera_from_world: Float[Tensor, "4 4"]
    intrinsics: Float[Tensor, "3 3"]
    width: int
    height: int
    near: float = NEAR
    """Gaussians at less than this depth are not drawn."""

    @staticmethod
    def unknown(width: int, height: int) -> "Camera":
        """At the origin, with the lens of an ordinary phone."""
        focal = USUAL_FOCAL * max(width, height)
        intrinsics = torch.tensor([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]], dtype=torch.float64)
        return Camera(torch.eye(4, dtype=torch.float64), intrinsics, width, height)

    @property
    def position(self) -> Float[Tensor, "3"]:
        return -self.camera_from_world[:3, 3] @ self.camera_from_world[:3, :3]

    def to(self, device: torch.device | str) -> "Camera":
        """In float32, on that device."""
        pose, intrinsics = (
            matrix.to(device, torch.float32).contiguous() for matrix in (self.camera_from_world, self.intrinsics)
        )
        return replace(self, camera_from_world=pose, intrinsics=intrinsics)

    def resized(self, width: int, height: int) -> "Camera":
        stretch = self.intrinsics.new_tensor([[width / self.width], [height / self.height], [1]])
        return replace(self, intrinsics=stretch * self.intrinsics, width=width, height=height)

    def halved(self) -> "Camera":
        """Each pixel covers two by two. An odd last row or column is dropped."""
        return replace(self, width=self.width // 2 * 2, height=self.height // 2 * 2).resized(
            self.width // 2, self.height // 2
        )

    def cropped(self, left: int, top: int, right: int, bottom: int) -> "Camera":
        intrinsics = self.intrinsics.clone()
        intrinsics[0, 2] -= left
        intrinsics[1, 2] -= top
        return replace(self, intrinsics=intrinsics, width=right - left, height=bottom - top)

    def moved(self, new_from_old: Float[Tensor, "4 4"]) -> "Camera":
        """In another world frame, which may have other units."""
        pose = self.camera_from_world.double().cpu() @ new_from_old.double().inverse()
        pose[:3] *= new_from_old[:3, 0].norm()
        return replace(self, camera_from_world=pose)

    def swung(self, turn: Float[Tensor, "3"], pivot: Float[Tensor, "3"]) -> "Camera":
        """Round a point, by a rotation vector. Both are in its own axes."""
        rotation = roma.rotvec_to_rotmat(turn)
        swing = roma.Rigid(rotation, pivot - rotation @ pivot).to_homogeneous()
        return replace(self, camera_from_world=swing @ self.camera_from_world)

    def within(self, side: int) -> "Camera":
        """Shrunk, if need be, to at most this many pixels on its longer side."""
        factor = max(self.width, self.height, side) / side
        return self.resized(round(self.width / factor), round(self.height / factor))

    def pixel_centres(self) -> Float[Tensor, "H W 2"]:
        columns, rows = (torch.arange(size).to(self.intrinsics) + 0.5 for size in (self.width, self.height))
        return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)

    def project(self, points: Float[Tensor, "*N 3"]) -> tuple[Float[Tensor, "*N 2"], Float[Tensor, "*N"]]:
        """Pixel positions, and depths along z."""
        projection = self.intrinsics @ self.camera_from_world[:3]
        seen = points @ projection[:, :3].T + projection[:, 3]
        return seen[..., :2] / seen[..., 2:], seen[..., 2]

    def pixel_indices(
        self, points: Float[Tensor, "N 3"]
    ) -> tuple[Int[Tensor, "N"], Bool[Tensor, "N"], Float[Tensor, "N"]]:
        """Into the flattened picture, and 0 for points out of view; which are in view; and their depths."""
        pixels, depths = self.project(points)
        x, y = pixels.T
        inside = (depths > self.near) & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return torch.where(inside, y.long() * self.width + x.long(), 0), inside, depths

    def unproject(self, pixels: Float[Tensor, "*N 2"], depths: Float[Tensor, "*N"]) -> Float[Tensor, "*N 3"]:
        across = (pixels - self.intrinsics[:2, 2]) / self.intrinsics.diagonal()[:2] * depths[..., None]
        return torch.cat([across, depths[..., None]], -1) @ self.camera_from_world[:3, :3] + self.position


def pinholes(
    camera_from_world: Float[np.ndarray, "T 4 4"], lenses: Float[np.ndarray, "#T 4"], width: int, height: int
) -> list[Camera]:
    """A lens is fx, fy, cx, cy."""
    intrinsics = np.tile(np.eye(3), (len(camera_from_world), 1, 1))
    intrinsics[:, LENS[0], LENS[1]] = lenses
    pairs = zip(torch.tensor(camera_from_world), torch.from_numpy(intrinsics), strict=True)
    return [Camera(pose, matrix, width, height) for pose, matrix in pairs]


def flip_axes(world_from_camera: Float[Tensor, "*N R 4"]) -> Float[Tensor, "*N R 4"]:
    """Between our camera axes and OpenGL's (y up, z back), either way."""
    return world_from_camera * world_from_camera.new_tensor([1, -1, -1, 1])
