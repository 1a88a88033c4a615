"""How a scene's parts move as wholes. A single video's parts have centres alone; a rig's also turn, and have joints."""

import math
from dataclasses import dataclass
from itertools import groupby

import roma
import torch
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.scene import Scene
from splat4d.scene.skin import Motion, Skin, carry, continuous, transforms

SMOOTHING = 2
"""Frames over which a video's centres are averaged."""
BRIEF = 8
"""A duration, in frames."""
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
    count = len(scene.hierarchy.parents)
    if scene.skin:
        sums = torch.zeros(count, 4).index_add_(0, scene.gaussians.parts, _weighted(scene.gaussians))
        masses = sums[:, 3].clamp(min=1e-9)
        return Skeleton(*_skinned(scene.skin, scene.gaussians, sums[:, :3] / masses[:, None]), masses)
    stretches = groupby(scene.frames, lambda frame: scene.windows.index_at(frame) if scene.windows else 0)
    sums = torch.cat([_sums(scene.piece(number), torch.tensor([*frames]), count) for number, frames in stretches])
    masses = sums[..., 3].sum(0).clamp(min=1e-9)
    centres = sums[..., :3].sum(0) / masses[:, None]
    sums = torch.from_numpy(gaussian_filter1d(sums.numpy(), SMOOTHING, 0, mode="constant"))
    paths = (sums[..., :3] + 1e-3 * centres) / (sums[..., 3:] + 1e-3)
    paths[:, 0] = centres[0]
    upright = roma.identity_quat(paths.shape[:2])
    return Skeleton(Motion(centres, upright, paths - centres), Motion(centres, upright, 0 * paths), masses)


def _weighted(gaussians: Gaussians4D) -> Float[Tensor, "N 4"]:
    """Each one's mean and a 1, times its opacity."""
    return torch.cat([gaussians.means, torch.ones(len(gaussians), 1)], 1) * gaussians.opacity_logits.sigmoid()


def _sums(gaussians: Gaussians4D, frames: Int[Tensor, "T"], parts: int) -> Float[Tensor, "T Q 4"]:
    """Of each part's weighted means at each frame. A brief Gaussian counts wholly in one, to save time."""
    durations, sums = gaussians.log_durations.exp(), torch.zeros(len(frames), parts, 4)
    is_brief = (durations[:, 0] < BRIEF) | (gaussians.parts == 0)
    rows = (gaussians.times[:, 0] - frames[0]).round().clamp(-1, len(frames)).long()
    counted = (
        (is_brief & (rows >= 0) & (rows < len(frames)))[:, None] * math.sqrt(2 * math.pi) * durations.clamp(max=BRIEF)
    )
    sums.view(-1, 4).index_add_(
        0, rows.clamp(0, len(frames) - 1) * parts + gaussians.parts, counted * _weighted(gaussians)
    )
    lasting = gaussians[(~is_brief).nonzero()[:, 0]]
    for row, frame in enumerate(frames.tolist() if len(lasting) else ()):
        moment = lasting.at(frame)
        places = torch.cat([moment.means, torch.ones(len(lasting), 1)], 1)
        sums[row].index_add_(0, lasting.parts, places * (moment.opacities * moment.alive)[:, None])
    return sums


def _skinned(skin: Skin, gaussians: Gaussians4D, centres: Float[Tensor, "Q 3"]) -> tuple[Motion, Motion]:
    movers = gaussians[torch.arange(len(gaussians) - skin.handles.shape[1], len(gaussians))]
    hierarchy, history, owners = skin.hierarchy, transforms(*vars(skin.motion).values()), skin.owners
    offsets = torch.cat([movers.means - centres[movers.parts], torch.ones(len(movers), 1)], 1)
    points = _weighted(movers)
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
