"""splaTV's format: Gaussians that drift and fade over a time from 0 to 1."""

import json
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from splat4d.export.job import Job
from splat4d.export.stills import sky, still
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.layer import Layer
from splat4d.scene.similarity import transformed

MAGIC, ROW = 0x674B, 1024
RECORD = np.dtype(
    [
        ("position", "<f4", 3),
        ("quaternion", "<f2", 4),
        ("scale", "<f2", 4),
        ("rgba", "u1", 4),
        ("motion", "<f2", 10),
        ("spin", "<f2", 4),
        ("time", "<f2"),
        ("width", "<f2"),
    ]
)
RELAY = 0.41
"""The duration, in steps, of a copy for one frame. Then each fades out as the next fades in."""
MOST_CAMERAS = 40


def write(job: Job, folder: Path) -> list[Path]:
    """A file for each window, as the format's times have eleven bits, and its Gaussians cannot end at a seam."""
    if len(jobs := job.by_window()) == 1:
        return [_write(job, folder / "scene.splatv")]
    return [_write(each, folder / f"scene_{index:03d}.splatv") for index, each in enumerate(jobs)]


def _write(job: Job, file: Path) -> Path:
    records = [_records(transformed(gaussians, job.output_from_model), job) for gaussians in _timeline(job)]
    rows = max(-(-sum(map(len, records)) // ROW), 1)
    cameras = [*job.cameras().items()]
    described = [
        {
            "id": number,
            "img_name": name,
            "width": camera.width,
            "height": camera.height,
            "fx": float(camera.intrinsics[0, 0]),
            "fy": float(camera.intrinsics[1, 1]),
            "position": job.placed(camera)[:3, 3].tolist(),
            "rotation": job.placed(camera)[:3, :3].tolist(),
        }
        for number, (name, camera) in enumerate(cameras[:: -(-len(cameras) // MOST_CAMERAS)])
    ]
    size = rows * ROW * RECORD.itemsize
    header = json.dumps([{"type": "splat", "size": size, "texwidth": 4 * ROW, "texheight": rows, "cameras": described}])
    with file.open("wb") as stream:
        stream.write(struct.pack("<II", MAGIC, len(header)) + header.encode())
        for chunk in records:
            chunk.tofile(stream)
        stream.write(bytes(size - sum(chunk.nbytes for chunk in records)))
    return file


def _timeline(job: Job) -> Iterator[Gaussians4D]:
    """Gaussians whose times are output frames. A layer that the format cannot follow is copied for every frame."""
    backdrop = sky(job.edited.backdrop)
    takes: dict[int, list[tuple[float, Layer]]] = {}
    for frame in job.frames:
        for layer in [*job.layers(frame), *backdrop]:
            takes.setdefault(id(layer.gaussians), []).append((frame, layer))
    for take in track(takes.values(), "Writing layers", transient=True):
        (frames, layers), first = zip(*take, strict=True), take[0][1]
        rate = (layers[-1].frame - first.frame) / max(frames[-1] - frames[0], 1e-9)
        steady = list(frames) == job.frames and not first.binding and not first.gaussians.harmonics.time_order
        if steady and all(
            abs(first.frame + rate * (frame - frames[0]) - layer.frame) < 1e-3
            and math.dist(first.shift, layer.shift) < 1e-6
            for frame, layer in take
        ):
            yield _retimed(first, frames[0], rate)
            continue
        for index, (frame, layer) in enumerate(take):
            yield _copy(
                frame, layer, [each for each in take[max(index - 1, 0) : index + 2] if each[0] != frame], job.step
            )


def _retimed(layer: Layer, frame: float, rate: float) -> Gaussians4D:
    """It shows its own moment at this output frame, and goes on at this rate."""
    if not rate:
        return still(layer, layer.gaussians.harmonics.degree)
    gaussians = replace(layer.gaussians, table=layer.gaussians.table.clone())
    gaussians.means.add_(torch.tensor(layer.shift))
    gaussians.times.sub_(layer.frame).div_(rate).add_(frame)
    gaussians.velocities.mul_(rate)
    gaussians.log_durations.sub_(math.log(abs(rate)))
    gaussians.opacity_logits[:] = (gaussians.opacity_logits.sigmoid() * (layer.opacity * layer.ghost)).logit(1e-7)
    return gaussians


def _copy(frame: float, layer: Layer, neighbours: list[tuple[float, Layer]], step: float) -> Gaussians4D:
    chosen = layer.gaussians.alive(layer.frame).nonzero()[:, 0]
    own = layer.gaussians if layer.binding else layer.gaussians[chosen]
    copy, *others = (
        still(replace(each, gaussians=own), own.harmonics.degree) for _, each in [(frame, layer), *neighbours]
    )
    slopes = [(other.means - copy.means) / (time - frame) for (time, _), other in zip(neighbours, others, strict=True)]
    if slopes:  # the slower of the two, as the other may cross the seam of a loop
        copy.velocities[:] = slopes[0].where(
            slopes[0].norm(dim=1, keepdim=True) < slopes[-1].norm(dim=1, keepdim=True), slopes[-1]
        )
    copy.times[:], copy.log_durations[:] = frame, math.log(RELAY * step)
    copy.opacity_logits[:] = (copy.opacity_logits.sigmoid() / (1 + len(others) * math.exp(-0.5 / RELAY**2))).logit(1e-7)
    return copy


def _records(gaussians: Gaussians4D, job: Job) -> np.ndarray:
    length = max(job.frames[-1] - job.frames[0], job.step)
    times, widths = (
        (gaussians.times[:, 0] - job.frames[0]) / length,
        2**0.5 * gaussians.log_durations[:, 0].exp() / length,
    )
    kept = ((times - times.clamp(0, 1)).abs() < 2 * widths) & (gaussians.opacity_logits[:, 0].sigmoid() > 1 / 255)
    gaussians, times, widths = gaussians[kept.nonzero()[:, 0]], times[kept], widths[kept]
    records, rounded = np.zeros(len(gaussians), RECORD), times.clamp(-1e3, 1e3).half()
    records["time"], records["width"] = rounded, widths.clamp(max=6e4)
    records["position"] = gaussians.means + gaussians.velocities * length * (rounded - times)[:, None]
    records["motion"][:, :3] = (gaussians.velocities * length).clamp(-6e4, 6e4)
    records["quaternion"] = torch.nn.functional.normalize(gaussians.quaternions, dim=1)
    records["scale"][:, :3] = gaussians.log_scales.exp().clamp(max=6e4)
    # A byte holds no colour above 1, so such a Gaussian becomes more opaque instead.
    colours, opacities = gaussians.mean_colours.clamp(min=0), gaussians.opacity_logits.sigmoid()
    excess = colours.amax(1, keepdim=True).clamp(min=1).minimum(1 / opacities)
    records["rgba"] = (255 * torch.cat([colours / excess, opacities * excess], 1).clamp(max=1)).round()
    return records
