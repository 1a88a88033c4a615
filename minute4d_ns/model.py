from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from minute4d_ns.settings import Minute4DSettings
from splat4d.host.model import Fitting, SceneModel, SceneModelConfig
from splat4d.options import only

if TYPE_CHECKING:
    from minute4d_ns.fit import Fit
    from minute4d_ns.long_fit import LongFit
    from splat4d.splits import Splits


@dataclass
class Minute4DModelConfig(Minute4DSettings, SceneModelConfig):
    """4D Gaussians from one video."""

    _target: type = field(default_factory=lambda: Minute4DModel)


class Minute4DModel(SceneModel):
    config: Minute4DModelConfig

    def window_frames(self) -> int | None:
        config = self.config
        return None if config.write_tapip3d or config.tapip3d_result else config.window_frames

    def start_fit(self, splits: "Splits", steps: int | None) -> Fitting:
        from minute4d_ns.fit import Fit  # brings in Numba, for which other commands need not wait
        from minute4d_ns.long_fit import LongFit

        settings, workshop = only(Minute4DSettings, self.config), self.workshop
        if workshop and not splits.train.rig and workshop.windows(splits.train):
            return LongFit(splits, settings, self.device, steps, workshop)
        return Fit(splits, settings, self.device, steps)

    def is_ready(self, step: int) -> bool:
        return not (self.workshop and self.workshop.cluster) or cast("LongFit", self.fit).is_ready(step)

    def describe_start(self, folder: Path) -> list[str]:
        return cast("Fit | LongFit", self.fit).describe_start(folder)
