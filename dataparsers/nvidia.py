"""NVIDIA's Dynamic Scenes, as NSFF or DynamicNeRF prepares them: frame t is from the fixed camera t mod 12."""

from functools import partial
from pathlib import Path

from dataparsers import llff
from dataparsers.calibration import Calibration
from dataparsers.listing import folders_in, number_in
from dataparsers.pictures import common_size, pictures_in, read_mask, read_picture
from splat4d.errors import InputError
from splat4d.recording import USUAL_FPS, Recording, View

CAMERAS = 12


def recognises(path: Path) -> bool:
    return (_scene(path) / llff.FILE).is_file()


def read(path: Path) -> Recording:
    scene = _scene(path)
    files, masks = pictures_in(scene / "images"), pictures_in(scene / "motion_masks")
    calibrations = llff.calibrations(scene, len(files), "pictures in images/")
    if masks and len(masks) != len(files):
        raise InputError(f"{masks[0].parent}: it has {len(masks)} masks for {len(files)} frames. Give one for each.")
    size = common_size(files)
    calibrations = [found.fitted(file, file.stem, *size) for found, file in zip(calibrations, files, strict=True)]
    views = (
        calibration.view(
            frame,
            partial(read_picture, file),
            read_motion=partial(read_mask, masks[frame]) if masks else None,
            name=file.stem,
        )
        for frame, (calibration, file) in enumerate(zip(calibrations, files, strict=True))
    )
    return Recording(str(path), tuple(views), USUAL_FPS, test_views=_test_views(scene, calibrations))


def _scene(path: Path) -> Path:
    return path / "dense" if (path / "dense" / llff.FILE).is_file() else path


def _test_views(scene: Path, calibrations: list[Calibration]) -> tuple[View, ...]:
    """NSFF's are the other eleven cameras at each time. DynamicNeRF's are the first camera at all times."""
    tests = [
        (number_in(folder.name), (number_in(file.stem) or 0) - 1, file)
        for folder in folders_in(scene / "mv_images")
        for file in pictures_in(folder)
    ]
    tests = [(frame, camera, file) for frame, camera, file in tests if frame is not None and frame % CAMERAS != camera]
    tests = tests or [(number_in(f.stem), 0, f) for f in pictures_in(scene / "gt") if f.stem.startswith("v000_t")]
    return tuple(
        calibrations[camera].view(frame, partial(read_picture, file), camera_name=f"cam{camera + 1:02d}")
        for frame, camera, file in tests
        if frame is not None and frame < len(calibrations) and 0 <= camera < len(calibrations)
    )
