from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.host.model import Fitting, SceneModel, SceneModelConfig

if TYPE_CHECKING:
    from splat4d.splits import Splits


@dataclass
class MotionSplicerModelConfig(MotionSplicerSettings, SceneModelConfig):
    """Gaussians bound to moving parts, from a rig."""

    _target: type = field(default_factory=lambda: MotionSplicerModel)


class MotionSplicerModel(SceneModel):
    config: MotionSplicerModelConfig

    def start_fit(self, splits: "Splits", steps: int | None) -> Fitting:
        from motionsplicer_ns.fit import Fit  # brings in Numba, for which other commands need not wait

        return Fit(splits, self.config, self.device, steps)
