"""Surface normals from a grid of points."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize


def grid_normals(points: Float[Tensor, "h w 3"]) -> Float[Tensor, "h w 3"]:
    """Facing the camera. Each tangent leads to the nearer neighbour, so that it does not cross an edge."""
    return normalize(torch.linalg.cross(_tangent(points, 0), _tangent(points, 1)), dim=-1)


def _tangent(points: Float[Tensor, "h w 3"], axis: int) -> Float[Tensor, "h w 3"]:
    steps = points.diff(dim=axis)
    before, after = (
        torch.cat([steps.narrow(axis, 0, 1), steps], axis),
        torch.cat([steps, steps.narrow(axis, -1, 1)], axis),
    )
    return torch.where(before.norm(dim=-1, keepdim=True) < after.norm(dim=-1, keepdim=True), before, after)
