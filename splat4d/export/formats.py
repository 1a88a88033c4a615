"""Writes an edited scene in one of the formats."""

import math
from pathlib import Path

import torch
from scipy.spatial.transform import Rotation

from splat4d.edit.edited import EditedScene
from splat4d.errors import InputError
from splat4d.export import gltf, page, ply, splatv
from splat4d.export.job import Job
from splat4d.export.options import Axis, Format
from splat4d.scene.similarity import similarity

WRITERS = {"ply": ply.write, "splatv": splatv.write, "html": page.write, "gltf": gltf.write}
MOST_FRAMES = 100_000


def export(
    edited: EditedScene,
    folder: Path,
    format: Format,
    frames: tuple[float, float] | None = None,
    step: float = 1,
    up: Axis | None = None,
    sh_degree: int | None = None,
) -> list[Path]:
    """Of a scene on the CPU. Gives the files."""
    scene = edited.scene
    start, stop = frames or (scene.span[0], scene.span[1] + min(step, 1))
    if format not in WRITERS:
        raise InputError(f"There is no format {format}. The formats are {', '.join(WRITERS)}.")
    if not (step > 0 and 0 < (stop - start) / step <= MOST_FRAMES):
        raise InputError(f"--frames {start:g} {stop:g} with --step {step:g} must give 1 to {MOST_FRAMES:,} frames.")
    if not any(role.ghost for actor in edited.actors for role in actor.roles):
        raise InputError("The edits leave nothing to export. Hide less.")
    output_from_model = scene.from_source.inverse()
    if up:
        wanted = [(-1 if up[0] == "-" else 1) * (axis == up[-1]) for axis in "xyz"]
        turn = Rotation.align_vectors(wanted, output_from_model[:3, 2].numpy())[0].as_matrix()
        output_from_model = similarity(torch.from_numpy(turn), torch.zeros(3).double()) @ output_from_model
    times = [start + index * step for index in range(math.ceil((stop - start) / step - 1e-9))]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return WRITERS[format](Job(edited, times, step, output_from_model, sh_degree), folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written to ({error.strerror}). Give another --output-dir.") from error
