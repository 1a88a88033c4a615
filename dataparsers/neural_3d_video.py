"""Neural 3D Video: `cam00.mp4`, `cam01.mp4`… and `poses_bounds.npy`."""

from dataclasses import replace
from pathlib import Path

from dataparsers import llff
from dataparsers.takes import required_takes, rig_recording, take_name, takes_in
from splat4d.placement import mean_up
from splat4d.recording import Recording

TEST_CAMERA = "cam00"


def recognises(path: Path) -> bool:
    return (path / llff.FILE).is_file() and bool(takes_in(path))


def read(path: Path) -> Recording:
    takes = required_takes(path)
    calibrations = dict(zip(map(take_name, takes), llff.calibrations(path, len(takes), "cameras"), strict=True))
    recording = rig_recording(path, {take_name(take): take for take in takes}, lambda name, _: calibrations[name])
    tests = (TEST_CAMERA,) if TEST_CAMERA in calibrations else ()
    return replace(recording, up=mean_up(recording), test_cameras=tests, in_step=True)
