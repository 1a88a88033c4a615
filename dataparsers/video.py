"""`video-data`: the nerfstudio dataparser for one moving camera."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from splat4d.host.dataparser import RecordingDataParser, RecordingDataParserConfig
from splat4d.options import only
from splat4d.prepare.settings import PreparationSettings

if TYPE_CHECKING:
    from splat4d.recording import Recording
    from splat4d.splits import Splits


@dataclass
class VideoDataParserConfig(PreparationSettings, RecordingDataParserConfig):
    """One camera: a video, a folder of frames, or a capture app's, pose estimator's or benchmark's layout."""

    _target: type = field(default_factory=lambda: VideoDataParser)
    holdout_every: int | None = None
    """Keep frames with i mod N = N // 2 out of training, pixels and depth alike, and evaluate on them."""


class VideoDataParser(RecordingDataParser):
    config: VideoDataParserConfig

    def read(self) -> "Recording":
        from dataparsers.formats import read_video

        return read_video(self.config.data)

    @cached_property
    def splits(self) -> "Splits":
        from dataparsers.formats import read_video
        from splat4d.long.portable import portable
        from splat4d.prepare.completion import complete
        from splat4d.prepare.windowed import complete_in_windows
        from splat4d.splits import split

        config, workshop = self.config, self.workshop
        recording = read_video(config.data, config.masks)
        if workshop and workshop.cluster:
            paths = (path and path.absolute() for path in (config.data, config.masks))
            recording = portable(recording, partial(read_video, *paths))
        completion = partial(complete_in_windows, workshop=workshop) if workshop else complete
        completion = partial(completion, settings=only(PreparationSettings, config), device=self.device)
        return split(recording, config.downscale_factor, config.frames, config.holdout_every, completion)


video_data = DataParserSpecification(VideoDataParserConfig(), "One camera's video, for splat4d.")
