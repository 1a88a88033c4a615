"""An object that hardly moves for a whole window has no mask there. It takes its number from the next window."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from splat4d.camera import Camera
from splat4d.scene.gaussians import Gaussians4D, joined
from splat4d.scene.windows import Piece

FAINT = 0.05
REACH = 6
"""In pixels: Gaussians further apart say nothing of each other."""
FOUND = 0.3
"""The share of an object that must be there as background."""
HOPS, VOTERS = 12, 13


def with_parked(
    piece: Piece, other: Piece, background: Gaussians4D, camera: Camera, seam: float, end: float
) -> Piece | None:
    """`other` lies across that seam, which `camera` filmed. The piece's frames run from there to `end`."""
    gaussians, known = piece.over(background), other.over(background)
    points, solid = _places(known, seam)
    points, parts = points[solid], known.parts[solid]
    times = np.linspace(seam, end, HOPS + 1).tolist()
    if not (parked := _unmasked(gaussians, points, parts, camera, times[HOPS // 3])):
        return None

    # From hop to hop, each Gaussian that comes to life goes with the nearest that has been settled.
    claimed, settled = gaussians.parts.clone(), gaussians.parts > 0
    for time, later in zip(times, [*times[1:], end], strict=True):
        places, solid = _places(gaussians, time)
        if time != seam:
            points, parts = places[solid & settled], claimed[solid & settled]
        new = ~settled & (gaussians.alive(time) | ((gaussians.times[:, 0] - time).abs() < abs(later - time) / 2))
        nearest = _nearest(points, parts, places[new], camera)
        claimed[new] = nearest * torch.isin(nearest, parts.new_tensor(parked))
        settled |= new
    shared, gaussians = len(gaussians) - len(piece.parts), replace(gaussians, parts=claimed)
    taken = claimed[:shared].nonzero()[:, 0]
    own = joined([gaussians[taken], gaussians[torch.arange(shared, len(gaussians))]])
    replaced = torch.cat([piece.replaced, piece.kept(background)[taken]])
    return replace(piece, table=own.table, parts=own.parts, replaced=replaced)


def _unmasked(
    gaussians: Gaussians4D, points: Float[Tensor, "n 3"], parts: Int[Tensor, "n"], camera: Camera, time: float
) -> list[int]:
    """The objects among these points whose place the Gaussians still fill at that time, but as background."""
    places, solid = _places(gaussians, time)
    lost = _nearest(places[solid], gaussians.parts[solid], points[parts > 0], camera) == 0
    shares = parts[parts > 0].bincount(lost.float()) / parts[parts > 0].bincount()
    return (shares > FOUND).nonzero()[:, 0].tolist()


def _places(gaussians: Gaussians4D, frame: float) -> tuple[Float[Tensor, "N 3"], Bool[Tensor, "N"]]:
    """And which of them show."""
    moment = gaussians.at(frame)
    return moment.means, moment.alive & (moment.opacities > FAINT)


def _nearest(
    among: Float[Tensor, "n 3"], parts: Int[Tensor, "n"], points: Float[Tensor, "m 3"], camera: Camera
) -> Int[Tensor, "m"]:
    """For each point, the commonest part among its neighbours, or -1 if none is within reach."""
    distances, rows = map(torch.from_numpy, KDTree(among.numpy()).query(points.numpy(), VOTERS, workers=-1))
    reach = REACH * (points - camera.position).norm(dim=1, keepdim=True) / camera.intrinsics[0, 0]
    votes = torch.cat([parts, parts.new_tensor([-1])])[rows.where(distances < reach, len(parts))]
    return votes.gather(1, (votes[:, :, None] == votes[:, None]).sum(2).mul(votes >= 0).argmax(1, keepdim=True))[:, 0]
