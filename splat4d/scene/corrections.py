"""What training learnt about the recording's own cameras: a small change of pose, and a look, for each key.

The keys are a video's frames, or the places of a rig's cameras among those that trained.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera
from splat4d.scene.look import STRONGEST_TAP, Look, vignette


@dataclass(frozen=True)
class Corrections:
    keys: list[int]
    twists: Float[Tensor, "T 6"]
    """A rotation vector and a shift, in the camera's own axes."""
    log_gains: Float[Tensor, "T 3"]
    softness: Float[Tensor, "T 3"]
    """A look's taps over the square of the focal length, so that they hold at any size."""
    falloffs: Float[Tensor, "T 1"]
    """Of vignetting. The gain is that on the axis."""

    @staticmethod
    def blank(keys: list[int]) -> "Corrections":
        return Corrections(keys, *(torch.zeros(len(keys), columns) for columns in (6, 3, 3, 1)))

    @staticmethod
    def stored(state: dict[str, Any]) -> "Corrections":
        """Formats 1 to 3 have no softness or falloffs, and format 1 calls the keys frames."""
        keys, *tables = state.values()
        return Corrections(keys, *tables, *Corrections.blank(keys).tables[len(tables) :])

    @property
    def tables(self) -> tuple[Tensor, ...]:
        return self.twists, self.log_gains, self.softness, self.falloffs

    def to(self, device: torch.device | str) -> "Corrections":
        return Corrections(self.keys, *(table.to(device) for table in self.tables))

    def apply(self, camera: Camera, key: float) -> tuple[Camera, Look]:
        """The corrected camera and its look. A held-out frame interpolates its neighbours'."""
        place = float(np.interp(key, self.keys, range(len(self.keys))))
        before, after = int(place), min(int(place) + 1, len(self.keys) - 1)
        twist, log_gain, softness, falloff = (rows[before].lerp(rows[after], place - before) for rows in self.tables)
        taps = (softness * camera.intrinsics[0, 0] ** 2).clamp(-STRONGEST_TAP, STRONGEST_TAP)
        pose = twist_matrices(twist) @ camera.camera_from_world
        look = Look(log_gain.exp(), taps if taps.any() else None, vignette(camera, falloff[0]) if falloff else None)
        return replace(camera, camera_from_world=pose), look


def twist_matrices(twists: Float[Tensor, "*T 6"]) -> Float[Tensor, "*T 4 4"]:
    return roma.Rigid(roma.rotvec_to_rotmat(twists[..., :3]), twists[..., 3:]).to_homogeneous()
