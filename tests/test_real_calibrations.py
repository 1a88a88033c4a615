"""Other tools' own calibration files, with blank pictures. `SPLAT4D_CALIBRATIONS` names the folder that has them."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import pytest
import torch

from dataparsers.colmap_model import read_model
from dataparsers.formats import read_rig, read_video
from splat4d.splits import split_rig

from recordings import write_picture

REAL = Path(os.environ.get("SPLAT4D_CALIBRATIONS", ""))
pytestmark = pytest.mark.skipif(not os.environ.get("SPLAT4D_CALIBRATIONS"), reason="SPLAT4D_CALIBRATIONS is not set")


def with_blanks(source, folder, files, size):
    shutil.copytree(REAL / source, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    folder.chmod(0o755)
    for file in files:
        write_picture(folder / file, np.zeros((size[1], size[0], 3), np.uint8))
    return folder


@pytest.mark.parametrize(
    ("source", "takes"),
    [
        ("panoptic", [f"hdImgs/00_{node:02d}" for node in range(31)]),
        ("easymocap", [f"images/{number}" for number in range(2, 8)]),
        ("caliscope", [f"cam_{number}" for number in range(4)]),
    ],
)
def test_a_rigs_cameras_all_see_the_middle(source, takes, tmp_path):
    size = (1920, 1080) if source == "easymocap" else (320, 180)
    rig = split_rig(read_rig(with_blanks(source, tmp_path, [f"{take}/0.jpg" for take in takes], size))).train.rig
    assert len(rig) == len(takes)
    for (view,) in rig.values():
        assert view.camera.pixel_indices(torch.zeros(1, 3).double())[1].all()


def test_easymocaps_matrices_are_those_that_opencv_reads(tmp_path):
    rig = read_rig(with_blanks("easymocap", tmp_path, [f"images/{n}/0.jpg" for n in range(2, 8)], (1920, 1080))).rig
    file = cv2.FileStorage(str(tmp_path / "extri.yml"), cv2.FILE_STORAGE_READ)
    for name, (view,) in rig.items():
        stored = np.hstack([file.getNode(f"{key}_{name}").mat() for key in ("Rot", "T")])
        np.testing.assert_allclose(view.camera.camera_from_world[:3], stored, atol=1e-9)


def test_colmaps_points_land_on_their_keypoints():
    folder = REAL / "colmap/sparse/0"
    model, ours = pycolmap.Reconstruction(folder), read_model(folder)
    for image in model.images.values():
        seen = [keypoint for keypoint in image.points2D if keypoint.has_point3D()]
        points = torch.tensor(np.array([model.points3D[keypoint.point3D_id].xyz for keypoint in seen]))
        misses = ours[image.name].camera.project(points)[0].numpy() - [keypoint.xy for keypoint in seen]
        assert np.linalg.norm(misses, axis=1).mean() < 1.5 and np.abs(misses.mean(0)).max() < 0.1


def test_dychecks_cameras_all_see_what_it_says_they_look_at(tmp_path):
    names = [f"rgb/2x/{file.stem}.png" for file in (REAL / "dycheck/camera").iterdir()]
    recording = read_video(with_blanks("dycheck", tmp_path, names, (36, 48)))
    scene, extra = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("scene", "extra"))
    target = torch.tensor([extra["lookat"]]).double() / scene["scale"] + torch.tensor(scene["center"])
    assert (len(recording.views), len(recording.test_views)) == (277, 419)
    for view in recording.views + recording.test_views:
        assert view.camera.pixel_indices(target)[1].all()
        assert -view.camera.camera_from_world[1, :3] @ recording.up > 0.8
