"""Which Gaussians move: masks in the pictures are lifted onto them, and the cameras vote."""

from collections import deque
from dataclasses import replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from motionsplicer_ns import change
from motionsplicer_ns.footage import RigFootage
from motionsplicer_ns.keyframes import well_spread
from motionsplicer_ns.rigging import Rigging
from splat4d.camera import Camera
from splat4d.render.conventions import PLANES, TALLIES
from splat4d.render.picture import rasterizer_for, render
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import DC

NEIGHBOURS = 8
MIN_WITNESSES = 2.2
"""A wall behind a mover changes too, but only for one camera."""
FIRST_MAJORITY, LATE_MAJORITY = 0.55, 0.7
FULL_SAY = 1 / 6
"""A camera has a whole vote if it sees a Gaussian this well, against the camera that sees it best."""
MIN_LATE_PIXELS, LOOKOUTS = 15, 16


def lift(gaussians: Gaussians4D, camera: Camera, maps: Float[Tensor, "Q H W"]) -> Float[Tensor, "Q N"]:
    """Each map summed over each Gaussian's blending weights: the gradient of a render by its colours."""
    rasterizer, grey = rasterizer_for(gaussians.table.device), replace(gaussians, table=gaussians.table.clone())
    grey.coefficients.zero_()
    tally, sums = grey.table.new_zeros(TALLIES, len(grey)), []
    for three in maps.split(3):
        planes = grey.table.new_zeros(PLANES, camera.height, camera.width)
        planes[: len(three)] = three
        rasterizer.forward(grey, camera, 0)
        gradients = rasterizer.backward(planes, planes[0], tally)
        sums.append(torch.where(gradients.visible, gradients.table[COLOUR : COLOUR + len(three)], 0) / DC)
    return torch.cat(sums)


def vote(
    gaussians: Gaussians4D, cameras: list[Camera], masks: list[Int[np.ndarray, "H W"]], majority: float
) -> Int[Tensor, "N"]:
    """Each Gaussian's label. In a mask, 0 is the background, and -1 abstains."""
    device, labels = gaussians.table.device, max(int(mask.max()) for mask in masks) + 1
    if labels < 2:
        return torch.zeros(len(gaussians), dtype=torch.long, device=device)
    means = gaussians.means.cpu().numpy()
    around = torch.from_numpy(KDTree(means).query(means, min(NEIGHBOURS, len(means)), workers=-1)[1]).to(device)

    def pooled(values: Float[Tensor, "Q N"]) -> Float[Tensor, "Q N"]:
        return torch.nn.functional.embedding_bag(around, values.T.contiguous(), mode="mean").T

    votes, shares, weights = gaussians.table.new_zeros(labels, len(gaussians)), [], []
    for camera, mask in zip(cameras, masks, strict=True):
        maps = torch.from_numpy(mask).to(device) == torch.arange(labels, device=device)[:, None, None]
        sums = pooled(lift(gaussians, camera, maps.float()))
        weights.append(sums.sum(0))
        shares.append((sums / weights[-1].clamp(min=1e-9)).half())
    clearest = torch.stack(weights).amax(0).clamp(min=1e-9)
    for share, weight in zip(shares, weights, strict=True):
        votes += share * (weight / (FULL_SAY * clearest)).clamp(max=1)
    moving = (votes[1:].sum(0) > majority * votes.sum(0)) & (votes[1:].sum(0) > min(MIN_WITNESSES, 0.7 * len(cameras)))

    # What no camera sees well goes with its neighbours.
    say = (clearest.clamp(max=1))[None]
    moving = pooled(moving * say)[0] > 0.5 * pooled(say)[0]
    return (pooled(votes[1:]).argmax(0) + 1) * moving


def coverage(movers: Gaussians4D, cameras: list[Camera], margin: int) -> list[Bool[np.ndarray, "H W"]]:
    drawn = ((render(movers, camera, 0).accumulation[..., 0] > 0.3).byte().cpu().numpy() for camera in cameras)
    return [cv2.dilate(mask, np.ones((2 * margin + 1,) * 2, np.uint8)) > 0 for mask in drawn]


class Lookout:
    """Watches for background that starts to move."""

    def __init__(self, footage: RigFootage, rigging: Rigging) -> None:
        self._footage, self._rigging = footage, rigging
        self._chosen = well_spread(footage.cameras, LOOKOUTS)
        self._cameras = [footage.cameras[index].within(change.SIDE) for index in self._chosen]
        self._earlier: deque[list[tuple[np.ndarray, np.ndarray]]] = deque(maxlen=2)

    def look(self, frame: int) -> Int[Tensor, "N"]:
        """1 for the Gaussians that changed over the last two looks, where no known mover was in the way."""
        movers = self._rigging.movers(frame)
        pictures = [self._footage.picture_at(frame, *each) for each in zip(self._chosen, self._cameras, strict=True)]
        now = list(zip(pictures, coverage(movers, self._cameras, 3), strict=True))
        earlier = self._earlier[0] if self._earlier else now
        self._earlier.append(now)
        masks = [
            np.where(was_covered | is_covered, -1, change.changed(before, after))
            for (before, was_covered), (after, is_covered) in zip(earlier, now, strict=True)
        ]
        if sum((mask > 0).sum() > MIN_LATE_PIXELS for mask in masks) < 2:
            return torch.zeros_like(self._rigging.cloud.gaussians.parts)
        return vote(self._rigging.posed(frame), self._cameras, masks, LATE_MAJORITY)
