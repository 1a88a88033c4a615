"""The method's options. nerfstudio shows them as `--pipeline.model.*`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from splat4d.errors import InputError, require_within

SHORTEST_WINDOW = 24


@dataclass(frozen=True)
class Preset:
    steps_per_frame: int
    coarse_until: float
    """The share of the steps that fit pictures of half the size."""


PRESETS = {"preview": Preset(4, 0.5), "default": Preset(13, 0.15), "best": Preset(30, 0.1)}


@dataclass
class Minute4DSettings:
    quality: Literal["preview", "default", "best"] = "default"
    """How long to train. A preview also leaves out seg-track."""
    sh_degree: Literal[0, 1, 2, 3] = 0
    """Degree of the spherical harmonics, with which colour changes by direction."""
    time_order: int = 0
    """Cosines with which colour changes over the clip."""
    density: Literal["loss", "gradient"] = "loss"
    """What chooses the Gaussians to split and to prune: their share of the error, or 3DGS's gradient rule."""
    max_gaussians: int = 2_000_000
    """The most Gaussians that a scene may have, or each of its windows."""
    window_frames: int = 300
    """A longer video is cut into windows of about this many frames, and one at a time is in memory."""
    ssim_weight: float = 0.3
    """The share of SSIM in the colour loss. The rest is L1."""
    depth_weight: float = 0.4
    """Weight of the relative depth error. It keeps views away from the camera's path right."""
    seg_track: bool | None = None
    """Make each object a part, and follow it in 3D: by default, unless this is a preview. Without it,
    all that moves is part 1."""
    write_tapip3d: bool = False
    """Write TAPIP3D's input, with queries on the objects, to tapip3d.npz in the run's folder."""
    tapip3d_result: Path | None = None
    """TAPIP3D's result for that file. Its tracks replace the built-in ones."""
    refine_poses: bool = True
    """Align each camera to its picture during training."""
    refine_exposure: bool = True
    """Fit each frame's exposure in each colour channel, and its softness."""

    @property
    def preset(self) -> Preset:
        return PRESETS[self.quality]

    @property
    def follows_objects(self) -> bool:
        return self.quality != "preview" if self.seg_track is None else self.seg_track

    def check(self) -> None:
        require_within(self, time_order=(0, 16), max_gaussians=(1000, 2**31), ssim_weight=(0, 1), depth_weight=(0, 100))
        require_within(self, window_frames=(SHORTEST_WINDOW, 2**31))
        if (self.write_tapip3d or self.tapip3d_result) and not self.follows_objects:
            raise InputError("TAPIP3D tracks the objects, so it needs --pipeline.model.seg-track True.")
