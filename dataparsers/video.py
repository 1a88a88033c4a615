"""`video-data`: the nerfstudio dataparser for one moving camera."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from splat4d.host.cameras import to_nerfstudio

if TYPE_CHECKING:
    from splat4d.splits import Splits


@dataclass
class VideoDataParserConfig(DataParserConfig):
    """One video with depth and poses: Record3D (folder or .r3d), or MegaSaM (.npz or reconstructions folder)."""

    _target: type = field(default_factory=lambda: VideoDataParser)
    data: Path | None = None
    """The recording. Without it, the built-in demo scene."""
    downscale_factor: float = 1
    """Divide the width and height of the frames by this."""
    frames: tuple[int, int] | None = None
    """Use the frames from the first number up to, but not including, the second."""
    holdout_every: int | None = None
    """Keep frames with i mod N = N // 2 out of training, pixels and depth alike, and evaluate on them."""


class VideoDataParser(DataParser):
    config: VideoDataParserConfig
    includes_time = True

    @cached_property
    def splits(self) -> "Splits":
        # Every nerfstudio command imports this module, so the readers wait until they are needed.
        from dataparsers.formats import read_video
        from splat4d.splits import split

        config = self.config
        return split(read_video(config.data), config.downscale_factor, config.frames, config.holdout_every)

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        views = (self.splits.train if split == "train" else self.splits.evaluation).views
        return DataparserOutputs(
            image_filenames=[Path(f"{view.frame:05d}.png") for view in views],
            cameras=to_nerfstudio(views, self.splits.span),
            dataparser_transform=self.splits.model_from_source[:3],
            dataparser_scale=self.splits.scale,
        )


video_data = DataParserSpecification(VideoDataParserConfig(), "One video with depth and poses, for splat4d.")
