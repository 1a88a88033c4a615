import json
import shutil

import lzfse
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dataparsers.formats import read_video
from splat4d.demo.film import Shoot, film_video
from splat4d.errors import InputError
from splat4d.fit.footage import load_footage
from splat4d.splits import split

from recordings import SHOOT, write_megasam_folder, write_megasam_npz, write_record3d


def write_r3d(folder):
    archive = shutil.make_archive(folder / "clip", "zip", write_record3d(folder / "unpacked"))
    return shutil.move(archive, folder / "My clip's é.R3D")


WRITERS = {
    "record3d": lambda folder: write_record3d(folder / "clip"),
    "r3d": write_r3d,
    "npz": lambda folder: write_megasam_npz(folder / "clip_sgd_cvd_hr.npz"),
    "scene folder": lambda folder: write_megasam_folder(folder / "reconstructions/clip"),
    "reconstructions": lambda folder: write_megasam_folder(folder / "reconstructions/clip").parent,
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_pixel_lifts_to_its_true_point_and_has_its_true_colour(write, tmp_path):
    views = read_video(write(tmp_path)).views
    assert [view.frame for view in views] == list(range(SHOOT.frames))
    for view, truth in zip(views, film_video(SHOOT).views, strict=True):
        points = view.camera.unproject(view.camera.pixel_centres(), torch.from_numpy(view.depth()))
        np.testing.assert_allclose(points, SHOOT.follow(SHOOT.hits(truth.camera, truth.frame), truth.frame), atol=5e-3)
        assert np.abs(view.image().astype(int) - truth.image()).mean() < 2


def test_megasams_motion_is_high_where_things_move(tmp_path):
    view = read_video(write_megasam_folder(tmp_path / "clip")).views[5]
    moving = SHOOT.parts(SHOOT.hits(SHOOT.path_camera(5), 5)) > 0
    assert view.motion()[moving].mean() > 0.6 > 0.1 > view.motion()[~moving].mean()


def edit_metadata(folder, **changes):
    metadata = json.loads((folder / "metadata").read_text()) | changes
    (folder / "metadata").write_text(json.dumps({key: value for key, value in metadata.items() if value is not None}))


def test_record3d_without_a_depth_size_has_lidars_and_nan_is_a_hole(tmp_path):
    folder = write_record3d(tmp_path / "clip")
    edit_metadata(folder, dw=None, dh=None)
    depth = np.tile(np.linspace(1, 2, 256, dtype="f"), (192, 1))
    depth[:20, :20] = np.nan
    (folder / "rgbd/0.depth").write_bytes(lzfse.compress(depth.tobytes()))
    read = read_video(folder).views[0].depth()
    assert not read[:7, :7].any() and read[read > 0].min() >= 1
    np.testing.assert_allclose(read[-1], np.linspace(1, 2, 96), atol=0.01)


def refusal(path):
    with pytest.raises(InputError) as caught:
        load_footage(split(read_video(path)).train)
    assert "\n" not in str(caught.value) and path.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda folder: (folder / "metadata").unlink(), "metadata: this file is missing"),
        (lambda folder: (folder / "metadata").write_text("{"), "metadata: cannot be read as JSON"),
        (lambda folder: edit_metadata(folder, K=None), "`K` is missing"),
        (lambda folder: edit_metadata(folder, w="wide"), "numbers under `w`"),
        (lambda folder: edit_metadata(folder, w=0), "`w` is 0"),
        (lambda folder: edit_metadata(folder, w=72, h=96), "0.jpg: it is 96x72"),
        (lambda folder: edit_metadata(folder, poses=[[0] * 7] * 2), "frame 0 has a quaternion"),
        (lambda folder: edit_metadata(folder, dw=50), "0.depth: cannot be read"),
        (lambda folder: (folder / "rgbd/7.jpg").unlink(), "7.jpg: this file is missing"),
        (
            lambda folder: (folder / "rgbd/7.jpg").write_bytes((folder / "rgbd/7.jpg").read_bytes()[:900]),
            "7.jpg: cannot be read",
        ),
        (lambda folder: (folder / "rgbd/3.depth").write_bytes(b"junk"), "3.depth: cannot be read"),
    ],
)
def test_a_broken_record3d_gets_one_line(damage, expected, tmp_path):
    damage(write_record3d(tmp_path / "clip"))
    assert expected in refusal(tmp_path / "clip")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"cam_c2w": None}, "`cam_c2w` is missing"),
        ({"depths": np.ones((11, 72, 96))}, "`depths` has shape (11, 72, 96), but must have shape (12, 72, 96)"),
        ({"depths": np.full((12, 72, 96), np.nan)}, "no usable depth"),
        ({"depths": np.full((12, 72, 96), 1e-6)}, "no usable depth"),
        ({"images": np.ones((12, 72, 96, 3))}, "must hold uint8"),
        ({"images": np.array([print])}, "cannot be read as an npz archive"),
        ({"cam_c2w": np.tile(np.diag([2, 2, 2, 1]), (12, 1, 1))}, "not a rotation"),
        ({"cam_c2w": np.full((12, 4, 4), np.nan)}, "not finite"),
        ({"intrinsic": np.zeros((3, 3))}, "focal length"),
    ],
)
def test_a_broken_npz_gets_one_line(changes, expected, tmp_path):
    assert expected in refusal(write_megasam_npz(tmp_path / "clip.npz", **changes))


def test_wrong_paths_get_one_line(tmp_path):
    assert "no such file" in refusal(tmp_path / "absent")
    assert "not a format" in refusal(tmp_path)
    for name in "cut.npz", "cut.r3d":
        (tmp_path / name).write_bytes(b"PK")
        assert "cannot be read" in refusal(tmp_path / name)
    (write_megasam_folder(tmp_path / "one") / "poses.npy").unlink()
    assert "poses.npy: this file is missing" in refusal(tmp_path / "one")
    write_megasam_folder(tmp_path / "two")
    assert "2 scenes" in refusal(tmp_path)


@given(st.integers(0, 10), st.integers(2, 20), st.integers(2, 9))
def test_frames_are_held_out_by_their_source_number(start, length, every):
    splits = split(film_video(Shoot(30, 40, 34)), 2, (start, start + length), every)
    train, held_out = ([view.frame for view in part.views] for part in (splits.train, splits.held_out))
    assert held_out == [frame for frame in range(start, start + length) if frame % every == every // 2]
    assert sorted(train + held_out) == list(range(start, start + length))
    assert splits.train.views[0].image().shape == (17, 20, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"frames": (3, 3)},
        {"frames": (0, 13)},
        {"frames": (-1, 5)},
        {"holdout_every": 1},
        {"downscale_factor": 0},
        {"downscale_factor": 9},
    ],
)
def test_impossible_options_are_named(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        split(film_video(SHOOT), **options)


def test_a_sky_that_fills_most_of_the_picture_does_not_set_the_scale(tmp_path):
    depths = np.full((12, 72, 96), 2.0)
    depths[:, :50] = 1e4
    assert split(read_video(write_megasam_npz(tmp_path / "clip.npz", depths=depths))).scale == 0.5


def test_units_and_a_far_origin_do_not_change_what_the_method_sees():
    recording, shift = film_video(SHOOT), torch.eye(4, dtype=torch.float64)
    shift[:3, 3] = torch.tensor([4e5, -5e6, 100])
    near, far = (load_footage(split(r).train) for r in (recording, recording.moved(shift, 1000)))
    torch.testing.assert_close(near.depths, far.depths, atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(near.cameras[3].camera_from_world, far.cameras[3].camera_from_world)
