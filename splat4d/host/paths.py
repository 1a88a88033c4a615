"""nerfstudio's camera paths, with time that advances."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from nerfstudio.cameras import camera_paths
from nerfstudio.cameras.cameras import Cameras, CameraType

from splat4d.errors import InputError

if TYPE_CHECKING:
    from splat4d.splits import Splits


def interpolated(cameras: Cameras, steps: int, order_poses: bool) -> Cameras:
    """Time passes through the cameras' own times. nerfstudio would drop them, and the picture's size too."""
    if len(cameras) < 2:
        raise InputError("interpolate needs two views, and there is one. Try --pose-source train, or ns-render spiral.")
    path = camera_paths.get_interpolated_camera_path(cameras, steps, order_poses)
    times = cameras.times[:, 0].numpy()
    path.times = torch.from_numpy(np.linspace(times[:-1], times[1:], steps, axis=1)).reshape(-1, 1)
    path.width, path.height = cameras.width[:1].repeat(len(path), 1), cameras.height[:1].repeat(len(path), 1)
    return path


def from_json(description: dict[str, Any], splits: "Splits", start: float | None) -> Cameras:
    """A path that sets no times plays at the recording's own speed. The viewer writes zeros where none were set."""
    path = camera_paths.get_path_from_json(description)
    if path.camera_type[0] != CameraType.PERSPECTIVE.value:
        raise InputError(
            f"The camera path is {description['camera_type']}, but splat4d renders perspective cameras only."
        )
    overridden = any(keyframe.get("override_time_enabled") for keyframe in description.get("keyframes", []))
    if path.times is None or not (overridden or path.times.any()):
        play(path, description["seconds"], splits, start)
    return path


def play(path: Cameras, seconds: float, splits: "Splits", start: float | None) -> None:
    """Makes the recording run at its own speed along the path, from that frame or else its first."""
    skipped = 0 if start is None else (start - splits.span[0]) / splits.train.fps
    path.times = (
        skipped + torch.arange(len(path), dtype=torch.float64)[:, None] * (seconds / len(path))
    ) / splits.seconds
