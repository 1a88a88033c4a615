"""Generated recordings and scenes, at sizes that no default was chosen on."""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch

from splat4d.camera import Camera
from splat4d.demo.film import Shoot
from splat4d.recording import View
from splat4d.scene.gaussians import FOREVER, Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.order import order_keys
from splat4d.scene.viewpoints import Viewpoints

TRACED_SIDE = 384


@dataclass(frozen=True)
class Enlarged(Shoot):
    """Traced small, as tracing 1080p would take longer than all that is timed."""

    def view(self, camera: Camera, frame: int) -> View:
        return _enlarged(super().view(camera.within(TRACED_SIDE), frame), camera)

    def still_views(self, camera: Camera, name: str) -> list[View]:
        return [_enlarged(view, camera) for view in super().still_views(camera.within(TRACED_SIDE), name)]


def _enlarged(view: View, camera: Camera) -> View:
    large = replace(view, camera=camera)
    return replace(large, read_image=cache(large.image))


@dataclass(frozen=True)
class Size:
    shoot: Shoot
    gaussians: int
    steps: int | None
    """Of a run. A whole one at 1080p would take minutes."""
    bare_frames: int
    """Of the video to prepare, which is shrunk first, and so grows with its length alone."""

    @property
    def rig_shoot(self) -> Shoot:
        return replace(self.shoot, frames=self.shoot.frames // 3)


SIZES = {
    "small": Size(Enlarged(18, 256, 144), 100_000, None, 18),
    "large": Size(Enlarged(12, 1920, 1080), 2_000_000, 40, 54),
}


def facing(size: Size) -> Camera:
    """The wall of `generated_gaussians`."""
    pose = Viewpoints.overview().poses[0]
    return replace(size.shoot.camera(0, 0), camera_from_world=pose).to("cpu")


def generated_gaussians(size: Size) -> Gaussians4D:
    """A rough wall, about 40 splats deep. A third of it is two objects, whose Gaussians live for a few frames."""
    torch.manual_seed(0)
    count, harmonics = size.gaussians, Harmonics(0, 0, 0, size.shoot.frames - 1)
    gaussians = Gaussians4D(torch.randn(16 + harmonics.size, count), torch.zeros(count, dtype=torch.int32), harmonics)
    gaussians.means[:] = (torch.rand(count, 3) - 0.5) * torch.tensor([1.2, 0.1, 0.7])
    gaussians.parts[:] = (gaussians.means[:, 0].abs() < 0.2) * (1 + (gaussians.means[:, 2] > 0))
    moving = gaussians.parts[:, None] > 0
    gaussians.log_scales.mul_(0.4).add_(math.log(0.8 / math.sqrt(count)))
    gaussians.opacity_logits.sub_(1)
    gaussians.velocities.mul_(0.002 * moving)
    gaussians.times.uniform_(0, harmonics.stop)
    gaussians.log_durations[:] = torch.where(moving, 0.5, FOREVER)
    return gaussians[order_keys(gaussians).argsort()]
