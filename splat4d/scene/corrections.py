"""What training learnt about the recording's own cameras: a small change of pose, and an exposure, for each key.

The keys are a video's frames, or the places of a rig's cameras among those that trained.
"""

from dataclasses import dataclass, replace

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera


@dataclass(frozen=True)
class Corrections:
    keys: list[int]
    twists: Float[Tensor, "T 6"]
    """A rotation vector and a shift, in the camera's own axes."""
    log_gains: Float[Tensor, "T 3"]

    def to(self, device: torch.device | str) -> "Corrections":
        return replace(self, twists=self.twists.to(device), log_gains=self.log_gains.to(device))

    def apply(self, camera: Camera, key: float) -> tuple[Camera, Float[Tensor, "3"]]:
        """The corrected camera and its gain. A held-out frame interpolates its neighbours'."""
        place = float(np.interp(key, self.keys, range(len(self.keys))))
        before, after = int(place), min(int(place) + 1, len(self.keys) - 1)
        twist, log_gain = (rows[before].lerp(rows[after], place - before) for rows in (self.twists, self.log_gains))
        return replace(camera, camera_from_world=twist_matrices(twist) @ camera.camera_from_world), log_gain.exp()


def twist_matrices(twists: Float[Tensor, "*T 6"]) -> Float[Tensor, "*T 4 4"]:
    return roma.Rigid(roma.rotvec_to_rotmat(twists[..., :3]), twists[..., 3:]).to_homogeneous()
