"""Bare videos, start to finish: preparation, training, and the held-out frames against 2D flow interpolation.

A recording with poses and depth is first written as a bare mp4, and its own poses then score the ones that are found.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from statistics import fmean

import av
import cv2
import numpy as np
import roma
import torch
from PIL import Image

from benchmarks.command import empty_cache
from benchmarks.common import HOLDOUT_EVERY, prepared, train
from dataparsers.formats import read_video
from minute4d_ns.settings import Minute4DSettings
from splat4d import metrics
from splat4d.camera import Camera
from splat4d.recording import Recording
from splat4d.render.device import usable_device
from splat4d.render.picture import render
from splat4d.scene.scene import Scene
from splat4d.splits import Splits

ORBIT = np.radians(10)


def write_bare(recording: Recording, file: Path) -> Recording:
    with av.open(file, "w") as video:
        stream = video.add_stream("libx264", round(recording.fps), options={"crf": "16", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = recording.views[0].size
        for view in recording.views:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(view.image(), "rgb24")))
        video.mux(stream.encode())
    return read_video(file)


def path_error(found: list[Camera], truth: list[Camera]) -> float:
    """The root mean square after the best similarity, over the greatest distance between two true positions."""
    ours, theirs = (torch.stack([camera.position.double().cpu() for camera in path]) for path in (found, truth))
    turn, shift, scale = roma.rigid_points_registration(ours, theirs, compute_scaling=True)
    return float(
        (scale * ours @ turn.T + shift - theirs).square().sum(1).mean().sqrt() / torch.cdist(theirs, theirs).max()
    )


def flow_interpolation(splits: Splits) -> float:
    """Each held-out frame as the mean of its two neighbours, each warped halfway by DIS flow at full size."""
    views, scores = {view.frame: view for view in splits.train.views}, []
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for view in splits.held_out.views:
        pair = [views.get(view.frame + side, views[view.frame - 1]).image() for side in (-1, 1)]
        greys, grid = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in pair], view.camera.pixel_centres() - 0.5
        flows = matcher.calc(greys[1], greys[0], None), matcher.calc(greys[0], greys[1], None)
        halves = [
            cv2.remap(image, grid.float().numpy() + flow / 2, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for image, flow in zip(pair, flows, strict=True)
        ]
        scores.append(
            metrics.psnr(torch.tensor(np.mean(halves, 0) / 255).float(), torch.tensor(view.image() / 255).float())
        )
    return fmean(scores)


def orbit(scene: Scene, splits: Splits) -> np.ndarray:
    """The middle frame from 10 degrees to either side, round its objects."""
    view = splits.train.views[len(splits.train.views) // 2]
    depth, on_objects = view.depth(), view.labels() > 0
    distance = float(np.median(depth[on_objects] if on_objects.any() else depth))
    cameras = (
        view.camera.to("cpu").swung(torch.tensor([0, angle, 0]).float(), torch.tensor([0, 0, distance]))
        for angle in (-ORBIT, 0, ORBIT)
    )
    pictures = [render(scene.gaussians, camera, view.frame).rgb.cpu().numpy() for camera in cameras]
    return cv2.convertScaleAbs(np.hstack(pictures), alpha=255)


def measure(data: Path, downscale_factor: float, pictures: Path | None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(empty_cache(Path(folder)))
        source = read_video(data)
        bare = write_bare(source, Path(folder, "bare.mp4")) if source.posed else source
        start, splits = time.perf_counter(), prepared(bare, downscale_factor, HOLDOUT_EVERY)
        fit, training = train(splits, Minute4DSettings(), usable_device())
        preparation = time.perf_counter() - start - training
        line = (
            f"{data.name}: {metrics.mean_psnr(fit.scene, splits.held_out.views):.2f} dB, "
            f"flow {flow_interpolation(splits):.2f} dB; "
            f"preparation {preparation:.0f} s, steps {training:.0f} s; {fit.gaussians.parts.max()} objects"
        )
        if source.posed:
            found = fit.scene.cameras()
            line += f"; path error {path_error([*found.values()], [source.views[int(n)].camera for n in found]):.2%}"
        if pictures:
            Image.fromarray(orbit(fit.scene, splits)).save(pictures / f"{data.stem}.png")
        return line


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("videos", type=Path, nargs="+")
    options.add_argument("--downscale-factor", type=float, default=1)
    options.add_argument("--pictures", type=Path, help="a folder, for a picture of each from 10 degrees to either side")
    given = options.parse_args()
    import huggingface_hub.constants  # noqa: F401 (it settles where models are kept, before the cache is moved)

    for video in given.videos:
        print(measure(video, given.downscale_factor, given.pictures), flush=True)
