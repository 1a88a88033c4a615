"""How a scene's parts move as wholes. A single video's parts have centres alone; a rig's also turn, and have joints."""

from dataclasses import dataclass

import roma
import torch
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.scene import Scene
from splat4d.scene.skin import Motion, Skin, carry, continuous, transforms

SMOOTHING = 2
"""Frames over which a video's centres are averaged."""
JOINT_REACH = 0.06


@dataclass(frozen=True)
class Skeleton:
    """On the CPU, with a column for each part."""

    bodies: Motion
    """The rigid motion nearest to each part's own, about its centre."""
    joints: Motion
    """Where each part's parent carries its pivot. A root's stands still."""
    masses: Float[Tensor, "Q"]


def skeleton_of(scene: Scene) -> Skeleton:
    scene = scene.to("cpu")
    gaussians, count = scene.gaussians, len(scene.hierarchy.parents)
    parts, opacities = gaussians.parts.long(), gaussians.opacity_logits[:, 0].sigmoid()
    masses = parts.bincount(opacities, count).float().clamp(min=1e-9)
    centres = torch.zeros(count, 3).index_add_(0, parts, gaussians.means * opacities[:, None]) / masses[:, None]
    if scene.skin:
        return Skeleton(*_skinned(scene.skin, gaussians, centres), masses)
    paths = _paths(gaussians, centres)
    upright = roma.identity_quat(paths.shape[:2])
    return Skeleton(Motion(centres, upright, paths - centres), Motion(centres, upright, 0 * paths), masses)


def _paths(gaussians: Gaussians4D, centres: Float[Tensor, "Q 3"]) -> Float[Tensor, "T Q 3"]:
    """The mean of the Gaussians that live about each frame."""
    start, frames = gaussians.harmonics.start, int(gaussians.harmonics.stop - gaussians.harmonics.start) + 1
    cells = (gaussians.times[:, 0] - start).round().clamp(0, frames - 1).long() * len(centres) + gaussians.parts
    weighted = torch.cat([gaussians.means, torch.ones(len(gaussians), 1)], 1) * gaussians.opacity_logits.sigmoid()
    sums = torch.zeros(frames * len(centres), 4).index_add_(0, cells, weighted).view(frames, -1, 4)
    sums = torch.from_numpy(gaussian_filter1d(sums.numpy(), SMOOTHING, 0, mode="constant"))
    paths = (sums[..., :3] + 1e-3 * centres) / (sums[..., 3:] + 1e-3)
    paths[:, 0] = centres[0]
    return paths


def _skinned(skin: Skin, gaussians: Gaussians4D, centres: Float[Tensor, "Q 3"]) -> tuple[Motion, Motion]:
    movers = gaussians[torch.arange(len(gaussians) - skin.handles.shape[1], len(gaussians))]
    hierarchy, history, owners = skin.hierarchy, transforms(*vars(skin.motion).values()), skin.owners
    offsets = torch.cat([movers.means - centres[movers.parts], torch.ones(len(movers), 1)], 1)
    points = torch.cat([movers.means, torch.ones(len(movers), 1)], 1) * movers.opacity_logits.sigmoid()
    moments = torch.zeros(history.shape[1], 4, 4).index_add_(0, owners, points[:, :, None] * offsets[:, None])
    products = history[..., :12].unflatten(-1, (3, 4)) @ moments
    sums = torch.zeros(len(history), len(centres), 3, 4).index_add_(1, hierarchy.part_of_handle, products)
    weights = torch.zeros(len(centres)).index_add_(0, hierarchy.part_of_handle, moments[:, 3, 3])
    rotations = continuous(roma.rotmat_to_unitquat(roma.special_procrustes(sums[..., :3] + 1e-9 * torch.eye(3))))
    shifts = (sums[..., 3] + 1e-9 * centres) / (weights[:, None] + 1e-9) - centres
    rotations[:, 0], shifts[:, 0] = roma.identity_quat(), 0

    # A parent may bend, so the pivot goes with the handles near to it.
    pivots, foreign = hierarchy.pivots, hierarchy.part_of_handle != hierarchy.parents[:, None]
    nearness = (moments[:, 3, 3] + 1e-9).log() - 0.5 * (torch.cdist(pivots, skin.motion.centres) / JOINT_REACH) ** 2
    carried = carry((nearness - 1e6 * foreign).softmax(1) @ history, pivots) - pivots
    joints = Motion(pivots, rotations[:, hierarchy.parents], carried * (hierarchy.parents > 0)[:, None])
    # Some sides have more Gaussians than others, so the middle of the box round a part is the better centre.
    middles = centres.clone()
    for part in movers.parts[movers.parts > 0].unique():
        own = movers[(movers.parts == part).nonzero()[:, 0]]
        solid = own.means[own.opacity_logits[:, 0] >= own.opacity_logits.median()]
        middles[part] = solid.quantile(torch.tensor([0.02, 0.98]), 0).mean(0)
    return Motion(middles, rotations, carry(transforms(centres, rotations, shifts), middles) - middles), joints
