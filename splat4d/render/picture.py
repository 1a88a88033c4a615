"""A camera and Gaussians give a picture, on whichever device holds them."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import NEAR, Camera
from splat4d.render.conventions import ACCUMULATION, DEPTH, Rasterizer
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.scene import Scene


@dataclass(frozen=True)
class Picture:
    rgb: Float[Tensor, "H W 3"]
    """Over black, and not clipped at 1."""
    depth: Float[Tensor, "H W 1"]
    """Along z. Where nothing is drawn, the furthest depth in the picture."""
    accumulation: Float[Tensor, "H W 1"]


def rasterizer_for(device: torch.device) -> Rasterizer:
    if device.type == "cpu":
        from splat4d.render.cpu.rasterizer import CpuRasterizer

        return CpuRasterizer()
    from splat4d.render.cuda import GsplatRasterizer

    return GsplatRasterizer()


@torch.no_grad()
def render(gaussians: Gaussians4D, camera: Camera, frame: float) -> Picture:
    device = gaussians.table.device
    planes = rasterizer_for(device).forward(gaussians, camera.to(device), frame)
    accumulation = planes[ACCUMULATION, ..., None]
    depth = planes[DEPTH, ..., None] / accumulation.clamp(min=1e-6)
    return Picture(
        torch.stack(planes[:3].unbind(), -1), torch.where(accumulation > 0, depth, depth.max()), accumulation
    )


def clipped(camera: Camera, scene: Scene) -> Camera:
    """With the scene's near plane, which draws in as the camera comes close to the subject."""
    return replace(camera, near=max(scene.near * min(float(camera.position.norm()) / 0.7, 1), NEAR))


def render_scene(scene: Scene, camera: Camera, frame: float) -> Float[Tensor, "H W 3"]:
    picture = render(scene.posed(frame), clipped(camera, scene), frame)
    return picture.rgb + (1 - picture.accumulation) * picture.rgb.new_tensor(scene.backdrop)
