"""The frame that training uses, whatever the recording's own: +z up, the subject at the origin, at a distance of 1."""

import numpy as np
import roma
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from splat4d.errors import InputError
from splat4d.recording import Recording, View

SAMPLED_VIEWS = 8
SKY = 50
"""What is this many times as far as the nearest tenth of a picture says nothing of the subject's distance."""
LEVEL = 0.97
"""A rig's calibration usually has a vertical axis. One with this cosine to the cameras' mean up is taken for it."""
FACING_DISTANCE = 4
"""How far cameras that all face one way are taken to look, in their mean distance from each other's middle."""


def placement(recording: Recording) -> tuple[Float[Tensor, "4 4"], float]:
    """The arguments of `Recording.moved`."""
    poses = _world_from_cameras(recording)
    eyes, axes = poses[:, :3, 3], poses[:, :3, 2]
    if recording.rig:
        centre = _meeting_point(eyes, axes)
        distance = float((eyes - centre).norm(dim=1).median())
    else:
        distance = _median_depth(recording)
        centre = (eyes + distance * axes).mean(0)
    up = mean_up(recording) if recording.up is None else recording.up.double()
    if recording.rig and recording.up is None and up.abs().max() > LEVEL * up.norm():
        up = up * (up.abs() == up.abs().max())
    rotation = torch.from_numpy(Rotation.align_vectors([0, 0, 1], up.numpy())[0].as_matrix())
    return roma.Rigid(rotation, -rotation @ centre).to_homogeneous(), 1 / distance


def mean_up(recording: Recording) -> Float[Tensor, "3"]:
    """Of the cameras."""
    return -_world_from_cameras(recording)[:, :3, 1].mean(0)


def _world_from_cameras(recording: Recording) -> Float[Tensor, "C 4 4"]:
    views = [views[0] for views in recording.rig.values()] or recording.views
    return torch.linalg.inv(torch.stack([view.camera.camera_from_world.double() for view in views]))


def _meeting_point(eyes: Float[Tensor, "C 3"], axes: Float[Tensor, "C 3"]) -> Float[Tensor, "3"]:
    """The point nearest to the optical axes, unless they are parallel or part."""
    across = torch.eye(3) - axes[:, :, None] * axes[:, None]
    ahead = (eyes + FACING_DISTANCE * (eyes - eyes.mean(0)).norm(dim=1).mean() * axes).mean(0)
    pull = (across @ (eyes - ahead)[..., None]).mean(0)[:, 0]
    point = ahead + torch.linalg.solve(across.mean(0) + 1e-3 * torch.eye(3), pull)
    return point if ((point - eyes) * axes).sum(1).median() > 0 else ahead


def _median_depth(recording: Recording) -> float:
    def medians(views: tuple[View, ...]) -> list[float]:
        depths = (view.source_depth() for view in views)
        known = (depth[depth > 0] for depth in depths if (depth > 0).mean() > 0.01)
        return [float(np.median(depth[depth < SKY * np.quantile(depth, 0.1)])) for depth in known]

    found = medians(recording.views[:: -(-len(recording.views) // SAMPLED_VIEWS)]) or medians(recording.views)
    if not found:
        raise InputError(
            f"{recording.source}: no usable depth: it is zero, negative or NaN nearly everywhere. "
            "Export it again with depth."
        )
    return float(np.median(found))
