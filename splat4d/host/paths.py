"""nerfstudio's camera paths, with time that advances."""

from typing import Any

import numpy as np
import torch
from nerfstudio.cameras import camera_paths
from nerfstudio.cameras.cameras import Cameras, CameraType

from splat4d.errors import InputError


def interpolated(cameras: Cameras, steps: int, order_poses: bool) -> Cameras:
    """Time passes through the cameras' own times. nerfstudio would drop them, and the picture's size too."""
    if len(cameras) < 2:
        raise InputError("interpolate needs two views, and there is one. Try --pose-source train, or ns-render spiral.")
    path = camera_paths.get_interpolated_camera_path(cameras, steps, order_poses)
    times = cameras.times[:, 0].numpy()
    path.times = torch.from_numpy(np.linspace(times[:-1], times[1:], steps, axis=1)).reshape(-1, 1)
    path.width, path.height = cameras.width[:1].repeat(len(path), 1), cameras.height[:1].repeat(len(path), 1)
    return path


def from_json(description: dict[str, Any], recording_seconds: float) -> Cameras:
    """A path that sets no times plays at the recording's own speed. The viewer writes zeros where none were set."""
    path = camera_paths.get_path_from_json(description)
    if path.camera_type[0] != CameraType.PERSPECTIVE.value:
        raise InputError(
            f"The camera path is {description['camera_type']}, but splat4d renders perspective cameras only."
        )
    overridden = any(keyframe.get("override_time_enabled") for keyframe in description.get("keyframes", []))
    if path.times is None or not (overridden or path.times.any()):
        path.times = torch.arange(len(path))[:, None] * (description["seconds"] / len(path) / recording_seconds)
    return path
