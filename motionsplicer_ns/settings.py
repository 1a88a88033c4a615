"""The method's options. nerfstudio shows them as `--pipeline.model.*`."""

from dataclasses import dataclass
from typing import Literal

from splat4d.errors import require_within


@dataclass
class MotionSplicerSettings:
    quality: Literal["preview", "default", "best"] = "default"
    """How much work goes into each frame."""
    discovery: Literal["motion", "sam"] = "motion"
    """What finds the first movers: 3D motion alone, or SAM and SAM2 as in the paper, which downloads both."""
    sam_model: str = "facebook/sam-vit-base"
    """A name on Hugging Face, or a folder."""
    sam2_model: str = "facebook/sam2.1-hiera-tiny"
    """A name on Hugging Face, or a folder."""
    sh_degree: Literal[0, 1, 2, 3] = 0
    """Degree of the spherical harmonics, with which colour changes by direction."""
    max_gaussians: int = 1_000_000
    """The most Gaussians that a scene may have."""
    difference_image: bool = True
    """SAM segments the difference between two frames. Without it, the photograph."""
    unify_and_split: bool = True
    """Cut, merge and add handles as motion shows. Without it, each first mask is one handle."""
    grid: bool = True
    """The skinning field. Without it, each Gaussian learns its weights alone."""
    replay: bool = True
    """Revisit earlier frames while a new one is fitted."""

    def check(self) -> None:
        require_within(self, max_gaussians=(1000, 2**31))
