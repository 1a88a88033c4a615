"""Scores of a picture against the truth. Both are [H, W, 3], from 0 to 1."""

import sys
from collections.abc import Iterable
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pytorch_msssim
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import conv2d

from splat4d.render.picture import render_scene
from splat4d.scene.look import Look
from splat4d.scene.scene import Scene

if TYPE_CHECKING:
    from splat4d.recording import View

Image = Float[Tensor, "H W 3"]
Mask = Bool[Tensor, "H W"]
LPIPS_MIN_SIDE = 32


def psnr(picture: Image, truth: Image) -> float:
    return float(-10 * (picture - truth).square().mean().log10())


def ssim(picture: Image, truth: Image) -> float:
    return float(pytorch_msssim.ssim(_batch(picture), _batch(truth), data_range=1))


def lpips(picture: Image, truth: Image) -> float | None:
    """None where AlexNet's weights cannot be had, or the picture is too small for it."""
    network = _lpips_for(picture, spatial=False)
    return None if network is None else float(network(_batch(picture), _batch(truth)))


def masked_scores(picture: Image, truth: Image, mask: Mask, with_lpips: bool) -> dict[str, float]:
    """As DyCheck defines them. An empty mask counts as none."""
    mask = mask if mask.any() else ~mask
    scores = {"mpsnr": psnr(picture[mask], truth[mask]), "mssim": _masked_ssim(picture, truth, mask)}
    if with_lpips and (network := _lpips_for(picture, spatial=True)):
        distances = network.net(*(_batch(image * mask[..., None]) for image in (picture, truth)), normalize=True)
        scores["mlpips"] = float(distances[0, 0][mask].mean())
    return scores


def _masked_ssim(picture: Image, truth: Image, mask: Mask) -> float:
    """Each pass of the blur is scaled up for the taps that are masked out. Where all are, the score is 1."""
    bell = torch.exp(-((torch.arange(11).to(picture) - 5) ** 2) / (2 * 1.5**2))
    moments = torch.cat([picture, truth, picture**2, truth**2, picture * truth], -1).permute(2, 0, 1)[:, None]
    known = mask.to(picture)[None, None]
    for taps in bell.view(1, 1, 1, -1), bell.view(1, 1, -1, 1):
        counts = conv2d(known, torch.ones_like(taps)).round()
        moments = conv2d(moments * known, taps / taps.sum()) * len(bell) / counts.clamp(min=1)
        known = counts.clamp(max=1)
    x, y, xx, yy, xy = moments.split(3)
    x_variance, y_variance = (xx - x * x).clamp(min=0), (yy - y * y).clamp(min=0)
    most = (x_variance * y_variance).sqrt()
    brightness = (2 * x * y + 0.01**2) / (x * x + y * y + 0.01**2)
    structure = (2 * (xy - x * y).clamp(-most, most) + 0.03**2) / (x_variance + y_variance + 0.03**2)
    return float((brightness * structure).mean())


def _batch(image: Image) -> Float[Tensor, "1 3 H W"]:
    return image.contiguous()[None].permute(0, 3, 1, 2)  # a CPU convolves several times faster with channels last


def _lpips_for(picture: Image, spatial: bool) -> Any:
    """`spatial` makes it give a distance for each pixel."""
    network = _lpips_network(picture.device) if min(picture.shape[:2]) >= LPIPS_MIN_SIDE else None
    if network:
        network.net.spatial = spatial
    return network


@cache
def _lpips_network(device: torch.device) -> Any:
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

    try:
        return LearnedPerceptualImagePatchSimilarity(normalize=True).to(device)
    except OSError as error:
        print(f"LPIPS is left out: AlexNet's weights could not be downloaded ({error}).", file=sys.stderr)
        return None


def mean_psnr(scene: Scene, views: Iterable["View"]) -> float:
    """Over views of the scene's own recording. A rig's cameras are taken as they are, as held-out ones must be."""

    def score(view: "View") -> float:
        return psnr(render_view(scene, view), torch.from_numpy(view.image()) / 255)

    return fmean(map(score, views))


def render_view(scene: Scene, view: "View") -> Image:
    camera, look = view.camera.to(scene.gaussians.table.device), Look(torch.ones(()))
    if not view.camera_name:
        camera, look = scene.corrections.apply(camera, view.frame)
    return look(render_scene(scene, camera, view.time)).clamp(0, 1).cpu()
