"""A rig with a TOML calibration, as Pose2Sim, anipose or Caliscope writes it."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from dataparsers.calibration import Calibration
from dataparsers.checks import numbers, reading
from dataparsers.listing import files_in
from dataparsers.takes import paired, required_takes, rig_recording, takes_in
from splat4d.errors import InputError
from splat4d.recording import Recording

Table = dict[str, Any]
CALISCOPES_COPY = "camera_array_aniposelib.toml"


def recognises(path: Path) -> bool:
    return bool(_files(path) and takes_in(path))


def read(path: Path) -> Recording:
    file, tables = _tables(path)
    takes = paired(file, list(tables), required_takes(path))
    used = {name: take for name, take in takes.items() if tables[name].get("ignore") is not True}
    return rig_recording(path, used, lambda name, _: _calibration(f"{file}, camera {name}", tables[name]))


def _files(path: Path) -> list[Path]:
    files = files_in(path / "calibration", ".toml") or files_in(path, ".toml")
    return [file for file in files if file.name != CALISCOPES_COPY] or files


def _tables(path: Path) -> tuple[Path, dict[str, Table]]:
    found = {}
    for file in _files(path):
        with reading(file, "TOML"):
            tables = tomllib.loads(file.read_text("utf-8-sig"))
        tables = tables["cameras"] if isinstance(tables.get("cameras"), dict) else tables
        named = [
            (str(table.get("name") or key), table)
            for key, table in tables.items()
            if isinstance(table, dict) and table.keys() & {"matrix", "cam_id"}
        ]
        if len(dict(named)) < len(named):
            raise InputError(f"{file}: two cameras have the same `name`. Name each after its video.")
        if named:
            found[file] = dict(named)
    if not found:
        raise InputError(
            f"{path}: no TOML file there has a camera table with a `matrix`. "
            "Add the calibration, or move the TOML files away to have the cameras calibrated from their pictures."
        )
    if len(found) > 1:
        raise InputError(f"{path}: there are several calibrations ({', '.join(f.name for f in found)}). Keep one.")
    return found.popitem()


def _calibration(where: str, table: Table) -> Calibration:
    field = partial(numbers, where, table)
    rows = table.get("rotation")
    is_matrix = isinstance(rows, list) and any(isinstance(row, list) for row in rows)
    pose = field("rotation", 3, 3) if is_matrix else field("rotation", 3), field("translation", 3)
    lens = field("matrix", 3, 3), field("size", 2), field("distortions", "K"), table.get("fisheye") is True
    return Calibration.from_opencv(where, *pose, *lens)
