"""EasyMocap and EasyVolcap: `intri.yml` and `extri.yml`, in OpenCV's dialect of YAML."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dataparsers.calibration import Calibration
from dataparsers.checks import numbers, reading
from dataparsers.takes import Size, paired, required_takes, rig_recording
from splat4d.errors import InputError
from splat4d.recording import Recording

OFF_CENTRE = 0.2
"""A principal point further than this share of the picture from its middle was calibrated at another size."""


def recognises(path: Path) -> bool:
    return (path / "intri.yml").is_file() or (path / "extri.yml").is_file()


def read(path: Path) -> Recording:
    table = _table(path / "intri.yml") | _table(path / "extri.yml")
    names = [key[2:] for key in table if key.startswith("K_")]
    takes = paired(path / "intri.yml", names, required_takes(path))
    return rig_recording(path, takes, partial(_calibration, path, table))


def _table(file: Path) -> dict[str, Any]:
    """Each matrix as the list of its values. The base loader builds nothing but text, lists and dictionaries."""
    with reading(file, "OpenCV's YAML", yaml.YAMLError):
        table = yaml.load(file.read_text("utf-8-sig").replace("%YAML:", "#"), yaml.BaseLoader)
        if not isinstance(table, dict):
            raise ValueError("it has no keys")
        values = {key: value.get("data") if isinstance(value, dict) else value for key, value in table.items()}
        # Deeper nesting is of no use, and by aliases a little of it can stand for billions of values.
        flat = (value if isinstance(value, list) else [value or ""] for value in values.values())
        if not all(isinstance(item, str) for items in flat for item in items):
            raise ValueError("a value is neither a number nor a matrix")
        return values


def _calibration(path: Path, table: dict[str, Any], name: str, pictures: Size) -> Calibration:
    intri, extri = (partial(numbers, path / file, table) for file in ("intri.yml", "extri.yml"))
    where, matrix = f"{path}, camera {name}", intri(f"K_{name}", 9).reshape(3, 3)
    rotation = extri(f"R_{name}", 3) if f"R_{name}" in table else extri(f"Rot_{name}", 9).reshape(3, 3)
    distortion = intri(f"D_{name}" if f"D_{name}" in table else f"dist_{name}", "K")
    if not str(table.get(f"W_{name}", "-1")).startswith("-"):
        pictures = int(intri(f"W_{name}")), int(intri(f"H_{name}"))
    elif np.abs(matrix[:2, 2] / pictures - 0.5).max() > OFF_CENTRE:
        raise InputError(
            f"{path / 'intri.yml'}: camera {name} has its principal point far from the middle of its "
            f"{pictures[0]}x{pictures[1]} pictures. Add W_{name} and H_{name}, the size that it was calibrated at."
        )
    return Calibration.from_opencv(where, rotation, extri(f"T_{name}", 3), matrix, pictures, distortion)
