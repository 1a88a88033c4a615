"""Edit files: `{"version": 1, "edits": [{"objects": [1], "speed": 0.5}, ...]}`, with the flags' names as keys."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from splat4d.edit.edit import LARGEST, Edit, EditFlags
from splat4d.errors import InputError
from splat4d.files import replacing

VERSION = 1
EXAMPLE = '{"version": 1, "edits": [{"parts": [1], "speed": 2}]}'


def load_edits(file: Path | str) -> list[Edit]:
    """Paths in it count from its own folder."""
    try:
        text = Path(file).read_bytes()
        content = json.loads(text, object_pairs_hook=_without_repeats) if text.strip() else []
    except OSError as error:
        raise InputError(f"{file}: this edit file cannot be read ({error.strerror}). Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: cannot be read as JSON ({error}). It should look like {EXAMPLE}") from error
    content = {"edits": content} if isinstance(content, list) else content
    if isinstance(content, dict) and content.get("version", VERSION) not in (VERSION, str(VERSION)):
        raise InputError(
            f"{file}: it has version {content['version']!r}, and this splat4d reads {VERSION}. Upgrade it."
        )
    if (
        not isinstance(content, dict)
        or set(content) - {"version", "edits"}
        or not isinstance(content.get("edits", []), list)
    ):
        raise InputError(f"{file}: this is not an edit file. It should look like {EXAMPLE}")
    edits = []
    for number, entry in enumerate(content.get("edits", []), 1):
        try:
            edits.append(_edit(entry, Path(file).parent))
        except InputError as error:
            raise InputError(f"{file}, edit {number}: {error}") from error
    return edits


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key.replace("-", "_") for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"`{max(keys, key=keys.count)}` is given twice")
    return {key: value for key, (_, value) in zip(keys, pairs, strict=True)}


def _edit(entry: Any, folder: Path) -> Edit:
    kinds, values = get_type_hints(Edit), {}
    if not isinstance(entry, dict):
        raise InputError(f"it must be an object, as in {EXAMPLE}")
    for name, value in entry.items():
        if name not in kinds:
            raise InputError(f"there is no edit `{name}`. The keys are {', '.join(kinds)}.")
        try:
            values[name] = TypeAdapter(kinds[name]).validate_python(value)
        except ValidationError as error:
            raise InputError(f"`{name}` cannot be {json.dumps(value)}: {error.errors()[0]['msg']}.") from error
        if isinstance(values[name], Path):
            values[name] = folder / values[name].expanduser()
    edit = Edit(**values)
    edit.check()
    return edit


def save_edits(edits: Sequence[Edit], file: Path | str) -> None:
    entries = [json.dumps(edit.changes(), default=os.path.abspath, ensure_ascii=False) for edit in edits]
    with replacing(Path(file)) as stream:
        stream.write((f'{{"version": {VERSION}, "edits": [\n  ' + ",\n  ".join(entries) + "\n]}\n").encode())


def edits_of(flags: EditFlags) -> list[Edit]:
    own = Edit(**flags.changes())
    own.check()
    if flags.start is not None and not abs(flags.start) <= LARGEST:
        raise InputError(f"--edit.start is {flags.start}, but must be a frame.")
    return [*(load_edits(flags.file) if flags.file else []), *([own] if own.changes() else [])]
