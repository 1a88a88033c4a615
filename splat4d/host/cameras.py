"""Between our cameras and nerfstudio's, which have OpenGL axes and a time from 0 to 1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import roma
import torch
from nerfstudio.cameras.cameras import Cameras

from splat4d.camera import Camera, flip_axes

if TYPE_CHECKING:
    from splat4d.recording import View
    from splat4d.splits import Splits

SOURCE_FRAME, CORRECTION = "source_frame", "correction"
"""Keys in the `Cameras.metadata` of the recording's own cameras. The correction is negative where there is none."""


def to_nerfstudio(views: Sequence["View"], splits: "Splits") -> Cameras:
    span, keys = splits.span, [splits.correction_key(view) for view in views]
    poses = torch.stack([view.camera.camera_from_world for view in views])
    intrinsics = torch.stack([view.camera.intrinsics for view in views]).float()
    frames = torch.tensor([[view.time] for view in views])
    return Cameras(
        camera_to_worlds=flip_axes(torch.linalg.inv(poses))[:, :3].float(),
        fx=intrinsics[:, 0, 0],
        fy=intrinsics[:, 1, 1],
        cx=intrinsics[:, 0, 2],
        cy=intrinsics[:, 1, 2],
        width=torch.tensor([view.camera.width for view in views]),
        height=torch.tensor([view.camera.height for view in views]),
        times=(frames - span[0]) / max(span[1] - span[0], 1),
        metadata={SOURCE_FRAME: frames, CORRECTION: torch.tensor([[-1 if key is None else key] for key in keys])},
    )


def from_nerfstudio(camera: Cameras) -> Camera:
    """Of a single camera."""
    world_from_camera = torch.eye(4)
    world_from_camera[:3] = flip_axes(camera.camera_to_worlds.reshape(3, 4))
    intrinsics = camera.get_intrinsics_matrices().reshape(3, 3)
    return Camera(torch.linalg.inv(world_from_camera), intrinsics, int(camera.width), int(camera.height))


def along_ray(origin: Sequence[float], direction: Sequence[float]) -> Camera:
    """With a single, narrow pixel."""
    pose = torch.eye(4)
    pose[:3, :3] = roma.rigid_vectors_registration(pose.new_tensor([direction]), pose[2:3, :3])
    pose[:3, 3] = -pose[:3, :3] @ pose.new_tensor(origin)
    return Camera(pose, torch.tensor([[500, 0, 0.5], [0, 500, 0.5], [0, 0, 1]]), 1, 1)
