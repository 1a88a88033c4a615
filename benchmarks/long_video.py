"""The real `ns-train minute4d` on the demo scene at several lengths: time, peak memory, PSNR, seams and object ids.

With --ray, each length also runs on two Ray nodes of this machine, one of which is killed while it trains a window.
Other flags go to `video-data`.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmarks.clusters import in_training, two_nodes, wait_until
from benchmarks.command import run
from benchmarks.common import HOLDOUT_EVERY
from dataparsers.formats import read_video
from splat4d import metrics
from splat4d.demo.film import Shoot
from splat4d.demo.world import Part
from splat4d.recording import Recording, View
from splat4d.render.labels import part_ids
from splat4d.render.picture import render_scene
from splat4d.scene.runs import load_scene
from splat4d.scene.scene import Scene

from recordings import write_record3d


def train(folder: Path, data: Path, name: str, *flags: object, parser_flags: list[str]) -> tuple[Scene, float, float]:
    words = "--data", data, "--timestamp", name, "--vis", "tensorboard", *flags
    costs = run(folder, "ns-train", "minute4d", *words, "video-data", "--holdout-every", HOLDOUT_EVERY, *parser_flags)
    return load_scene(folder / f"outputs/{data.name}/minute4d/{name}"), *costs


def errors(scene: Scene, views: Iterable[View]) -> Iterator[Float[Tensor, "H W 3"]]:
    for view in views:
        camera = scene.cameras()[str(view.frame)]
        rgb = scene.corrections.apply(camera, view.frame)[1](render_scene(scene, camera, view.frame))
        yield rgb.clamp(0, 1) - torch.from_numpy(view.image()) / 255


def flicker_at_seams(scene: Scene, recording: Recording) -> float:
    """Against elsewhere. Flicker is the mean absolute error of the difference between consecutive frames."""
    flickers: dict[bool, list[float]] = {True: [], False: []}
    for view, (before, after) in zip(recording.views[1:], pairwise(errors(scene, recording.views)), strict=True):
        at_seam = scene.pieces_at(view.frame - 1) != scene.pieces_at(view.frame)
        flickers[at_seam].append(float((after - before).abs().mean()))
    return fmean(flickers[True]) / fmean(flickers[False])


def quality(scene: Scene, recording: Recording) -> str:
    held_out = errors(scene, recording.views[HOLDOUT_EVERY // 2 :: HOLDOUT_EVERY])
    seams = f", flicker at seams {flicker_at_seams(scene, recording):.2f}x" if scene.windows else ""
    return f"{fmean(metrics.psnr(error, 0 * error) for error in held_out):.2f} dB{seams}"


def constancy(scene: Scene, shoot: Shoot, frames: range | None = None) -> tuple[np.ndarray, np.ndarray]:
    """For each true part, its most common number over the whole video, and the share of its pixels that have it."""
    counts = np.zeros((len(Part), 256))
    for frame in frames or range(0, shoot.frames, max(shoot.frames // 100, 1)):
        truth = shoot.parts(shoot.hits(shoot.path_camera(frame), frame))
        np.add.at(counts, (truth, part_ids(scene.layers(frame), scene.cameras()[str(frame)]).numpy()), 1)
    numbers = counts[:, 1:].argmax(1) + 1
    return numbers, counts[range(len(Part)), numbers] / counts.sum(1).clip(1)


def on_ray(folder: Path, data: Path, flags: list[object], parser_flags: list[str]) -> Scene:
    with two_nodes() as (address, kill), ThreadPoolExecutor() as pool:
        training = pool.submit(train, folder, data, "ray", *flags, "--ray-address", address, parser_flags=parser_flags)
        windows = folder / f"outputs/{data.name}/minute4d/ray/windows"
        wait_until(lambda: training.done() or in_training(windows))
        kill()
        return training.result()[0]


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--lengths", type=int, nargs="+", default=[300, 3000])
    options.add_argument("--size", type=int, nargs=2, default=[128, 96])
    options.add_argument("--window-frames", type=int, default=300)
    options.add_argument("--ray", action="store_true")
    options.add_argument("--keep", type=Path, help="a folder in which to leave the runs")
    given, parser_flags = options.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder, flags = (given.keep or Path(name)).absolute(), ["--pipeline.model.window-frames", given.window_frames]
        for length in given.lengths:
            shoot, data = Shoot(length, *given.size), folder / f"demo-{length}"
            recording = read_video(data if data.exists() else write_record3d(data, shoot))
            scene, seconds, gigabytes = train(folder, data, "local", *flags, parser_flags=parser_flags)
            print(f"{length} frames: {seconds:.0f} s, {gigabytes:.2f} GB, {quality(scene, recording)}")
            for part, number, share in [*zip(Part, *constancy(scene, shoot), strict=True)][1:]:
                print(f"  {share:.2f} of the {part.name.lower()} is object {number}", flush=True)
            if given.ray:
                print(f"  on Ray, with a node killed: {quality(on_ray(folder, data, flags, parser_flags), recording)}")
