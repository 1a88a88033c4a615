"""The demo scene from 15 degrees off the camera's path, on surfaces that the video saw at some time.

With seg-track and without; and how well the instance masks meet the true objects.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from benchmarks.common import prepared, train
from minute4d_ns.settings import Minute4DSettings
from splat4d.demo.film import Shoot, film_video
from splat4d.demo.world import Part
from splat4d.recording import View
from splat4d.render.device import usable_device
from splat4d.render.picture import render
from splat4d.scene.gaussians import Gaussians4D
from splat4d.splits import Splits

SWINGS = (15, 0), (0, 15), (-15, 0)
"""Degrees aside and above."""
OBJECTS = {"cart": [Part.CART, Part.LID], "stalk": [Part.STALK], "ball": [Part.BALL], "crate": [Part.CRATE]}


@dataclass(frozen=True)
class OffPathView:
    view: View
    image: np.ndarray
    masks: dict[str, np.ndarray]


def off_path_views(shoot: Shoot) -> list[OffPathView]:
    views = []
    for index, frame in enumerate(np.linspace(0, shoot.frames - 1, 14).round().astype(int)[1:-1].tolist()):
        camera = shoot.path_camera(frame, *SWINGS[index % len(SWINGS)])
        hits, view = shoot.hits(camera, frame), shoot.view(camera, frame)
        seen = [shoot.sees(shoot.path_camera(other), other, shoot.follow(hits, other)) for other in range(shoot.frames)]
        ever, moving = np.any(seen, 0), shoot.parts(hits) > 0
        masks = {"all pixels": ever, "moving pixels": ever & moving, "moving, seen in that frame": seen[frame] & moving}
        views.append(OffPathView(view, view.image() / 255, masks))
    return views


def score(
    views: list[OffPathView], gaussians: Gaussians4D, splits: Splits
) -> tuple[dict[str, float], list[np.ndarray]]:
    """The mean PSNR under each mask, and each render above its error."""
    placed = replace(film_video(), views=tuple(v.view for v in views)).moved(splits.model_from_source, splits.scale)
    pictures = [render(gaussians, view.camera, view.frame).rgb.clamp(0, 1).cpu().numpy() for view in placed.views]
    errors = [(picture - view.image) ** 2 for picture, view in zip(pictures, views, strict=True)]
    scores = {
        name: float(
            np.mean([-10 * np.log10(error[view.masks[name]].mean()) for error, view in zip(errors, views, strict=True)])
        )
        for name in views[0].masks
    }
    shown = (
        4 * np.sqrt(error) * view.masks["all pixels"][..., None] for error, view in zip(errors, views, strict=True)
    )
    return scores, [np.vstack(pair) for pair in zip(pictures, shown, strict=True)]


def mask_overlaps(splits: Splits, shoot: Shoot) -> dict[str, float]:
    """The IoU of each true object with the instance that is matched to it, one to one, over all frames."""
    parts = np.stack([shoot.parts(shoot.hits(shoot.path_camera(v.frame), v.frame)) for v in splits.train.views])
    found = np.stack([view.labels() for view in splits.train.views])
    truths = [np.isin(parts, members) for members in OBJECTS.values()]
    names = range(1, max(found.max(), len(OBJECTS)) + 1)
    overlaps = np.array(
        [[(truth & (found == n)).sum() / (truth | (found == n)).sum() for n in names] for truth in truths]
    )
    return dict(zip(OBJECTS, overlaps[linear_sum_assignment(-overlaps)].tolist(), strict=True))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--picture", type=Path, help="write the last renders, above their errors, to this PNG")
    picture, splits, views = options.parse_args().picture, prepared(film_video()), off_path_views(Shoot())
    overlaps = mask_overlaps(splits, Shoot())
    print(f"masks: mean IoU {fmean(overlaps.values()):.3f};", ", ".join(f"{k} {v:.3f}" for k, v in overlaps.items()))
    for seg_track in False, True:
        fit, seconds = train(splits, Minute4DSettings(seg_track=seg_track), usable_device())
        scores, pictures = score(views, fit.gaussians, splits)
        print(f"seg-track {seg_track}: {fit.steps} steps in {seconds:.0f} s, {len(fit.gaussians):,} Gaussians")
        print(", ".join(f"{name} {value:.2f} dB" for name, value in scores.items()))
    if picture:
        Image.fromarray((255 * np.hstack(pictures).clip(0, 1)).astype(np.uint8)).save(picture)


if __name__ == "__main__":
    main()
