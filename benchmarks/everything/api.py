"""The Python API on a generated scene: opening a run, rendering with each edit, and each export."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import get_args

import torch

from benchmarks.everything.inputs import Size, facing, generated_gaussians
from benchmarks.everything.timing import Timing, timed
from benchmarks.playback import EDITS
from splat4d.api import Run, load
from splat4d.export.options import Format
from splat4d.scene.corrections import Corrections
from splat4d.scene.scene import Scene
from splat4d.scene.viewpoints import Viewpoints

from rigs import write_run

EXPORTED_FRAMES = 3


def measure(size: Size, folder: Path) -> Iterator[Timing]:
    camera, corrections = facing(size), Corrections.blank([0])
    scene = Scene(generated_gaussians(size), corrections, 30.0, torch.eye(4), 1.0, Viewpoints.of(["0"], [camera]))
    path = write_run(scene, folder / "run")
    yield timed("load", partial(load, path, "cpu"))
    run = load(path, "cpu")

    def render(run: Run, output: str) -> None:
        run.render(camera, size.shoot.frames / 2)[output]

    for name, edit in EDITS.items():
        yield timed(f"a frame, edit: {name}", partial(render, run.edit(edit), "rgb"), 3)
    yield timed("a frame of part_id", partial(render, run, "part_id"), 3)
    for kind in get_args(Format):
        export = partial(run.export, folder / kind, kind, (0, EXPORTED_FRAMES))
        yield timed(f"{EXPORTED_FRAMES} frames as {kind}", export)
