"""The recording's cameras, kept with the scene so that it renders and exports without the recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.camera import Camera


@dataclass(frozen=True)
class Viewpoints:
    """A row for each of a rig's cameras, or for each frame of a video. Those that trained come first."""

    names: list[str]
    """A rig's own, and for a video the frame numbers."""
    poses: Float[Tensor, "V 4 4"]
    intrinsics: Float[Tensor, "V 3 3"]
    sizes: Int[Tensor, "V 2"]

    @staticmethod
    def of(names: list[str], cameras: Sequence[Camera]) -> "Viewpoints":
        poses, intrinsics = (
            torch.stack(m).float() for m in zip(*((c.camera_from_world, c.intrinsics) for c in cameras), strict=True)
        )
        return Viewpoints(names, poses, intrinsics, torch.tensor([(c.width, c.height) for c in cameras]))

    @staticmethod
    def overview() -> "Viewpoints":
        """One level camera that faces the subject, for a run that stored none."""
        pose = torch.tensor([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 1], [0, 0, 0, 1]])
        return Viewpoints.of(["0"], [Camera(pose, torch.tensor([[600, 0, 320], [0, 600, 240], [0, 0, 1]]), 640, 480)])

    def rows(self) -> list[Camera]:
        rows = zip(self.poses, self.intrinsics, self.sizes.tolist(), strict=True)
        return [Camera(pose, intrinsics, *size) for pose, intrinsics, size in rows]

    def cameras(self) -> dict[str, Camera]:
        return dict(zip(self.names, self.rows(), strict=True))
