"""An object that stands still for a whole window has no mask there. It takes its number from the next window's."""

from dataclasses import replace

import torch
from jaxtyping import Int
from scipy.spatial import KDTree
from torch import Tensor

from splat4d.camera import Camera
from splat4d.scene.gaussians import Gaussians4D, joined
from splat4d.scene.windows import Piece

FAINT = 0.05
REACH = 3
"""In pixels: a Gaussian further than this from all of the other window's belongs to none of them."""
FOUND = 0.5
"""The share of an object that must still be there, as background."""


def with_parked(piece: Piece, other: Piece, background: Gaussians4D, seam: float, camera: Camera) -> Piece:
    """`other` lies across that seam, which `camera` filmed."""
    known = other.over(background)
    moment = known.at(seam)
    solid = moment.alive & (moment.opacities > FAINT)
    points, parts = moment.means[solid], known.parts[solid]
    gaussians = piece.over(background)
    absent = parts[(parts > 0) & ~torch.isin(parts, gaussians.parts)].unique()
    if not len(absent):
        return piece

    def nearest(among: Tensor, to: Tensor) -> tuple[Tensor, Int[Tensor, "N"]]:
        distances, rows = map(torch.from_numpy, KDTree(among.numpy()).query(to.numpy(), workers=-1))
        return distances < REACH * (to - camera.position).norm(dim=1) / camera.intrinsics[0, 0], rows

    close, rows = nearest(points, gaussians.means)
    claimed = parts[rows] * (close & (gaussians.parts == 0) & torch.isin(parts[rows], absent))
    for part in claimed[claimed > 0].unique():
        if nearest(gaussians.means[claimed == part], points[parts == part])[0].float().mean() < FOUND:
            claimed[claimed == part] = 0
    if not claimed.any():
        return piece
    shared, kept = len(gaussians) - len(piece.parts), piece.kept(background)
    gaussians = replace(gaussians, parts=gaussians.parts + claimed)
    taken = claimed[:shared].nonzero()[:, 0]
    own = joined([gaussians[taken], gaussians[torch.arange(shared, len(gaussians))]])
    return replace(piece, table=own.table, parts=own.parts, replaced=torch.cat([piece.replaced, kept[taken]]))
