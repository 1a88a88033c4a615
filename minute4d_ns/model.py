from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from minute4d_ns.settings import Minute4DSettings
from splat4d.host.model import Fitting, SceneModel, SceneModelConfig

if TYPE_CHECKING:
    from minute4d_ns.fit import Fit
    from splat4d.splits import Splits


@dataclass
class Minute4DModelConfig(Minute4DSettings, SceneModelConfig):
    """4D Gaussians from one video."""

    _target: type = field(default_factory=lambda: Minute4DModel)


class Minute4DModel(SceneModel):
    config: Minute4DModelConfig

    def start_fit(self, splits: "Splits", steps: int | None) -> Fitting:
        from minute4d_ns.fit import Fit  # brings in Numba, for which other commands need not wait

        return Fit(splits, self.config, self.device, steps)

    def describe_start(self, folder: Path) -> list[str]:
        return cast("Fit", self.fit).describe_start(folder)
