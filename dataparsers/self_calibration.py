"""Calibrates a rig from its first frames, with COLMAP."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycolmap
import torch
from jaxtyping import Float, UInt8
from PIL import Image

from dataparsers.calibration import Calibration
from dataparsers.colmap_model import read_model
from splat4d.camera import LENS
from splat4d.errors import InputError
from splat4d.placement import mean_up
from splat4d.priors.cache import cached
from splat4d.recording import Recording

LONGEST_SIDE = 1600
FEATURES = 4096
FAINTEST_FEATURE = 0.002
"""A third of COLMAP's own threshold, as studios have plain walls."""
MIN_CAMERAS = 3
MIN_POINTS = 20
"""That a camera must share with the others, to be trusted."""


def calibrated(recording: Recording) -> Recording:
    """The first camera is at the origin, and the furthest from it at a distance of 1."""
    firsts = [views[0] for views in recording.within(LONGEST_SIDE).rig.values()]
    pictures = [view.image() for view in firsts]
    settings = pycolmap.__version__, FEATURES, FAINTEST_FEATURE, MIN_POINTS
    poses, lenses, distortions = cached("rig-calibration", settings, pictures, lambda: _solve(pictures))
    _require_placed(recording, np.isfinite(lenses[:, 0]))
    poses = poses @ np.linalg.inv(poses[0])
    poses[:, :3, 3] /= np.linalg.norm(poses[:, :3, 3], axis=1).max()
    views = []
    for (name, own), first, *found in zip(recording.rig.items(), firsts, poses, lenses, distortions, strict=True):
        small = Calibration.checked(f"{recording.source}, camera {name}", found[0], found[1], first.size, found[2])
        calibration = replace(small, camera=small.camera.resized(*own[0].size))
        views += [calibration.view(view.frame, view.read_image, camera_name=name) for view in own]
    recording = replace(recording, views=tuple(views), posed=True)
    return replace(recording, up=mean_up(recording))


def _require_placed(recording: Recording, placed: np.ndarray) -> None:
    if placed.sum() < MIN_CAMERAS:
        raise InputError(
            f"{recording.source}: there is no calibration, and the first frames have too little in common to make "
            f"one, which takes {MIN_CAMERAS} cameras or more with overlapping views. Add a calibration file."
        )
    if lost := [name for name, found in zip(recording.rig, placed, strict=True) if not found]:
        raise InputError(
            f"{recording.source}: there is no calibration, and the first frame of camera {', '.join(lost)} has too "
            "little in common with the others' to make one. Move those cameras' files away, or add a calibration file."
        )


def _solve(pictures: list[UInt8[np.ndarray, "H W 3"]]) -> list[Float[np.ndarray, "C ..."]]:
    """Poses, lenses and distortions, which are NaN for a camera that was not placed."""
    print(f"Calibrating {len(pictures)} cameras from their first frames.", file=sys.stderr)
    poses, lenses, distortions = (np.full((len(pictures), *shape), np.nan) for shape in ((4, 4), (4,), (8,)))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "images")).mkdir()
        for row, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{row:04d}.bmp")
        model = _reconstruct(folder)
        model.write_binary(scratch)
        placed = read_model(Path(scratch)) if model.num_reg_images() else {}
    sound = {image.name for image in model.images.values() if image.num_points3D >= MIN_POINTS}
    for name, found in placed.items():
        if name in sound:
            row, camera = int(Path(name).stem), found.camera
            poses[row], lenses[row] = camera.camera_from_world, camera.intrinsics.numpy()[LENS]
            distortions[row] = found.distortion
    return [poses, lenses, distortions]


def _reconstruct(folder: Path) -> pycolmap.Reconstruction:
    """Seeded, and on one thread where order matters, because every later command must find the same cameras."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    database, threads, cpu = folder.parent / "features.db", torch.get_num_threads(), pycolmap.Device.cpu
    extraction = pycolmap.FeatureExtractionOptions(num_threads=1)
    extraction.sift.max_num_features, extraction.sift.peak_threshold = FEATURES, FAINTEST_FEATURE
    each_its_own = pycolmap.CameraMode.PER_IMAGE
    pycolmap.extract_features(database, folder, camera_mode=each_its_own, extraction_options=extraction, device=cpu)
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    matching = pycolmap.FeatureMatchingOptions(num_threads=threads)
    pycolmap.match_exhaustive(database, matching, verification_options=verification, device=cpu)
    mapping = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=0, min_model_size=MIN_CAMERAS)
    models = pycolmap.incremental_mapping(database, folder, folder.parent, mapping)
    return max(models.values(), key=lambda model: model.num_reg_images(), default=pycolmap.Reconstruction())
