"""Scores of a rig's scene on its evaluation cameras, over every frame."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from splat4d import metrics
from splat4d.demo.film import Shoot
from splat4d.demo.world import Part
from splat4d.recording import Recording
from splat4d.render.labels import part_ids
from splat4d.render.picture import clipped, render_scene
from splat4d.scene.look import Look
from splat4d.scene.scene import Scene
from splat4d.splits import Splits

MOVING = 0.08
"""A pixel moves where a channel is this far from its median over time."""


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    flicker: float
    """The mean absolute error of the difference between consecutive frames."""
    moving_psnr: tuple[float, float]
    """In the first ten frames, and the last ten."""

    def __str__(self) -> str:
        first, last = self.moving_psnr
        return (
            f"{self.psnr:.2f} dB, SSIM {self.ssim:.3f}, flicker {self.flicker:.5f}, "
            f"moving pixels {first:.2f} dB at first and {last:.2f} dB at last"
        )


def score(scene: Scene, splits: Splits) -> Scores:
    psnr, ssim, flicker, moving = [], [], [], []
    for views in splits.evaluation.rig.values():
        truths, key = torch.stack([torch.from_numpy(view.image()) for view in views]), splits.correction_key(views[0])
        look = (
            Look(torch.ones(()))
            if key is None
            else scene.corrections.to("cpu").apply(views[0].camera.to("cpu"), key)[1]
        )
        still, before, sums = truths.median(0).values / 255, None, []
        for view, image in zip(views, truths, strict=True):
            rgb, truth = look(render_scene(scene, view.camera, view.frame).cpu()).clamp(0, 1), image / 255
            psnr.append(metrics.psnr(rgb, truth))
            ssim.append(metrics.ssim(rgb, truth))
            error, mask = rgb - truth, (truth - still).abs().amax(2) > MOVING
            sums.append((float(error[mask].square().sum()), 3 * int(mask.sum())))
            flicker += [] if before is None else [float((error - before).abs().mean())]
            before = error
        moving.append(sums)
    totals = np.sum(moving, 0)
    first, last = (float(-10 * np.log10(np.divide(*part.sum(0)))) for part in (totals[:10], totals[-10:]))
    return Scores(float(np.mean(psnr)), float(np.mean(ssim)), float(np.mean(flicker)), (first, last))


def flicker_by_frame(scene: Scene, splits: Splits) -> np.ndarray:
    """The mean absolute error of the difference from each frame to the next."""
    flicker = []
    for views in splits.evaluation.rig.values():
        errors = (render_scene(scene, v.camera, v.frame).clamp(0, 1).cpu().numpy() - v.image() / 255 for v in views)
        flicker.append([np.abs(after - before).mean() for before, after in pairwise(errors)])
    return np.mean(flicker, 0)


def seams(scene: Scene) -> list[int]:
    """The frames, counted from the first, that have other Gaussians than the one before."""
    if scene.skin.stays is None:
        return []
    frames = (scene.skin.stays.cpu() + torch.tensor([0, 1])).unique()
    return frames[frames.isfinite()].int().tolist()


def part_overlaps(scene: Scene, splits: Splits, shoot: Shoot, source: Recording) -> dict[str, float]:
    """The IoU of each of the demo's moving parts with the one that it is matched to, over all evaluation views."""
    names = [part.name.lower() for part in Part] + ["visitor"] * shoot.visitor
    counts = np.zeros((len(names), int(scene.gaussians.parts.max()) + len(names)))
    for view in splits.evaluation.views:
        truth = shoot.parts(shoot.hits(source.rig[view.camera_name][0].camera, view.frame))
        found = part_ids(scene.layers(view.frame), clipped(view.camera, scene.near))
        np.add.at(counts, (truth, found.cpu().numpy()), 1)
    overlaps = (counts / (counts.sum(0) + counts.sum(1, keepdims=True) - counts).clip(min=1))[1:, 1:]
    matched = overlaps[linear_sum_assignment(overlaps, maximize=True)]
    return dict(zip(names[1:], matched.tolist(), strict=True))


def object_shares(scene: Scene, splits: Splits) -> np.ndarray:
    """For each frame and object, its share of the movers' pixels in the evaluation views."""
    objects, start = scene.skin.hierarchy.object_of_part, splits.span[0]
    counts = np.zeros((splits.span[1] - start + 1, int(objects.max()) + 1))
    for view in splits.evaluation.views:
        found = objects[part_ids(scene.layers(view.frame), clipped(view.camera, scene.near))]
        counts[view.frame - start] += found.flatten().bincount(minlength=counts.shape[1]).cpu().numpy()
    return counts[:, 1:] / counts[:, 1:].sum(1, keepdims=True).clip(min=1)
