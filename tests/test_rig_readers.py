import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dataparsers.formats import read_rig, read_video
from dataparsers.video_file import VideoFile
from splat4d.demo.film import Shoot, film_rig
from splat4d.errors import InputError
from splat4d.splits import split_rig

from recordings import write_panoptic, write_toml_rig, write_video

RIG = film_rig(8, Shoot(frames=12, width=128, height=96))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rigs")
    write_panoptic(folder / "panoptic", RIG)
    write_toml_rig(folder / "toml", RIG)
    return folder


@pytest.fixture
def rigs(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "rig [é]")


@pytest.mark.parametrize("layout", ["panoptic", "toml"])
def test_cameras_and_undistorted_pictures_are_the_true_ones(layout, rigs):
    recording = read_rig(rigs / layout)
    assert recording.test_cameras == (("8", "9", "10") if layout == "panoptic" else ())
    for found, true in zip(recording.rig.values(), RIG.rig.values(), strict=True):
        torch.testing.assert_close(vars(found[7].camera), vars(true[7].camera))
        assert len(found) == 12 and np.abs(found[7].image() / 255 - true[7].image() / 255).mean() < 0.015


@given(st.lists(st.integers(0, 11), max_size=20))
def test_a_videos_frames_can_be_read_in_any_order(originals, numbers):
    in_order, jumping = (VideoFile(originals / "toml/videos/cam1.mp4") for _ in range(2))
    frames = [in_order.read(number) for number in range(12)]
    assert len({frame.tobytes() for frame in frames}) == 12
    assert all(np.array_equal(jumping.read(number), frames[number]) for number in numbers)


def refilm(file, change, **options):
    video = VideoFile(file)
    write_video(file, [change(video.read(number)) for number in range(len(video))], **options)


def test_cameras_may_differ_in_size_and_length_and_files_in_style(rigs):
    folder = rigs / "toml"
    refilm(folder / "videos/cam1.mp4", lambda image: image[:, :-8])
    refilm(folder / "videos/cam2.mp4", lambda image: image[::2, ::2])
    write_video(folder / "videos/cam3.mp4", [view.image() for view in RIG.rig["ring02"][:9]])
    (folder / "videos/cam4.mp4").rename(folder / "videos/CAM4.MP4")
    (folder / "videos/._cam1.mp4").write_text("resource fork")
    (folder / "Config.toml").write_text("[project]\nframe_rate = 30\n")
    (folder / "Calib.toml").write_text((folder / "Calib.toml").read_text(), "utf-8-sig", newline="\r\n")
    recording, true = read_rig(folder), RIG.rig["ring00"][0].camera
    cropped, halved = (recording.rig[name][0].camera for name in ("cam1", "cam2"))
    assert (cropped.width, halved.width) == (120, 64)
    torch.testing.assert_close([cropped.intrinsics, 2 * halved.intrinsics[:2]], [true.intrinsics, true.intrinsics[:2]])
    assert split_rig(recording).span == (0, 8) and "CAM4" in recording.rig


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("layout", "damage", "expected"),
    [
        ("toml", lambda f: refilm(f / "videos/cam2.mp4", np.rot90), r"cam2.mp4: camera int_cam2_img .*128x96.*96x128"),
        ("toml", lambda f: refilm(f / "videos/cam2.mp4", np.copy, fps=60), "30 frames a second, but cam2.mp4 has 60"),
        ("toml", lambda f: (f / "videos/cam2.mp4").write_bytes(b"junk"), "cam2.mp4: cannot be read as a video"),
        ("toml", lambda f: shutil.copy(f / "videos/cam1.mp4", f / "videos/x.mp4"), "x.mp4: it has no camera"),
        ("toml", lambda f: shutil.copy(f / "Calib.toml", f / "Old.toml"), "several calibrations"),
        ("toml", lambda f: edit(f / "Calib.toml", "rotation", "turn"), "camera int_cam1_img: the key `rotation`"),
        ("toml", lambda f: edit(f / "Calib.toml", "-0.2, ", ""), "camera int_cam1_img: the lens distortion must"),
        ("toml", lambda f: edit(f / "Calib.toml", "= [", "= "), "Calib.toml: cannot be read as TOML"),
        ("panoptic", lambda f: (f / "ims/3/000007.jpg").unlink(), "000007.jpg: this file is missing"),
        ("panoptic", lambda f: Image.new("RGB", (50, 90)).save(f / "ims/3/000000.jpg"), "but 000000.jpg is 50x90"),
        ("panoptic", lambda f: edit(f / "train_meta.json", "0.0, 1.0]]]", "0.0, 1.0]]"), "cannot be read as JSON"),
        ("panoptic", lambda f: edit(f / "train_meta.json", '"fn"', '"files"'), "`fn`"),
    ],
)
def test_a_broken_rig_gets_one_line(layout, damage, expected, rigs):
    damage(rigs / layout)
    with pytest.raises(InputError, match=expected) as error:
        read_rig(rigs / layout)
    assert "\n" not in str(error.value)


def test_a_rig_given_as_a_video_names_the_right_method(rigs):
    with pytest.raises(InputError, match="ns-train motionsplicer"):
        read_video(rigs / "panoptic")


def test_options_choose_cameras_and_frames():
    def names(**options):
        splits = split_rig(RIG, **options)
        return list(splits.train.rig), list(splits.held_out.rig)

    assert names()[1] == ["test0", "test1", "test2"] and len(names()[0]) == 8
    assert names(cameras=["test1", "ring03"]) == (["ring03", "test1"], ["test0", "test2"])
    assert names(eval_cameras=["ring00"])[1] == ["ring00"] and len(names(eval_cameras=[])[0]) == 11
    assert [view.frame for view in split_rig(RIG, frames=(3, 6)).held_out.rig["test0"]] == [3, 4, 5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cameras": ["ring02"]}, "camera ring02 is the only one"),
        ({"cameras": ["ring02", "nope"]}, "no camera nope. Its cameras are ring00, "),
        ({"cameras": ["ring02", "ring03"], "eval_cameras": ["ring03"]}, "ring03 is in --cameras and in"),
        ({"frames": (3, 13)}, "it has 12 frames"),
    ],
)
def test_impossible_options_are_named(options, expected):
    with pytest.raises(InputError, match=expected):
        split_rig(RIG, **options)


def test_units_and_a_far_origin_do_not_change_what_the_method_sees():
    shift = torch.eye(4, dtype=torch.float64)
    shift[:3, 3] = 1e4
    views = (split_rig(rig).held_out.views[0] for rig in (RIG, replace(RIG.moved(shift, 1000), up=None)))
    torch.testing.assert_close(*(view.camera.camera_from_world for view in views), atol=1e-6, rtol=0)
