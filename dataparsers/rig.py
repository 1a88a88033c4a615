"""`rig-data`: the nerfstudio dataparser for synchronised, calibrated cameras."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from splat4d.host.dataparser import RecordingDataParser, RecordingDataParserConfig

if TYPE_CHECKING:
    from splat4d.recording import Recording
    from splat4d.splits import Splits


@dataclass
class RigDataParserConfig(RecordingDataParserConfig):
    """Synchronised, calibrated cameras: the Panoptic layout, or a video for each camera with a TOML calibration."""

    _target: type = field(default_factory=lambda: RigDataParser)
    cameras: tuple[str, ...] | None = None
    """The cameras that train. By default, all that are not evaluated on."""
    eval_cameras: tuple[str, ...] | None = None
    """The cameras to keep out of training and evaluate on. By default, the recording's own test cameras, if any."""


class RigDataParser(RecordingDataParser):
    config: RigDataParserConfig

    def read(self) -> "Recording":
        from dataparsers.formats import read_rig

        return read_rig(self.config.data)

    @cached_property
    def splits(self) -> "Splits":
        from splat4d.splits import split_rig

        config = self.config
        return split_rig(self.read(), config.downscale_factor, config.frames, config.cameras, config.eval_cameras)


rig_data = DataParserSpecification(RigDataParserConfig(), "Synchronised, calibrated cameras, for splat4d.")
