"""`rig-data`: the nerfstudio dataparser for synchronised, calibrated cameras."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from splat4d.host.dataparser import RecordingDataParser, RecordingDataParserConfig

if TYPE_CHECKING:
    from splat4d.recording import Recording
    from splat4d.splits import Splits


@dataclass
class RigDataParserConfig(RecordingDataParserConfig):
    """Cameras that stand still: a video or a folder of frames for each, with a calibration or without."""

    _target: type = field(default_factory=lambda: RigDataParser)
    cameras: tuple[str, ...] | None = None
    """The cameras that train. By default, all that are not evaluated on."""
    eval_cameras: tuple[str, ...] | None = None
    """The cameras to keep out of training and evaluate on. By default, the recording's own test cameras, if any."""
    frame_offsets: tuple[str, ...] = ()
    """For cameras that started apart, NAME=N: that camera's frame N shows what frame 0 does in those not named."""
    align: Literal["auto", "sound", "motion", "off"] = "auto"
    """How to find those offsets. `auto` tries sound, then motion, if there is no calibration or the lengths differ."""


class RigDataParser(RecordingDataParser):
    config: RigDataParserConfig

    def read(self) -> "Recording":
        from dataparsers.formats import read_rig

        return read_rig(self.config.data, self.config.frame_offsets, self.config.align)

    @cached_property
    def splits(self) -> "Splits":
        from splat4d.splits import split_rig

        config = self.config
        return split_rig(self.read(), config.downscale_factor, config.frames, config.cameras, config.eval_cameras)


rig_data = DataParserSpecification(RigDataParserConfig(), "Synchronised, calibrated cameras, for splat4d.")
