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
from splat4d.scene.skin import Hierarchy, Motion, Skin, is_there
from splat4d.scene.viewpoints import Viewpoints
from splat4d.scene.windows import Windows

FORMAT_VERSION = 4
"""Format 3 had no windows, stays, softness or falloffs; 2 no roster; 1 no viewpoints, skin, backdrop or near plane."""


@dataclass(frozen=True)
class Scene:
    gaussians: Gaussians4D
    """With a skin, as they are in the first frame. With windows, the background that they share."""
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
    windows: Windows | None = None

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
        highest = int(self.gaussians.parts.max()) if len(self.gaussians) else 0
        numbers = torch.arange(self.windows.parts if self.windows else highest + 1)
        return Hierarchy(numbers[:1], numbers, 0 * numbers, torch.zeros(len(numbers), 3))

    def cameras(self) -> dict[str, Camera]:
        """A rig's, or those of a video's frames with their refined poses."""
        return self._cameras

    @cached_property
    def _cameras(self) -> dict[str, Camera]:
        cameras = self.viewpoints.cameras()
        if self.skin:
            return cameras
        if self.roster:  # it tells the video's own frames from the views of validation cameras
            cameras = {str(frame): camera for name, frame, camera in chain(*self.roster.entries()) if not name}
        corrections = self.corrections.to("cpu")
        return {name: corrections.apply(cameras[name], int(name))[0] for name in sorted(cameras, key=int)}

    def pieces_at(self, frame: float) -> list[tuple[int, tuple[float, float]]]:
        """The numbers of those that show this frame, each with its `Layer.dissolve`."""
        return self.windows.at(frame) if self.windows else [(0, (0.0, 1.0))]

    def piece(self, number: int) -> Gaussians4D:
        """Without windows there is one, which is the whole."""
        return self.windows.gaussians(number, self.gaussians) if self.windows else self.gaussians

    def layers(self, frame: float) -> list[Layer]:
        skin, time = self.skin, min(max(frame, self.span[0]), self.span[1]) - self.span[0]
        if not skin:
            return [Layer(self.piece(number), frame, dissolve=dissolve) for number, dissolve in self.pieces_at(frame)]
        gaussians, handles, weights = self.gaussians, skin.handles, skin.weights
        if skin.stays is not None:
            there = is_there(skin.stays.T, time)
            rows = torch.cat([there.new_ones(len(gaussians) - len(there)), there]).nonzero()[:, 0]
            gaussians, handles, weights = gaussians[rows], handles[:, there], weights[:, there]
        return [Layer(gaussians, frame, binding=(handles, weights, skin.motion.at(time)))]

    def posed(self, frame: float) -> Gaussians4D:
        """A rig's Gaussians at this frame, those that are not there too."""
        assert self.skin
        binding = self.skin.handles, self.skin.weights, self.skin.motion.at(frame - self.span[0])
        return Layer(self.gaussians, frame, binding=binding).posed().gaussians

    def is_of_same_views(self, other: "Scene") -> bool:
        """And has the same harmonics, so that one's training can go on from the other."""
        return (
            torch.allclose(self.model_from_source, other.model_from_source)
            and math.isclose(self.scale, other.scale, rel_tol=1e-5)
            and (self.corrections.keys, self.gaussians.harmonics) == (other.corrections.keys, other.gaussians.harmonics)
        )

    def is_finite(self) -> bool:
        learnt = [self.gaussians.table, *self.corrections.tables]
        if self.skin:
            learnt += [self.skin.weights, *vars(self.skin.motion).values()]
        if self.windows:
            learnt += [piece.table for piece in self.windows.live.values()]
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
        return _plain(replace(self, windows=self.windows and replace(self.windows, live={}))) | {
            "version": FORMAT_VERSION
        }

    @staticmethod
    def from_state_dict(state: dict[str, Any]) -> "Scene":
        values = dict(state)
        if values.pop("version") > FORMAT_VERSION:
            raise InputError(
                f"This run has format {state['version']}, from a later splat4d. Upgrade splat4d to open it."
            )
        harmonics = Harmonics(**state["gaussians"]["harmonics"])
        values["gaussians"] = Gaussians4D(**state["gaussians"] | {"harmonics": harmonics})
        values["corrections"] = Corrections.stored(state["corrections"])
        values["viewpoints"] = Viewpoints(**state["viewpoints"]) if "viewpoints" in state else Viewpoints.overview()
        if skin := state.get("skin"):
            motion, hierarchy = Motion(**skin["motion"]), Hierarchy(**skin["hierarchy"])
            values["skin"] = Skin(skin["handles"], skin["weights"], motion, hierarchy, skin.get("stays"))
        if windows := state.get("windows"):
            values["windows"] = Windows(**windows)
            values["windows"].require_files()
        if roster := state.get("roster"):
            values["roster"] = Roster(**roster | {"viewpoints": Viewpoints(**roster["viewpoints"])})
        scene = Scene(**values)
        if state["version"] == 2:
            return replace(scene, roster=scene.implied_roster(scene.viewpoints.cameras()))
        return scene


def _plain(value: Any) -> Any:
    """As `dataclasses.asdict`, which would copy every tensor."""
    return {field.name: _plain(getattr(value, field.name)) for field in fields(value)} if is_dataclass(value) else value
