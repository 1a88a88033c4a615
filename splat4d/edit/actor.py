"""One scene's part in an edited one: the original, an inserted run, a static splat, or an echo."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

import roma
import torch
from jaxtyping import Float, Int
from torch import Tensor

from splat4d.edit.clock import Mixture, Timing, shown
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.layer import Layer
from splat4d.scene.scene import Scene
from splat4d.scene.similarity import Similarity, restyled, scale_and_rotation, similarity, transformed
from splat4d.scene.skeleton import Skeleton
from splat4d.scene.skin import Motion, Transforms, is_there

PIECES_KEPT = 4
"""Enough for both ends of a loop to lie on seams."""


@dataclass(frozen=True)
class Role:
    """What has been done to one part."""

    number: int
    """In the edited scene."""
    timings: tuple[Timing, ...] = ()
    ghost: float = 1.0
    selected: bool = False


@dataclass(frozen=True)
class Move:
    parts: frozenset[int]
    linear: Float[Tensor, "3 3"]
    shift: Float[Tensor, "3"]


@dataclass(frozen=True)
class Group:
    """Gaussians that one layer can draw, with all that does not change over time applied to them."""

    gaussians: Gaussians4D
    binding: tuple[Int[Tensor, "K M"], Float[Tensor, "K M"]] | None = None
    stay: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Cast:
    """Parts to which the same has been done."""

    part: int
    """Any one of them."""
    groups: Callable[[int], list[Group]]
    """In a piece of the scene."""


@dataclass(frozen=True)
class Actor:
    scene: Scene
    skeleton: Callable[[], Skeleton]
    roles: tuple[Role, ...]
    span: tuple[float, float]
    """Of the edited scene, whose frames are `1 / pace` of this one's."""
    pace: float = 1.0
    placement: Similarity = field(default_factory=lambda: torch.eye(4))
    moves: tuple[Move, ...] = ()
    opacity: float = 1.0

    def layers(self, frame: float) -> list[Layer]:
        mixtures = self._mixtures(frame)
        corrections = self._corrections(mixtures)
        pose = self._pose(mixtures, corrections).to(self.scene.gaussians.table.device) if self.scene.skin else None
        layers = []
        for cast in self._casts:
            role, mixture = self.roles[cast.part], mixtures[cast.part]
            shift = (0.0, 0.0, 0.0) if corrections is None else tuple(corrections[cast.part, :3, 3].tolist())
            layer = partial(Layer, opacity=self.opacity, ghost=role.ghost, selected=role.selected)
            if pose is None:
                # With no handles to blend, a loop's seam is a cross-fade. Neither side dims before the other is whole.
                layers += [
                    layer(group.gaussians, time, shift, opacity=self.opacity * min(2 * share, 1), dissolve=dissolve)
                    for time, share in mixture
                    for number, dissolve in self.scene.pieces_at(time)
                    for group in cast.groups(number)
                ]
                continue
            start, (time, _) = self.scene.span[0], max(mixture, key=lambda each: each[1])
            for group in cast.groups(0):
                if not group.binding:
                    layers.append(layer(group.gaussians, start, shift))
                elif is_there(group.stay, time - start):
                    layers.append(layer(group.gaussians, start, binding=(*group.binding, pose)))
        return layers

    def part_motions(self, frame: float) -> Similarity:
        """From where each is in its own scene's first frame."""
        mixtures = self._mixtures(frame)
        corrections, own = self._corrections(mixtures), _matrices(self._sampled(self.skeleton().bodies, mixtures))
        return own if corrections is None else corrections @ own

    def handle_motions(self, frame: float) -> Similarity:
        mixtures = self._mixtures(frame)
        return _matrices(self._pose(mixtures, self._corrections(mixtures)))

    @cached_property
    def parents(self) -> list[int]:
        return self.scene.hierarchy.parents.tolist()

    def _mixtures(self, frame: float) -> list[Mixture]:
        """For each part, in its own scene's frames."""
        start, stop = self.scene.span
        found = {
            timings: tuple(
                (min(max(start + (time - self.span[0]) * self.pace, start), stop), share)
                for time, share in shown(timings, frame, self.span)
            )
            for timings in {role.timings for role in self.roles}
        }
        return [found[role.timings] for role in self.roles]

    def _sampled(self, motion: Motion, mixtures: list[Mixture], parts: Int[Tensor, "P"] | None = None) -> Transforms:
        """Each column at its own part's time."""
        distinct = list(dict.fromkeys(mixtures))
        rows = torch.stack([motion.mixed([(time - self.scene.span[0], share) for time, share in m]) for m in distinct])
        choice = torch.tensor([distinct.index(mixture) for mixture in mixtures])
        return rows[choice if parts is None else choice[parts], torch.arange(rows.shape[1])]

    def _corrections(self, mixtures: list[Mixture]) -> Similarity | None:
        """What takes each part from where it is at its own time to where it belongs. None if that is nothing."""
        parents, corrections = self.parents, self.placement.repeat(len(self.roles), 1, 1)
        out_of_step = any(parent and mixtures[part] != mixtures[parent] for part, parent in enumerate(parents))
        if not (out_of_step or self.moves):
            return None if torch.equal(self.placement, torch.eye(4)) else corrections
        skeleton = self.skeleton()
        joints = _matrices(self._sampled(skeleton.joints, [mixtures[parent] for parent in parents]))
        if out_of_step:
            catching_up = joints @ _matrices(self._sampled(skeleton.joints, mixtures)).inverse()
            for part, parent in enumerate(parents):  # parents come first
                if parent:
                    corrections[part] = corrections[parent] @ catching_up[part]

        centres = _applied(_matrices(self._sampled(skeleton.bodies, mixtures)), skeleton.bodies.centres)
        for move in self.moves:
            branches = self._branches(move.parts)
            whole = [
                part for top, branch in branches.items() if not parents[top] for part in branch if part in move.parts
            ]
            middle = skeleton.masses[whole] @ _applied(corrections, centres)[whole] / skeleton.masses[whole].sum()
            for top, branch in branches.items():
                linear, pivot = move.linear, middle
                if parents[top]:  # a limb turns about its joint, in axes that its parent carries
                    joint = corrections[parents[top]] @ joints[top]
                    axes = joint[:3, :3] @ self.placement[:3, :3].inverse()
                    linear, pivot = axes @ linear @ axes.inverse(), _applied(joint, skeleton.joints.centres[top])
                corrections[branch] = similarity(linear, pivot - linear @ pivot + move.shift) @ corrections[branch]
        return corrections

    def _branches(self, parts: frozenset[int]) -> dict[int, list[int]]:
        """The topmost of these parts, each with all that hang on it."""
        tops: dict[int, int] = {}
        for part, parent in enumerate(self.parents):
            if parent and parent in tops:
                tops[part] = tops[parent]
            elif part in parts:
                tops[part] = part
        return {top: [part for part in tops if tops[part] == top] for top in set(tops.values())}

    @cached_property
    def _handles(self) -> tuple[Motion, Int[Tensor, "P"]]:
        assert self.scene.skin
        return self.scene.skin.motion.to("cpu"), self.scene.hierarchy.part_of_handle.cpu()

    def _pose(self, mixtures: list[Mixture], corrections: Similarity | None) -> Transforms:
        motion, parts = self._handles
        pose = self._sampled(motion, mixtures, parts)
        if corrections is None:
            return pose
        turns = roma.rotmat_to_unitquat(scale_and_rotation(corrections)[1])
        for part, parent in enumerate(self.parents):  # across a joint, quaternions blend only if their signs agree
            if turns[part] @ turns[parent] < 0:
                turns[part] = -turns[part]
        quaternions = roma.quat_product(turns[parts], pose[:, 12:].roll(-1, 1)).roll(1, 1)
        return torch.cat([(corrections[parts] @ _matrices(pose))[:, :3].flatten(1), quaternions], 1)

    @cached_property
    def _casts(self) -> list[Cast]:
        skin, numbers = self.scene.skin, [role.number for role in self.roles]
        moved = [{part for branch in self._branches(move.parts).values() for part in branch} for move in self.moves]
        members: dict[tuple, list[int]] = {}
        for part, role in enumerate(self.roles):
            if role.ghost > 0:
                history = tuple(index for index, parts in enumerate(moved) if part in parts)
                timings = () if skin and skin.stays is None else role.timings  # handles carry each part's own time
                members.setdefault((history, role.ghost, role.selected, timings), []).append(part)
        casts = []
        for (history, *_), parts in members.items():
            linear = self.placement[:3, :3]
            for index in history:
                linear = self.moves[index].linear @ linear
            casts.append(Cast(parts[0], lru_cache(PIECES_KEPT)(partial(_groups, self.scene, parts, numbers, linear))))
        return casts


def _groups(
    scene: Scene, parts: list[int], numbers: list[int], linear: Float[Tensor, "3 3"], piece: int
) -> list[Group]:
    gaussians, skin = scene.piece(piece), scene.skin
    matrix, plain = similarity(linear, torch.zeros(3)), torch.equal(linear, torch.eye(3))

    def cut_out(rows: Int[Tensor, "M"], change: Callable[[Gaussians4D, Similarity], Gaussians4D]) -> Gaussians4D:
        own = gaussians[rows]
        own = replace(own, parts=own.parts.new_tensor(numbers)[own.parts])
        return own if plain else change(own, matrix)

    first_mover = len(gaussians) - (skin.handles.shape[1] if skin else 0)
    chosen = torch.isin(gaussians.parts, gaussians.parts.new_tensor(parts)).nonzero()[:, 0]
    unbound, movers = chosen[chosen < first_mover], chosen[chosen >= first_mover] - first_mover
    groups = [Group(cut_out(unbound, transformed))] if len(unbound) else []
    if skin and len(movers):
        always = skin.weights.new_tensor([Group.stay]), 0 * movers
        stays, cohorts = always if skin.stays is None else skin.stays[movers].unique(dim=0, return_inverse=True)
        for cohort, stay in enumerate(stays.tolist()):
            own = movers[cohorts == cohort]
            binding = skin.handles[:, own], skin.weights[:, own]
            groups.append(Group(cut_out(own + first_mover, restyled), binding, tuple(stay)))
    return groups


def _matrices(transforms: Transforms) -> Similarity:
    rows = transforms[:, :12].view(-1, 3, 4)
    return similarity(rows[..., :3], rows[..., 3])


def _applied(matrices: Similarity, points: Float[Tensor, "*N 3"]) -> Float[Tensor, "*N 3"]:
    return (matrices[..., :3, :3] * points[..., None, :]).sum(-1) + matrices[..., :3, 3]
