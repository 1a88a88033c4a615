"""The real commands, each in its own process, start-up included."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torchvision

from benchmarks.command import run
from benchmarks.common import HOLDOUT_EVERY
from benchmarks.everything.inputs import SIZES, Size, facing, generated_gaussians
from benchmarks.everything.methods import CAMERAS
from benchmarks.everything.timing import Timing
from benchmarks.playback import viewer_rate
from splat4d.camera import flip_axes
from splat4d.demo.film import film_rig
from splat4d.scene.runs import MODEL_STATE, find_checkpoint, load_scene

import recordings

HELP = "from nerfstudio.scripts.train import entrypoint; entrypoint()"
NO_PLUGINS = """import importlib.metadata as m
found = m.entry_points
m.entry_points = lambda **k: found(**k | {"group": "none"} if k.get("group", "").startswith("nerfstudio") else k)
"""
EDITS = "--edit.objects 1 --edit.speed 0.5 --edit.rotate 0 20 0 --edit.echo 2"
RENDERED_FRAMES = 12


def startup(_: Size, folder: Path) -> Iterator[Timing]:
    """The best of two, taken in turn."""
    pairs = [[run(folder, "python", "-c", start + HELP, "--help") for start in (NO_PLUGINS, "")] for _ in range(2)]
    alone, with_us = map(min, zip(*pairs, strict=True))
    yield Timing("`ns-train --help` without the plugin", *alone)
    yield Timing(f"`ns-train --help`, {with_us[0] / alone[0] - 1:+.0%}", *with_us)
    yield Timing("`splat4d export --help`", *run(folder, "splat4d", "export", "--help"))
    yield Timing("`import splat4d.api`", *run(folder, "python", "-c", "import splat4d.api"))


def measure(size: Size, folder: Path) -> Iterator[Timing]:
    """Training is cut short, as other sections time it. What is rendered is the generated scene."""

    def command(name: str, words: str) -> Timing:
        return Timing(name, *run(folder, *words.split()))

    steps = SIZES["large"].steps
    recordings.write_record3d(folder / "video", replace(size.shoot, frames=HOLDOUT_EVERY))
    train = f"--vis tensorboard --max-num-iterations {steps} --data"
    options = f"video-data --holdout-every {HOLDOUT_EVERY} --sam2-model None"
    yield command(f"`ns-train minute4d`, {steps} steps", f"ns-train minute4d {train} video {options}")
    (config,) = (file.relative_to(folder) for file in folder.glob("outputs/video/*/*/config.yml"))
    _supply_alexnet(folder)
    yield command("`ns-eval`, one frame with LPIPS", f"ns-eval --load-config {config}")

    _replace_gaussians(folder / config, size)
    _write_path(folder / "camera_path.json", size)
    render = f"ns-render camera-path --load-config {config} --output-path video.mp4"
    yield command(f"`ns-render`, {RENDERED_FRAMES} frames", render)
    yield command("`ns-render` with edits", f"{render} {EDITS}")
    yield command(
        "`splat4d export` as splatv", f"splat4d export --load-config {config} --output-dir out --format splatv"
    )
    rate, _, gigabytes = viewer_rate(folder / config.parent, seconds=3)
    yield Timing("a frame of `ns-viewer`, 640 wide, with an edit", 1 / rate, gigabytes)
    if size is SIZES["small"]:
        recordings.write_panoptic(folder / "rig", film_rig(CAMERAS, size.rig_shoot))
        yield command(f"`ns-train motionsplicer`, {steps} steps", f"ns-train motionsplicer {train} rig")


def _supply_alexnet(folder: Path) -> None:
    """Untrained weights take as long as the real ones, and need no download."""
    os.environ["TORCH_HOME"] = str(folder / "torch")
    file = Path(torch.hub.get_dir(), "checkpoints", Path(torchvision.models.AlexNet_Weights.DEFAULT.url).name)
    file.parent.mkdir(parents=True)
    torch.save(torchvision.models.alexnet().state_dict(), file)


def _replace_gaussians(config: Path, size: Size) -> None:
    scene, file = load_scene(config), find_checkpoint(config)
    checkpoint, gaussians = torch.load(file), replace(generated_gaussians(size), harmonics=scene.gaussians.harmonics)
    checkpoint["pipeline"][MODEL_STATE]["scene"] = replace(scene, gaussians=gaussians).state_dict()
    torch.save(checkpoint, file)


def _write_path(file: Path, size: Size) -> None:
    camera = facing(size)
    still = {
        "camera_to_world": flip_axes(camera.camera_from_world.inverse()).flatten().tolist(),
        "fov": np.degrees(2 * np.arctan(camera.height / 2 / float(camera.intrinsics[1, 1]))),
    }
    path = {"render_width": camera.width, "render_height": camera.height, "seconds": RENDERED_FRAMES / 30}
    file.write_text(json.dumps(path | {"camera_path": [still] * RENDERED_FRAMES}))
