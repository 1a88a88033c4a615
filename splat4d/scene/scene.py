"""The output type, and its stored form: tensors and plain values only, so that loading it runs no code."""

import math
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import NEAR, Camera
from splat4d.errors import InputError
from splat4d.scene.corrections import Corrections
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.layer import Layer
from splat4d.scene.roster import Roster
from splat4d.scene.skin import Hierarchy, Motion, Skin
from splat4d.scene.viewpoints import Viewpoints

FORMAT_VERSION = 3
"""Format 2 had no roster, and format 1 no viewpoints, skin, backdrop or near plane either."""


@dataclass(frozen=True)
class Scene:
    gaussians: Gaussians4D
    """With a skin, as they are in the first frame."""
    corrections: Corrections
    fps: float
    model_from_source: Float[Tensor, "4 4"]
    scale: float
    """A point of the recording lies at `scale * (model_from_source @ point)` in the scene."""
    viewpoints: Viewpoints
    skin: Skin | None = None
    backdrop: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The colour behind all Gaussians."""
    near: float = NEAR
    """Of the recording's own cameras."""
    roster: Roster | None = None
    """Added as a run is saved."""

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last source frame."""
        return self.gaussians.harmonics.start, self.gaussians.harmonics.stop

    @property
    def frames(self) -> range:
        return range(int(self.span[0]), int(self.span[1]) + 1)

    @property
    def from_source(self) -> Float[Tensor, "4 4"]:
        matrix = self.model_from_source.double().clone()
        matrix[:3] *= self.scale
        return matrix

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """A video's parts are each an object."""
        if self.skin:
            return self.skin.hierarchy
        numbers = torch.arange(int(self.gaussians.parts.max()) + 1 if len(self.gaussians) else 1)
        return Hierarchy(numbers[:1], numbers, 0 * numbers, torch.zeros(len(numbers), 3))

    def cameras(self) -> dict[str, Camera]:
        """A rig's, or those of a video's frames with their refined poses."""
        cameras = self.viewpoints.cameras()
        if self.skin:
            return cameras
        if self.roster:  # it tells the video's own frames from the views of validation cameras
            cameras = {str(frame): camera for name, frame, camera in chain(*self.roster.entries()) if not name}
        corrections = self.corrections.to("cpu")
        return {name: corrections.apply(cameras[name], int(name))[0] for name in sorted(cameras, key=int)}

    def layer(self, frame: float) -> Layer:
        skin, time = self.skin, frame - self.span[0]
        return Layer(
            self.gaussians, frame, binding=(skin.handles, skin.weights, skin.motion.at(time)) if skin else None
        )

    def posed(self, frame: float) -> Gaussians4D:
        """The Gaussians to draw at this frame."""
        return self.layer(frame).posed().gaussians

    def is_of_same_views(self, other: "Scene") -> bool:
        """And has the same harmonics, so that one's training can go on from the other."""
        return (
            torch.allclose(self.model_from_source, other.model_from_source)
            and math.isclose(self.scale, other.scale, rel_tol=1e-5)
            and (self.corrections.keys, self.gaussians.harmonics) == (other.corrections.keys, other.gaussians.harmonics)
        )

    def is_finite(self) -> bool:
        learnt = [self.gaussians.table, self.corrections.twists, self.corrections.log_gains]
        if self.skin:
            learnt += [self.skin.weights, *vars(self.skin.motion).values()]
        return all(tensor.sum().isfinite() for tensor in learnt)

    def implied_roster(self, cameras: dict[str, Camera]) -> Roster:
        """For the formats that stored none, from cameras named as the viewpoints are. What trained has a correction."""
        keys = set(self.corrections.keys)
        if self.skin:
            entries = [(name, frame, camera) for name, camera in cameras.items() for frame in self.frames]
            trained = len(keys) * len(self.frames)
            return Roster.of(entries[:trained], entries[trained:])
        entries = [("", frame, cameras[str(frame)]) for frame in self.frames]
        return Roster.of([e for e in entries if e[1] in keys], [e for e in entries if e[1] not in keys])

    def to(self, device: torch.device | str) -> "Scene":
        skin = self.skin and self.skin.to(device)
        return replace(self, gaussians=self.gaussians.to(device), corrections=self.corrections.to(device), skin=skin)

    def state_dict(self) -> dict[str, Any]:
        return _plain(self) | {"version": FORMAT_VERSION}

    @staticmethod
    def from_state_dict(state: dict[str, Any]) -> "Scene":
        values = dict(state)
        if values.pop("version") > FORMAT_VERSION:
            raise InputError(
                f"This run has format {state['version']}, from a later splat4d. Upgrade splat4d to open it."
            )
        harmonics = Harmonics(**state["gaussians"]["harmonics"])
        values["gaussians"] = Gaussians4D(**state["gaussians"] | {"harmonics": harmonics})
        values["corrections"] = Corrections(*state["corrections"].values())
        values["viewpoints"] = Viewpoints(**state["viewpoints"]) if "viewpoints" in state else Viewpoints.overview()
        if skin := state.get("skin"):
            motion, hierarchy = Motion(**skin["motion"]), Hierarchy(**skin["hierarchy"])
            values["skin"] = Skin(skin["handles"], skin["weights"], motion, hierarchy)
        if roster := state.get("roster"):
            values["roster"] = Roster(**roster | {"viewpoints": Viewpoints(**roster["viewpoints"])})
        scene = Scene(**values)
        if state["version"] == 2:
            return replace(scene, roster=scene.implied_roster(scene.viewpoints.cameras()))
        return scene


def _plain(value: Any) -> Any:
    """As `dataclasses.asdict`, which would copy every tensor."""
    return {field.name: _plain(getattr(value, field.name)) for field in fields(value)} if is_dataclass(value) else value
