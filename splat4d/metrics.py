"""Scores of a picture against the truth. Both are [H, W, 3], from 0 to 1."""

import sys
from functools import cache

import pytorch_msssim
import torch
from jaxtyping import Float
from torch import Tensor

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
