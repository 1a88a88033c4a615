"""CMU Panoptic as it is downloaded: `calibration_<sequence>.json`, and `hdVideos/` or `hdImgs/`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from dataparsers.calibration import Calibration
from dataparsers.checks import numbers, read_json, reading
from dataparsers.listing import files_in, the_only
from dataparsers.panoptic import FPS, UP
from dataparsers.takes import paired, required_takes, rig_recording
from splat4d.recording import Recording


def recognises(path: Path) -> bool:
    return bool(_files(path))


def read(path: Path) -> Recording:
    file = the_only(path, _files(path), "calibrations", "Keep one.")
    with reading(file, "a list of `cameras`, each with a `name` and a `type`", KeyError):
        tables = {str(table["name"]): table for table in read_json(file)["cameras"] if table["type"] == "hd"}
    takes = paired(file, list(tables), required_takes(path))
    recording = rig_recording(path, takes, lambda name, _: _calibration(f"{file}, camera {name}", tables[name]), FPS)
    return replace(recording, up=torch.tensor(UP), in_step=True)


def _files(path: Path) -> list[Path]:
    return [file for file in files_in(path, ".json") if file.name.startswith("calibration_")]


def _calibration(where: str, table: dict[str, Any]) -> Calibration:
    field = partial(numbers, where, table)
    lens = field("K", 3, 3), field("resolution", 2), field("distCoef", "K")
    return Calibration.from_opencv(where, field("R", 3, 3), field("t", 3, 1)[:, 0], *lens)
