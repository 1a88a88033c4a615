"""A scene with edits applied. It gives the layers to draw at any output frame, fractional or past the end too."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.edit.actor import Actor, Move, Role
from splat4d.edit.clock import Timing
from splat4d.edit.edit import Edit, flag
from splat4d.errors import InputError
from splat4d.scene.layer import Layer
from splat4d.scene.ply import read_ply
from splat4d.scene.runs import load_scene
from splat4d.scene.scene import Scene
from splat4d.scene.skeleton import skeleton_of

ECHO_OPACITY = 0.4
"""Of each Gaussian of the first echo. Later ones fall off as a square, since many Gaussians overlap."""
MOST_ACTORS = 200
BLACK = 0.0, 0.0, 0.0


@dataclass(frozen=True)
class EditedScene:
    scene: Scene
    """The original, whose frame and timeline this has."""
    actors: tuple[Actor, ...]
    object_of_part: tuple[int, ...]
    """An inserted run's parts and objects are numbered on from those before it."""
    backdrop: tuple[float, ...]
    near: float

    @staticmethod
    def of(scene: Scene, edits: Iterable[Edit] = ()) -> "EditedScene":
        objects = tuple(scene.hierarchy.object_of_part.tolist())
        roles = tuple(Role(part, selected=part > 0) for part in range(len(objects)))
        edited = EditedScene(scene, (_actor(scene, scene, roles),), objects, scene.backdrop, scene.near)
        for edit in edits:
            edited = edited.edit(edit)
        return edited

    def layers(self, frame: float) -> list[Layer]:
        return [layer for actor in self.actors for layer in actor.layers(frame)]

    def centre_of_selection(self, frame: float) -> Float[Tensor, "3"]:
        sums = torch.zeros(4)
        for layer in self.layers(frame):
            if layer.selected:
                moment = layer.posed().gaussians.at(layer.frame)
                weights = moment.opacities * moment.alive
                sums += torch.cat(
                    [weights @ (moment.means + weights.new_tensor(layer.shift)), weights.sum()[None]]
                ).cpu()
        return sums[:3] / sums[3].clamp(min=1e-9)

    def edit(self, edit: Edit) -> "EditedScene":
        edit.check()
        edited, chosen = (
            self._inserted(edit) if edit.insert else (self, _selection(edit, self.object_of_part, "the scene"))
        )
        timing, keeps_others = Timing.of(edit), not (edit.isolate or edit.into)
        if edit.loop and not (edit.loop[0] < self.scene.span[1] and edit.loop[1] > self.scene.span[0]):
            raise InputError(f"{flag('loop')} lies outside the frames, which run from %g to %g." % self.scene.span)

        def changed(role: Role) -> Role:
            if role.number not in chosen:
                ghost = role.ghost * keeps_others * (edit.ghost_others if role.number else 1)
                return replace(role, ghost=ghost, selected=False)
            timings = role.timings + (timing,) * (timing != Timing())
            return Role(role.number, timings, role.ghost * edit.ghost * (not edit.hide), selected=True)

        actors = [
            replace(actor, roles=tuple(map(changed, actor.roles)), moves=actor.moves + self._move(edit, actor, chosen))
            for actor in edited.actors
        ]
        actors += [_echo(actor, edit, number) for actor in actors for number in range(1, edit.echo + 1)]
        if edit.into:
            splat = replace(
                self.scene,
                gaussians=read_ply(edit.into),
                skin=None,
                windows=None,
                model_from_source=torch.eye(4),
                scale=1,
            )
            actors.append(_actor(splat, self.scene, (Role(0),)))
        actors = [actor for index, actor in enumerate(actors) if not index or any(role.ghost for role in actor.roles)]
        if len(actors) > MOST_ACTORS:
            raise InputError(f"The edits make {len(actors)} copies, and {MOST_ACTORS} is the most. Use fewer echoes.")
        edited = replace(edited, actors=tuple(actors))
        return edited if actors[0].roles[0].ghost else replace(edited, backdrop=BLACK, near=0)

    def _inserted(self, edit: Edit) -> tuple["EditedScene", set[int]]:
        assert edit.insert
        other, before = load_scene(edit.insert), len(self.object_of_part) - 1
        objects = other.hierarchy.object_of_part.tolist()
        chosen = _selection(edit, tuple(objects), str(edit.insert))
        numbers = [0, *range(before + 1, before + len(objects))]
        roles = tuple(Role(number, ghost=float(part in chosen)) for part, number in enumerate(numbers))
        added = tuple(max(self.object_of_part) + number for number in objects[1:])
        actors = *self.actors, _actor(other, self.scene, roles)
        return replace(self, actors=actors, object_of_part=self.object_of_part + added), {
            numbers[p] for p in chosen if p
        }

    def _move(self, edit: Edit, actor: Actor, chosen: set[int]) -> tuple[Move, ...]:
        parts = frozenset(part for part, role in enumerate(actor.roles) if role.number in chosen)
        if not (parts and (any(edit.translate) or any(edit.rotate) or edit.scale != 1)):
            return ()
        axes = self.scene.model_from_source[:3, :3].double()
        turn = roma.euler_to_rotmat("xyz", torch.tensor(edit.rotate, dtype=torch.float64), degrees=True)
        linear = edit.scale * (axes @ turn @ axes.T if any(edit.rotate) else torch.eye(3))
        return (Move(parts, linear.float(), (self.scene.scale * axes @ axes.new_tensor(edit.translate)).float()),)


def _actor(scene: Scene, host: Scene, roles: tuple[Role, ...]) -> Actor:
    """Two scenes meet in their recordings' own coordinates, and play at their own frame rates."""
    placement = torch.eye(4) if scene is host else (host.from_source @ scene.from_source.inverse()).float()
    scene = scene.to(host.gaussians.table.device)
    return Actor(scene, cache(partial(skeleton_of, scene)), roles, host.span, scene.fps / host.fps, placement)


def _echo(actor: Actor, edit: Edit, number: int) -> Actor:
    """Every part lags, so that a limb's echo is where the limb was. Only the selection shows."""
    lag = Timing(delay=number * edit.echo_delay)
    roles = (replace(role, timings=(*role.timings, lag), ghost=role.ghost * role.selected) for role in actor.roles)
    return replace(
        actor, roles=tuple(roles), opacity=actor.opacity * ECHO_OPACITY * (1 - (number - 1) / edit.echo) ** 2
    )


def _selection(edit: Edit, object_of_part: tuple[int, ...], where: str) -> set[int]:
    for kind, wanted, real in (
        ("part", edit.parts, range(len(object_of_part))),
        ("object", edit.objects, object_of_part),
    ):
        if unknown := [number for number in wanted if number not in real]:
            listed = ", ".join(map(str, sorted(set(real) - {0}))) or "none"
            raise InputError(f"There is no {kind} {unknown[0]} in {where}. Its moving {kind}s are: {listed}.")
    if not (edit.parts or edit.objects):
        return set(range(1, len(object_of_part)))
    return {*edit.parts, *(part for part, number in enumerate(object_of_part) if number in edit.objects)}
