"""Object masks that come as a folder of pictures, however they are coded."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Int, UInt8
from PIL import ImageOps
from scipy.spatial import KDTree

from dataparsers.listing import number_in
from dataparsers.pictures import opened, picture_size, pictures_in, read_rgba
from splat4d.errors import InputError
from splat4d.recording import Recording, View

Labels = UInt8[np.ndarray, "H W"]
Colours = Int[np.ndarray, "H W"]
"""As 0xBBGGRR."""
GREY = 0x010101
VOID = 255
"""Among object numbers, it marks the pixels that nobody labelled."""
SURVEY_SIDE = 512
SOLID = 0.1
"""An object's colour has this share of its pixels amid their like. That of a soft edge or of noise has not."""
DISTINCT = 24
"""Colours nearer than this in every channel are one object's."""
MOST_OF_THE_BORDER = 0.7


def with_masks(recording: Recording, folder: Path) -> Recording:
    """Views that have no picture in the folder get no labels."""
    files = _matched(recording, folder)
    for row, file in files.items():
        (width, height), frame = picture_size(file), recording.views[row].size
        if abs(np.log(width / height * frame[1] / frame[0])) > 0.05:
            raise InputError(
                f"{file}: it is {width}x{height}, but the frame is {frame[0]}x{frame[1]}. Give masks of that shape."
            )
    read = _decoder(folder, list(files.values()))
    _require_dark_background(folder, read(next(iter(files.values()))))
    views = (
        replace(view, read_labels=partial(_labels, view, read, files[row]) if row in files else None)
        for row, view in enumerate(recording.views)
    )
    return replace(recording, views=tuple(views))


def _labels(view: View, read: Callable[[Path], Labels], file: Path) -> Labels:
    return view.undistort(read(file)) if view.undistort else read(file)


def _matched(recording: Recording, folder: Path) -> dict[int, Path]:
    """By the rows of their views."""
    files, views = pictures_in(folder), recording.views
    if not files:
        raise InputError(f"{folder}: there are no masks there. Give a folder with a PNG for each frame.")
    if len(files) == len(views):
        return dict(enumerate(files))
    numbers = (number_in(view.name) for view in views)
    rows = {views[row].frame if number is None else number: row for row, number in enumerate(numbers)}
    matched: dict[int, Path] = {}
    for file in files:
        number = number_in(file.stem)
        if number is None or not min(rows) <= number <= max(rows) or number in matched:
            raise InputError(
                f"{file}: there are {len(files)} masks for {len(views)} frames, and this one's name gives no frame of "
                f"its own. Give a mask for each frame, or number them as the frames are, from {min(rows)}."
            )
        matched[number] = file
    if not matched.keys() & rows.keys():
        raise InputError(f"{folder}: its masks are all of frames that the recording skips. Give others.")
    return {rows[number]: file for number, file in matched.items() if number in rows}


def _decoder(folder: Path, files: list[Path]) -> Callable[[Path], Labels]:
    """One for all the files, so that an object keeps its number."""
    counts, solid_counts = Counter[int](), Counter[int]()
    for file in files:
        colours = _colours(file)
        step = -(-max(colours.shape) // SURVEY_SIDE)
        colours = colours[::step, ::step]
        solid = cv2.morphologyEx(colours.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
        for counter, pixels in (counts, colours), (solid_counts, colours[solid]):
            counter.update(dict(zip(*(row.tolist() for row in np.unique(pixels, return_counts=True)), strict=True)))
    if not any(counts):
        raise InputError(f"{folder}: every mask is empty. Paint the moving objects on black, or give no masks.")
    if any(colour % GREY for colour in counts):
        palettes = set(map(_palette, files))
        if len(palettes) == 1 and palettes != {()}:
            return partial(_numbers, _indices)
    else:
        levels = {colour // GREY for colour in counts} - {0}
        if levels != {VOID} and (max(levels) < 128 or max(levels - {VOID}) < 64):  # too dark for soft edges
            return partial(_numbers, _levels)
    objects = [0]
    for colour, count in solid_counts.most_common():
        if count >= SOLID * counts[colour] and np.abs(_channels(objects) - _channels([colour])).max(1).min() > DISTINCT:
            objects.append(colour)
    if not 1 < len(objects) <= 256:
        raise InputError(f"{folder}: these pictures are not masks. Paint each object in one plain colour, on black.")
    return partial(_nearest, KDTree(_channels(sorted(objects))))


def _colours(file: Path) -> Colours:
    """A cut-out, which has transparency, is white."""
    with opened(file) as image:
        if image.mode.startswith("I") and np.asarray(image).max() <= VOID:
            return _indices(file).astype(np.int32) * GREY
    rgba = read_rgba(file)
    if rgba[..., 3].min() < 128:
        return rgba[..., 3].astype(np.int32) * GREY
    return rgba.view("<i4")[..., 0] & 0xFFFFFF


def _channels(colours: list[int] | Int[np.ndarray, "N"]) -> Int[np.ndarray, "N 3"]:
    return np.asarray(colours)[:, None] >> [0, 8, 16] & 255


def _palette(file: Path) -> tuple[int, ...]:
    with opened(file) as image:
        return tuple(image.getpalette() or ()) if image.mode == "P" else ()


def _indices(file: Path) -> Int[np.ndarray, "H W"]:
    with opened(file) as image:
        return np.asarray(ImageOps.exif_transpose(image))


def _levels(file: Path) -> Int[np.ndarray, "H W"]:
    return _colours(file) // GREY


def _numbers(read: Callable[[Path], Int[np.ndarray, "H W"]], file: Path) -> Labels:
    numbers = read(file).astype(np.uint8)
    return numbers * (numbers != VOID)


def _nearest(objects: KDTree, file: Path) -> Labels:
    colours = _colours(file)
    present = np.unique(colours)
    return objects.query(_channels(present))[1].astype(np.uint8)[np.searchsorted(present, colours)]


def _require_dark_background(folder: Path, labels: Labels) -> None:
    if (np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]) > 0).mean() > MOST_OF_THE_BORDER:
        raise InputError(
            f"{folder}: the first mask covers most of the picture's edge, so it marks the background. "
            "Paint the moving objects on black."
        )
