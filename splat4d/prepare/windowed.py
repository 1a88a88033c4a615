"""Completes a long recording window by window, and joins the results: one world frame, and one number for an object."""

import zlib
from bisect import bisect_left
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import LENS, Camera, pinholes
from splat4d.files import replacing
from splat4d.fit.footage import spread
from splat4d.long.workshop import PREPARED, Window, Workshop
from splat4d.prepare.completion import Context, Stages, checked, complete
from splat4d.prepare.register import Register, palettes
from splat4d.prepare.settings import PreparationSettings
from splat4d.priors.motion import WITNESSES
from splat4d.recording import Recording, View

LENS_WINDOWS = 3
"""So many find the focal length, which all then use."""


def complete_in_windows(
    train: Recording, held_out: Recording, settings: PreparationSettings, device: torch.device, workshop: Workshop
) -> tuple[Recording, Recording]:
    """As `complete`. Masks and depth stay on the disk until a view is asked for them."""
    if not (windows := workshop.windows(train)):
        return complete(train, held_out, settings, device)
    train, held_out = checked(train, held_out, settings, len(windows[0].rows))
    starts = [train.views[window.own.start].frame for window in windows[1:]]
    cuts = [0, *(bisect_left([view.frame for view in held_out.views], start) for start in starts), len(held_out.views)]
    pairs = [
        (train.select(window.rows), held_out.select([] if train.posed else range(*cuts[index : index + 2])))
        for index, window in enumerate(windows)
    ]
    files = [workshop.folder / PREPARED / _name(*pair, settings) for pair in pairs]
    if missing := [index for index, file in enumerate(files) if not workshop.has(file)]:
        samples = [] if train.posed else [pairs[index][0] for index in spread(len(pairs), LENS_WINDOWS)]
        focals = workshop.run([partial(_focal, each, settings) for each in samples], device, "Finding the lens")
        afar = train.select(spread(len(train.views), WITNESSES)) if train.has_depth else None
        context = Context(median(filter(None, focals)) if any(focals) else None, afar)
        tasks = [partial(_prepare, *pairs[index], settings, context, files[index]) for index in missing]
        workshop.run(tasks, device, "Preparing the windows")
    views, located = _joined(train, windows, files)
    if not train.posed:
        posed = (replace(view, camera=camera) for view, camera in zip(held_out.views, located, strict=True))
        held_out = replace(held_out, views=tuple(posed), posed=True)
    return replace(train, views=tuple(views), posed=True), held_out


def as_it_is(
    train: Recording,
    held_out: Recording,
    settings: PreparationSettings,
    device: torch.device,
    workshop: Workshop | None,
) -> tuple[Recording, Recording]:
    """For a recording that lacks nothing that is wanted."""
    windows = workshop.windows(train) if workshop else []
    return checked(train, held_out, settings, len(windows[0].rows if windows else train.views))


def _name(train: Recording, held_out: Recording, settings: PreparationSettings) -> str:
    """A resumed run takes a file over only if it has the same frames and options."""
    frames = [view.frame for view in train.views + held_out.views]
    checksum = zlib.crc32(repr((frames, settings)).encode() + train.views[0].image().tobytes())
    return f"{frames[0]:06d}-{checksum:08x}.npz"


def _focal(train: Recording, settings: PreparationSettings, device: torch.device) -> float | None:
    return Stages(train, settings, device).focal


def _prepare(
    train: Recording,
    held_out: Recording,
    settings: PreparationSettings,
    context: Context,
    file: Path,
    device: torch.device,
) -> None:
    """The file has what the window's views lacked, by their rows, in a world frame of the window's own."""
    done, located = complete(train, held_out, settings, device, context)
    cameras = [view.camera for view in done.views + located.views]
    arrays: dict[str, Any] = {
        "poses": np.stack([camera.camera_from_world.numpy() for camera in cameras]),
        "lens": cameras[0].intrinsics.numpy()[LENS],
        "depth_scale": done.views[0].depth_scale,
        "palettes": palettes(done.views),
    }
    for row, (given, view) in enumerate(zip(train.views, done.views, strict=True)):
        arrays[f"labels {row}"] = view.labels()
        if view.read_depth is not given.read_depth:
            arrays[f"depth {row}"] = view.read_depth()
    with replacing(file) as stream:
        np.savez_compressed(stream, **arrays)


def _stored(file: Path, key: str) -> np.ndarray:
    with np.load(file) as arrays:
        return arrays[key]


def _renumbered(file: Path, key: str, numbers: np.ndarray) -> np.ndarray:
    return numbers[_stored(file, key)]


def _joined(train: Recording, windows: list[Window], files: list[Path]) -> tuple[list[View], list[Camera]]:
    """The training views, each as the window that owns it has it; and the cameras of the held-out ones."""
    given = [any(train.views[row].read_labels for row in window.rows) for window in windows]
    register = Register(max(len(_stored(file, "palettes")) * own for file, own in zip(files, given, strict=True)))
    views, located, before = list[View](), list[Camera](), dict[int, View]()
    for window, file, is_given in zip(windows, files, given, strict=True):
        with np.load(file) as arrays:
            has_depth, depth_scale, colours = "depth 0" in arrays, float(arrays["depth_scale"]), arrays["palettes"]
            cameras = pinholes(arrays["poses"], arrays["lens"][None], *train.views[0].size)
        own = {}
        for place, row in enumerate(window.rows):
            view = replace(train.views[row], read_labels=partial(_stored, file, f"labels {place}"))
            if has_depth:
                view = replace(view, read_depth=partial(_stored, file, f"depth {place}"), depth_scale=depth_scale)
            own[row] = view if train.posed else replace(view, camera=cameras[place])
        overlap = [(before[row], view) for row, view in own.items() if row in before]
        numbers = register.keep(colours) if is_given else register.enter(colours, overlap)
        own = {
            row: replace(view, read_labels=partial(_renumbered, file, f"labels {place}", numbers))
            for place, (row, view) in enumerate(own.items())
        }
        if not train.posed:
            similarity, scale = _alignment(overlap) if overlap else (torch.eye(4), 1.0)
            own = {
                row: replace(view, camera=view.camera.moved(similarity), depth_scale=scale * view.depth_scale)
                for row, view in own.items()
            }
            located += [camera.moved(similarity) for camera in cameras[len(own) :]]
        views += [own[row] for row in window.own]
        before = own
    return views, located


def _alignment(overlap: list[tuple[View, View]]) -> tuple[Float[Tensor, "4 4"], float]:
    """From the later window's frame to the earlier's: the cameras meet at the seam, and the depths agree round it."""
    ratios = []
    for earlier, later in overlap:
        known, other = earlier.source_depth(), later.source_depth()
        if (both := (known > 0) & (other > 0)).any():
            ratios.append(np.median(known[both] / other[both]))
    scale = float(np.median(ratios or [1]))
    earlier_pose, later_pose = (view.camera.camera_from_world for view in overlap[len(overlap) // 2])
    return earlier_pose.inverse() @ later_pose.new_tensor([scale] * 3 + [1]).diag() @ later_pose, scale
