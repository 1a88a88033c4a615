"""Pictures of which part each pixel shows."""

import colorsys
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from splat4d.camera import Camera
from splat4d.render.picture import draw_planes
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import DC
from splat4d.scene.layer import Layer

REACH = 3
"""Pixels within which a mixed pixel looks for its part."""


def recoloured(layer: Layer, colours: Float[Tensor, "Q 3"]) -> Layer:
    """With one colour for each part."""
    gaussians = layer.gaussians
    table = torch.cat([gaussians.table[:COLOUR], ((colours.T - 0.5) / DC).index_select(1, gaussians.parts)])
    harmonics = replace(gaussians.harmonics, degree=0, time_order=0)
    return replace(layer, gaussians=Gaussians4D(table, gaussians.parts, harmonics))


def part_ids(layers: Sequence[Layer], camera: Camera) -> Int[Tensor, "H W"]:
    """Their bits are drawn as colours, three at a time. A part with over half of a pixel wins it. Ghosts are solid."""
    layers = [replace(layer.posed(), ghost=1.0) for layer in layers if len(layer.gaussians)]
    device = layers[0].gaussians.table.device if layers else camera.intrinsics.device
    parts = 1 + max((int(layer.gaussians.parts.max()) for layer in layers), default=0)
    bits = torch.arange(3 * -(-max(parts - 1, 1).bit_length() // 3), device=device)
    codes = (torch.arange(parts, device=device)[:, None] >> bits & 1).float()
    passes = [
        draw_planes([recoloured(each, three) for each in layers], camera)[:3] - 0.5 for three in codes.split(3, 1)
    ]
    shares = torch.cat(passes)
    ids = ((shares > 0) << bits[:, None, None]).sum(0)
    # Where parts mix, their bits can spell another. But if the dissent over all bits is under 1, that part is there.
    proven = (0.5 - shares.abs()).sum(0) < 0.9
    y, x = (~proven).nonzero().T
    dy, dx = torch.cartesian_prod(*[torch.arange(2 * REACH + 1, device=device)] * 2).T[..., None]
    around = torch.nn.functional.pad(ids.where(proven, parts), [REACH] * 4, value=parts)[y + dy, x + dx]
    nearby = shares.new_zeros(parts + 1, len(y)).scatter_(0, around, len(bits))[:parts]
    ids[y, x] = (codes @ shares[:, y, x] + nearby).argmax(0)
    return ids


def painted(rgb: Float[Tensor, "H W 3"], ids: Int[Tensor, "H W"]) -> Float[Tensor, "H W 3"]:
    """Each part in its own colour, on grey, with the picture's shading. Near numbers differ most in hue."""
    hues = [
        colorsys.hsv_to_rgb(0.618034 * part % 1, 0.9 - 0.3 * (part % 2), 1) for part in range(1, int(ids.max()) + 1)
    ]
    return rgb.new_tensor([(0.5, 0.5, 0.5), *hues])[ids] * (0.6 + 0.4 * rgb.mean(2, keepdim=True).clamp(0, 1))


def numbered(picture: UInt8[np.ndarray, "H W 3"], ids: Int[Tensor, "H W"]) -> UInt8[np.ndarray, "H W 3"]:
    """Writes each part's number on it."""
    for part in ids[ids > 0].unique().tolist():
        depth = cv2.distanceTransform(np.pad((ids == part).byte().cpu().numpy(), 1), cv2.DIST_L2, 3)
        _, deepest, _, (x, y) = cv2.minMaxLoc(depth)
        for shade, thickness in [(0, 4), (255, 1)] * (deepest > 2):
            place = x - 5 * len(str(part)), y + 5
            cv2.putText(picture, str(part), place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, [shade] * 3, thickness, cv2.LINE_AA)
    return picture
