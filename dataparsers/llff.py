"""LLFF's `poses_bounds.npy`, which Neural 3D Video and NVIDIA's Dynamic Scenes both use."""

from pathlib import Path

from dataparsers.arrays import read_npy
from dataparsers.calibration import Calibration, inverted, pose_matrix
from splat4d.errors import InputError

FILE = "poses_bounds.npy"


def calibrations(folder: Path, count: int, of_what: str) -> list[Calibration]:
    """Nothing but their order ties the rows to the pictures, so the counts must agree."""
    rows = read_npy(folder / FILE, "N", 17)
    if len(rows) != count:
        raise InputError(
            f"{folder / FILE}: it has {len(rows)} poses, for {count} {of_what}. Keep exactly those that it came with."
        )
    found = []
    for number, row in enumerate(rows.astype(float)):
        where, matrix = f"{folder / FILE}, row {number}", row[:15].reshape(3, 5)
        pose = inverted(where, pose_matrix(matrix[:, [1, 0, 2]] * [1, 1, -1], matrix[:, 3]))  # from down, right, back
        height, width, focal = matrix[:, 4]
        found.append(Calibration.checked(where, pose, (focal, focal, width / 2, height / 2), (width, height)))
    return found
