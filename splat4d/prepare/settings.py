"""The options of `video-data` for what a recording lacks."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class PreparationSettings:
    max_size: int = 960
    """A video that comes without poses is scaled down to at most this many pixels on its longer side."""
    depth_model: str | None = "depth-anything/Depth-Anything-V2-Small-hf"
    """For a recording without depth: a model's name on Hugging Face, or its folder. With None, depth comes from the
    camera's motion alone."""
    sam2_model: str | None = "facebook/sam2.1-hiera-tiny"
    """It outlines the moving objects: a name on Hugging Face, or a folder. With None, their motion alone does."""
    masks: Path | None = None
    """A folder with your own masks of the moving objects, to use instead."""
    keyframe_every: int | None = None
    """Frames between those on which the models run: by default 3 on a GPU, and 6 on a CPU."""
