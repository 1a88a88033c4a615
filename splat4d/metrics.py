"""Scores of a picture against the truth. Both are [H, W, 3], from 0 to 1."""

import sys
from collections.abc import Iterable
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING

import pytorch_msssim
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.render.picture import render_scene
from splat4d.scene.scene import Scene

if TYPE_CHECKING:
    from splat4d.recording import View

Image = Float[Tensor, "H W 3"]
LPIPS_MIN_SIDE = 32


def psnr(picture: Image, truth: Image) -> float:
    return float(-10 * (picture - truth).square().mean().log10())


def ssim(picture: Image, truth: Image) -> float:
    return float(pytorch_msssim.ssim(_batch(picture), _batch(truth), data_range=1))


def lpips(picture: Image, truth: Image) -> float | None:
    """None where AlexNet's weights cannot be had, or the picture is too small for it."""
    network = _lpips_network(picture.device) if min(picture.shape[:2]) >= LPIPS_MIN_SIDE else None
    return None if network is None else float(network(_batch(picture), _batch(truth)))


def _batch(image: Image) -> Float[Tensor, "1 3 H W"]:
    return image.permute(2, 0, 1)[None]


@cache
def _lpips_network(device: torch.device) -> torch.nn.Module | None:
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

    try:
        return LearnedPerceptualImagePatchSimilarity(normalize=True).to(device)
    except OSError as error:
        print(f"LPIPS is left out: AlexNet's weights could not be downloaded ({error}).", file=sys.stderr)
        return None


def mean_psnr(scene: Scene, views: Iterable["View"]) -> float:
    """Over views of the scene's own recording. A rig's cameras are taken as they are, as held-out ones must be."""

    def score(view: "View") -> float:
        camera, gain = view.camera.to(scene.gaussians.table.device), torch.ones(())
        if not view.camera_name:
            camera, gain = scene.corrections.apply(camera, view.frame)
        rgb = render_scene(scene, camera, view.frame) * gain
        return psnr(rgb.clamp(0, 1).cpu(), torch.from_numpy(view.image()) / 255)

    return fmean(map(score, views))
