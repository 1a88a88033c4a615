"""The frame that training uses, whatever the recording's own: +z up, the subject at the origin, median depth 1."""

import numpy as np
import roma
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from splat4d.errors import InputError
from splat4d.recording import Recording, View

SAMPLED_VIEWS = 8


def placement(recording: Recording) -> tuple[Float[Tensor, "4 4"], float]:
    """The arguments of `Recording.moved`."""
    distance = _median_depth(recording)
    poses = torch.linalg.inv(torch.stack([view.camera.camera_from_world.double() for view in recording.views]))
    up = -poses[:, :3, 1].mean(0) if recording.up is None else recording.up.double()
    rotation = torch.from_numpy(Rotation.align_vectors([0, 0, 1], up.numpy())[0].as_matrix())
    centre = (poses[:, :3, 3] + distance * poses[:, :3, 2]).mean(0)
    return roma.Rigid(rotation, -rotation @ centre).to_homogeneous(), 1 / distance


def _median_depth(recording: Recording) -> float:
    def medians(views: tuple[View, ...]) -> list[float]:
        depths = (view.source_depth() for view in views)
        return [float(np.median(depth[depth > 0])) for depth in depths if (depth > 0).mean() > 0.01]

    found = medians(recording.views[:: -(-len(recording.views) // SAMPLED_VIEWS)]) or medians(recording.views)
    if not found:
        raise InputError(
            f"{recording.source}: no usable depth: it is zero, negative or NaN nearly everywhere. "
            "Export it again with depth."
        )
    return float(np.median(found))
