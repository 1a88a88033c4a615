"""A camera and Gaussians give a picture, on whichever device holds them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import NEAR, Camera
from splat4d.render.conventions import ACCUMULATION, DEPTH, PLANES, Rasterizer
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.layer import Layer
from splat4d.scene.scene import Scene

CLOSE = 0.7
"""Nearer to the subject than this, a camera's near plane draws in."""
_kept = threading.local()


@dataclass(frozen=True)
class Picture:
    rgb: Float[Tensor, "H W 3"]
    """Over black, and not clipped at 1."""
    depth: Float[Tensor, "H W 1"]
    """Along z. Where nothing is drawn, the furthest depth in the picture."""
    accumulation: Float[Tensor, "H W 1"]

    def over(self, backdrop: Sequence[float] | Tensor) -> Float[Tensor, "H W 3"]:
        return self.rgb.addcmul(1 - self.accumulation, torch.as_tensor(backdrop).to(self.rgb))


def rasterizer_for(device: torch.device) -> Rasterizer:
    if device.type == "cpu":
        from splat4d.render.cpu.rasterizer import CpuRasterizer

        return CpuRasterizer()
    from splat4d.render.cuda import GsplatRasterizer

    return GsplatRasterizer()


@torch.no_grad()
def draw_planes(layers: Sequence[Layer], camera: Camera) -> Float[Tensor, "5 H W"]:
    """They hold until this thread draws again."""
    if not layers:
        return camera.intrinsics.new_zeros(PLANES, camera.height, camera.width, dtype=torch.float32)
    device = layers[0].gaussians.table.device
    if getattr(_kept, "device", None) != device:  # a rasteriser keeps its memory from frame to frame
        _kept.device, _kept.rasterizer = device, rasterizer_for(device)
    layers, camera = [layer.posed() for layer in layers], camera.to(device)
    draws = sorted({0.0, 1.0, *(end for layer in layers for end in layer.dissolve)})
    if len(draws) == 2:
        return _kept.rasterizer.draw(layers, camera)
    planes = torch.zeros(PLANES, camera.height, camera.width, device=device)
    for low, high in pairwise(draws):
        if present := [layer for layer in layers if layer.is_in(low)]:
            planes.add_(_kept.rasterizer.draw(present, camera), alpha=high - low)
    return planes


def draw(layers: Sequence[Layer], camera: Camera) -> Picture:
    planes = draw_planes(layers, camera)
    accumulation = planes[ACCUMULATION, ..., None].clone()
    depth = planes[DEPTH, ..., None] / accumulation.clamp(min=1e-6)
    rgb = planes[:3].clone().permute(1, 2, 0)
    return Picture(rgb, torch.where(accumulation > 0, depth, depth.max()), accumulation)


def render(gaussians: Gaussians4D, camera: Camera, frame: float) -> Picture:
    return draw([Layer(gaussians, frame)], camera)


def clipped(camera: Camera, near: float) -> Camera:
    return (
        replace(camera, near=max(near * min(float(camera.position.norm()) / CLOSE, 1), NEAR)) if near > NEAR else camera
    )


def render_scene(scene: Scene, camera: Camera, frame: float) -> Float[Tensor, "H W 3"]:
    return draw(scene.layers(frame), clipped(camera, scene.near)).over(scene.backdrop)
