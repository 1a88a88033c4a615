"""The files of a folder, in the order that a person means: 1, 2, 10."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from dataparsers.checks import reading
from splat4d.errors import InputError

REGULAR = 0.6
"""Names count frames if this share of the steps between their numbers are equal."""


def natural(name: str) -> list[Any]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name.lower()))]


def number_in(name: str) -> int | None:
    """The last one."""
    found = re.findall(r"\d+", name)
    return int(found[-1]) if found else None


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.suffix.lower() in suffixes and not entry.is_dir()]


def folders_in(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]


def _visible(folder: Path) -> list[Path]:
    """Nothing, if it is no folder."""
    with reading(folder, "a folder"):
        entries = list(folder.iterdir()) if folder.is_dir() else []
    shown = (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
    return sorted(shown, key=lambda entry: (natural(entry.stem), entry.name))


def the_only(folder: Path, found: Sequence[Path], what: str, remedy: str = "") -> Path:
    if len(found) > 1:
        remedy = remedy or f"Give one of them, such as --data {found[0]}."
        raise InputError(f"{folder}: it holds {len(found)} {what}. {remedy}")
    return found[0]


def require_unbroken(files: Sequence[Path]) -> None:
    """Of frames that are numbered in even steps. Other numbers, such as times of day, say nothing."""
    for before, after in pairwise(files):
        if before.stem == after.stem:
            raise InputError(f"{after}: {before.name} is the same frame. Keep one of them.")
    numbers = [number for file in files if (number := number_in(file.stem)) is not None]
    if len(numbers) < max(len(files), 2):
        return
    steps = [after - before for before, after in pairwise(numbers)]
    usual, count = Counter(steps).most_common(1)[0]
    for before, after, step in zip(files, files[1:], steps, strict=False):
        if count >= REGULAR * len(steps) and 0 < 2 * usual <= step:
            raise InputError(
                f"{after.parent}: a frame is missing between {before.name} and {after.name}. "
                "Put it back, or number the files without gaps."
            )
