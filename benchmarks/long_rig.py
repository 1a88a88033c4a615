"""The demo rig with a visitor, filmed at several lengths. The motion is the same, and slower in a longer one."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from benchmarks.common import run_steps
from benchmarks.rig_scores import flicker_by_frame, part_overlaps, score, seams
from motionsplicer_ns.fit import Fit
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d.demo.film import Shoot, film_rig
from splat4d.recording import View
from splat4d.render.device import usable_device
from splat4d.splits import split_rig

SCORED_FRAMES = 100


def measure(cameras: int, shoot: Shoot) -> tuple[float, float, float]:
    """CPU seconds, peak gigabytes and held-out PSNR."""
    recording, device, tracing = film_rig(cameras, shoot), usable_device(), []

    def timed(view: View) -> View:
        def read_image() -> np.ndarray:
            start, picture = time.thread_time(), view.read_image()
            tracing.append(time.thread_time() - start)
            return picture

        return replace(view, read_image=read_image)

    splits = split_rig(replace(recording, views=tuple(map(timed, recording.views))))
    torch.manual_seed(0)
    start = time.process_time()
    fit = Fit(splits, MotionSplicerSettings(), device)
    run_steps(fit, device)
    scene, seconds, traced = fit.scene, time.process_time() - start, sum(tracing)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    frames = set(np.linspace(0, shoot.frames - 1, SCORED_FRAMES).round().astype(int))
    views = tuple(view for view in splits.held_out.views if view.frame in frames)
    sample = replace(splits, held_out=replace(splits.held_out, views=views))
    psnr, overlaps = score(scene, sample).psnr, part_overlaps(scene, sample, shoot, recording)
    flicker, objects = flicker_by_frame(scene, splits), scene.hierarchy.object_of_part[scene.gaussians.parts]
    usual = np.delete(flicker, [frame - 1 for frame in seams(scene)]).mean()
    print(
        f"{shoot.frames} frames, {fit.footage.frames} of them keys: {seconds:.0f} CPU s, {traced:.0f} of them ray "
        f"tracing, {gigabytes:.2f} GB, {psnr:.2f} dB, {len(objects[objects > 0].unique())} objects",
        "IoU: " + ", ".join(f"{name} {overlap:.2f}" for name, overlap in overlaps.items()),
        f"flicker {usual:.5f}" + "".join(f"; {flicker[f - 1] / usual:.2f}x at frame {f}" for f in seams(scene)),
        sep="\n  ",
        flush=True,
    )
    return seconds, gigabytes, psnr


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--frames", type=int, nargs="+", default=[300, 3000])
    options.add_argument("--cameras", type=int, default=8)
    options.add_argument("--size", type=int, nargs=2, default=[96, 72])
    given = options.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        shoots = [Shoot(frames, *given.size, visitor=True) for frames in given.frames]
        first, *others = pool.map(measure, [given.cameras] * len(shoots), shoots)
    for frames, (seconds, gigabytes, psnr) in zip(given.frames[1:], others, strict=True):
        print(
            f"{frames} frames against {given.frames[0]}: time {seconds / first[0]:.2f}x, "
            f"memory {gigabytes / first[1]:.2f}x, {psnr - first[2]:+.2f} dB"
        )
