"""A PLY file for each frame."""

from pathlib import Path

from rich.progress import track

from splat4d.errors import InputError
from splat4d.export.job import Job
from splat4d.export.stills import living, sky, still
from splat4d.scene.gaussians import joined
from splat4d.scene.ply import write_ply
from splat4d.scene.similarity import transformed


def write(job: Job, folder: Path) -> list[Path]:
    whole = all(frame == int(frame) >= 0 for frame in job.frames)
    files = [folder / f"frame_{int(frame) if whole else index:05d}.ply" for index, frame in enumerate(job.frames)]
    if strays := sorted(set(folder.glob("frame_*.ply")) - set(files)):
        raise InputError(f"{strays[0]}: this frame of an earlier export would join the sequence. Give an empty folder.")
    backdrop = sky(job.edited.backdrop)
    degree = max(actor.scene.gaussians.harmonics.degree for actor in job.edited.actors)
    for frame, file in track([*zip(job.frames, files, strict=True)], "Writing frames", transient=True):
        gaussians = joined([still(living(layer), degree) for layer in [*job.layers(frame), *backdrop]])
        write_ply(
            transformed(gaussians, job.output_from_model), file, degree if job.sh_degree is None else job.sh_degree
        )
    return files
