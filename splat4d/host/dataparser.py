"""What the two dataparsers share. Every nerfstudio command imports them, so they load the readers only on demand."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs

from splat4d.host.cameras import to_nerfstudio

if TYPE_CHECKING:
    from splat4d.long.workshop import Workshop
    from splat4d.recording import Recording
    from splat4d.splits import Splits


@dataclass
class RecordingDataParserConfig(DataParserConfig):
    data: Path | None = None
    """The recording. Without it, the built-in demo scene."""
    downscale_factor: float = 1
    """Divide the width and height of the frames by this."""
    frames: tuple[int, int] | None = None
    """Use the frames from the first number up to, but not including, the second."""


class RecordingDataParser(DataParser):
    includes_time = True
    device = torch.device("cpu")
    """For the models that prepare a recording."""
    workshop: "Workshop | None" = None
    """Without it, a recording is prepared whole."""

    @abstractmethod
    def read(self) -> "Recording":
        """All its views, as the files give them. A finished run asks for no more, and only for the pictures."""

    @cached_property
    @abstractmethod
    def splits(self) -> "Splits": ...

    def is_recording_gone(self) -> bool:
        return self.config.data is not None and not self.config.data.exists()

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        splits = self.splits
        views = (splits.train if split == "train" else splits.evaluation).views
        return DataparserOutputs(
            image_filenames=[Path(view.camera_name, f"{view.frame:05d}.png") for view in views],
            cameras=to_nerfstudio(views, splits),
            dataparser_transform=splits.model_from_source[:3],
            dataparser_scale=splits.scale,
        )
