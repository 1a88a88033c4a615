"""The output type, and its stored form: tensors and plain values only, so that loading it runs no code."""

import math
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import NEAR
from splat4d.errors import InputError
from splat4d.render.skinning import skinner_for
from splat4d.scene.corrections import Corrections
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.skin import Hierarchy, Motion, Skin

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scene:
    gaussians: Gaussians4D
    """With a skin, as they are in the first frame."""
    corrections: Corrections
    fps: float
    model_from_source: Float[Tensor, "4 4"]
    scale: float
    """A point of the recording lies at `scale * (model_from_source @ point)` in the scene."""
    skin: Skin | None = None
    backdrop: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The colour behind all Gaussians."""
    near: float = NEAR
    """Of the recording's own cameras."""

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last source frame."""
        return self.gaussians.harmonics.start, self.gaussians.harmonics.stop

    def posed(self, frame: float) -> Gaussians4D:
        """The Gaussians to draw at this frame."""
        if self.skin is None:
            return self.gaussians
        table, skin = self.gaussians.table, self.skin
        posed = skinner_for(table.device).forward(
            table, skin.handles, skin.weights, skin.motion.at(frame - self.span[0])
        )
        return replace(self.gaussians, table=posed)

    def is_of_same_views(self, other: "Scene") -> bool:
        """And has the same harmonics, so that one's training can go on from the other."""
        return (
            torch.allclose(self.model_from_source, other.model_from_source)
            and math.isclose(self.scale, other.scale, rel_tol=1e-5)
            and (self.corrections.keys, self.gaussians.harmonics) == (other.corrections.keys, other.gaussians.harmonics)
        )

    def to(self, device: torch.device | str) -> "Scene":
        skin = self.skin and self.skin.to(device)
        return replace(self, gaussians=self.gaussians.to(device), corrections=self.corrections.to(device), skin=skin)

    def state_dict(self) -> dict[str, Any]:
        return _plain(self) | {"version": FORMAT_VERSION}

    @staticmethod
    def from_state_dict(state: dict[str, Any]) -> "Scene":
        fields = dict(state)
        if fields.pop("version") > FORMAT_VERSION:
            raise InputError(
                f"This run has format {state['version']}, from a later splat4d. Upgrade splat4d to open it."
            )
        harmonics = Harmonics(**state["gaussians"]["harmonics"])
        fields["gaussians"] = Gaussians4D(**state["gaussians"] | {"harmonics": harmonics})
        fields["corrections"] = Corrections(*state["corrections"].values())
        if skin := state.get("skin"):
            motion, hierarchy = Motion(**skin["motion"]), Hierarchy(**skin["hierarchy"])
            fields["skin"] = Skin(skin["handles"], skin["weights"], motion, hierarchy)
        return Scene(**fields)


def _plain(value: Any) -> Any:
    """As `dataclasses.asdict`, which would copy every tensor."""
    return {name: _plain(field) for name, field in vars(value).items()} if is_dataclass(value) else value
