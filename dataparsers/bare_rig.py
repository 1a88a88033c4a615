"""A video or a folder of frames for each camera, and nothing else."""

from dataclasses import replace
from pathlib import Path

from dataparsers.calibration import Calibration
from dataparsers.takes import required_takes, rig_recording, takes_in
from splat4d.camera import Camera
from splat4d.recording import Recording


def recognises(path: Path) -> bool:
    return bool(takes_in(path))


def read(path: Path) -> Recording:
    takes = {take.name: take for take in required_takes(path)}
    recording = rig_recording(path, takes, lambda _, size: Calibration(Camera.unknown(*size)))
    return replace(recording, posed=False, in_step=False)
