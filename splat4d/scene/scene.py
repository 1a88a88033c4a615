"""The output type, and its stored form: tensors and plain values only, so that loading it runs no code."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.errors import InputError
from splat4d.scene.corrections import Corrections
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scene:
    gaussians: Gaussians4D
    corrections: Corrections
    fps: float
    model_from_source: Float[Tensor, "4 4"]
    scale: float
    """A point of the recording lies at `scale * (model_from_source @ point)` in the scene."""

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last source frame."""
        return self.gaussians.harmonics.start, self.gaussians.harmonics.stop

    def to(self, device: torch.device | str) -> "Scene":
        return replace(self, gaussians=self.gaussians.to(device), corrections=self.corrections.to(device))

    def state_dict(self) -> dict[str, Any]:
        gaussians = vars(self.gaussians) | {"harmonics": asdict(self.gaussians.harmonics)}
        return vars(self) | {"version": FORMAT_VERSION, "gaussians": gaussians, "corrections": vars(self.corrections)}

    @staticmethod
    def from_state_dict(state: dict[str, Any]) -> "Scene":
        if state["version"] > FORMAT_VERSION:
            raise InputError(
                f"This run has format {state['version']}, from a later splat4d. Upgrade splat4d to open it."
            )
        gaussians = Gaussians4D(**state["gaussians"] | {"harmonics": Harmonics(**state["gaussians"]["harmonics"])})
        return Scene(
            gaussians, Corrections(**state["corrections"]), state["fps"], state["model_from_source"], state["scale"]
        )
