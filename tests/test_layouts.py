"""Every layout gives the demo's true cameras and pictures; and when damaged, those or one line."""

import json
import os
import shutil
import zipfile
from functools import cache, partial

import numpy as np
import pytest
import torch

from dataparsers import limits
from dataparsers.formats import read_rig, read_video
from dataparsers.masks import with_masks
from splat4d.errors import InputError
from splat4d.recording import Recording, no_depth
from splat4d.splits import split, split_rig

import layouts
from fuzzing import damaged
from layouts import SHOOT, true_labels, true_view
from recordings import (
    bent,
    write_megasam_folder,
    write_megasam_npz,
    write_panoptic,
    write_picture,
    write_record3d,
    write_toml_rig,
    write_video,
)

FUZZ_ROUNDS = int(os.environ.get("SPLAT4D_FUZZ_ROUNDS", 20))


@cache
def rig(centred=False):
    cameras = {str(number): true_view(2 * number, centred=centred).camera for number in range(3)}
    return Recording("rig", tuple(v for name, camera in cameras.items() for v in SHOOT.still_views(camera, name)), 30)


VIDEOS = {
    "dycheck": layouts.write_dycheck,
    "nerfies": partial(layouts.write_dycheck, iphone=False),
    "nsff": layouts.write_nvidia,
    "dynamic nerf": partial(layouts.write_nvidia, tests="gt/v000_t{frame:03d}.png"),
    "vipe": layouts.write_vipe,
    "depth anything": layouts.write_depth_anything,
    "depth anything 4x4": lambda folder: layouts.write_depth_anything(folder, 4) / "exports/npz/results.npz",
    "d-nerf": layouts.write_dnerf,
    "nerfstudio": layouts.write_nerfstudio,
    "nerfstudio untimed": lambda folder: layouts.write_nerfstudio(folder, False) / "transforms.json",
    "colmap": layouts.write_colmap,
    "colmap text": partial(layouts.write_colmap, binary=False),
}
RIGS = {
    "neural 3d video": lambda folder: layouts.write_neural_3d_video(folder, rig(centred=True)),
    "raw panoptic": lambda folder: layouts.write_raw_panoptic(folder, rig()),
    "raw panoptic frames": lambda f: layouts.write_raw_panoptic(f, rig(), "hdImgs/00_0{}/00_{:08d}.jpg"),
    "easymocap": lambda folder: layouts.write_easymocap(folder, rig()),
    "easyvolcap": lambda folder: layouts.write_easymocap(folder, rig(), volcap=True),
    "pose2sim": lambda folder: write_toml_rig(folder, rig()),
    "anipose": lambda folder: layouts.write_anipose(folder, rig()),
    "caliscope": lambda folder: layouts.write_caliscope(folder, rig()),
    "colmap videos": lambda folder: layouts.write_colmap_rig(folder, rig()),
    "colmap folders": lambda folder: layouts.write_colmap_rig(folder, rig(), videos=False),
}
OTHERS = {
    "davis": layouts.write_davis,
    "record3d": lambda folder: write_record3d(folder, SHOOT),
    "megasam": lambda folder: write_megasam_folder(folder / "cart", SHOOT),
    "megasam npz": lambda folder: write_megasam_npz(folder / "cart.npz", SHOOT),
    "mov": lambda folder: write_video(folder / "cart.mov", [view.image() for view in layouts.true_views()]),
    "mkv": lambda folder: write_video(folder / "cart.mkv", [view.image() for view in layouts.true_views()]).parent,
    "panoptic": lambda folder: write_panoptic(folder, Recording("rig", rig().views, 30, test_cameras=("1",))),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Gives a layout's folder, and the path in it for `--data`."""

    @cache
    def written(layout):
        folder = tmp_path_factory.mktemp("layout")
        return folder, (VIDEOS | RIGS | OTHERS)[layout](folder).relative_to(folder)

    return written


@pytest.fixture
def copy(original, tmp_path):
    """Under an awkward name, and with the stray files of a Mac."""

    def copied(layout):
        folder = shutil.copytree(original(layout)[0], tmp_path / 'Zoë\'s "take" [1]')
        for file in list(folder.rglob("*")):
            file.with_name(f"._{file.name}").write_text("resource fork")
            file.with_name(".DS_Store").write_text("window positions")
        return folder / original(layout)[1]

    return copied


def read(layout, path):
    return read_rig(path) if layout in [*RIGS, "panoptic"] else read_video(path)


def assert_shows(view, truth):
    """The true surface points land on their pixels, which have their colours and, if any, their depths."""
    centres = truth.camera.pixel_centres()
    hits = SHOOT.hits(truth.camera, truth.frame)
    pixels, depths = view.camera.project(torch.from_numpy(SHOOT.follow(hits, truth.frame)))
    np.testing.assert_allclose(pixels, centres, atol=0.01)
    assert np.abs(view.image().astype(int) - truth.image()).mean() < 4.5
    if view.read_depth is not no_depth:
        assert np.quantile(np.abs(view.depth() / depths.numpy() - 1), 0.8) < 0.01


@pytest.mark.parametrize("layout", VIDEOS)
def test_one_cameras_views_are_the_true_ones(layout, copy):
    views = read_video(copy(layout)).views
    skips = layout.startswith(("vipe", "colmap"))
    assert [view.frame for view in views] == ([0, 2, 3, 4] if skips else [0, 1, 2, 3, 4])
    assert (views[0].read_depth is not no_depth) == layout.startswith(("dycheck", "vipe", "depth", "nerfstudio"))
    for view in views:
        assert_shows(view, true_view(view.frame, centred=layout in ("nsff", "dynamic nerf", "d-nerf")))


@pytest.mark.parametrize("layout", RIGS)
def test_a_rigs_views_are_the_true_ones(layout, copy):
    recording = read_rig(path := copy(layout))
    assert recording.test_cameras == (("cam00",) if layout == "neural 3d video" else ())
    for views, truths in zip(recording.rig.values(), rig(layout == "neural 3d video").rig.values(), strict=True):
        assert len(views) == SHOOT.frames
        assert_shows(views[3], truths[3])
    assert split_rig(recording).span == (0, 4)
    with pytest.raises(InputError, match="ns-train motionsplicer"):
        read_video(path)


@pytest.mark.parametrize(
    ("layout", "moments", "truth"),
    [
        ("dycheck", [1, 3], lambda moment: true_view(moment, 10)),
        ("nerfies", [1, 3], lambda moment: true_view(moment, 10)),
        ("d-nerf", [0.75, 3], lambda moment: true_view(moment, 10, centred=True)),
        ("nsff", [3], lambda moment: SHOOT.view(SHOOT.path_camera(0), moment)),
        ("dynamic nerf", [0, 3], lambda moment: SHOOT.view(SHOOT.path_camera(0), moment)),
    ],
)
def test_benchmarks_bring_their_test_views(layout, moments, truth, copy):
    tests = read_video(copy(layout)).test_views
    assert [view.time for view in tests] == moments and all(view.camera_name for view in tests)
    for view, moment in zip(tests, moments, strict=True):
        assert_shows(view, truth(moment))


def test_a_sources_test_views_are_held_out_unless_frames_are(copy):
    recording = read_video(copy("dycheck"))
    splits = split(recording, 2, (2, 5))
    (view,) = splits.held_out.views
    assert len(splits.train.views) == 3 and splits.correction_key(view) is None and splits.train.fps == 60
    assert view.scored()[:, :22].all() and not view.scored()[:, 26:].any()
    assert splits.viewpoints.names == ["2", "3", "4", "cam1"]
    assert [(v.frame, v.camera_name) for v in split(recording, holdout_every=4).held_out.views] == [(2, "")]


def test_frames_are_chosen_by_number_where_some_are_skipped(copy):
    splits = split(read_video(copy("vipe") / "rgb/cart.mp4"), frames=(2, 5), holdout_every=6)
    assert [[view.frame for view in part.views] for part in (splits.train, splits.held_out)] == [[2, 4], [3]]


def edit_json(file, change):
    table = json.loads(file.read_text())
    change(table)
    file.write_text(json.dumps(table))


def test_nerfstudios_own_split_is_kept(copy):
    path = copy("nerfstudio")
    edit_json(path / "transforms.json", lambda table: table.update(val_filenames=["./images/frame_10.png"]))
    recording = read_video(path)
    assert [[view.frame for view in views] for views in (recording.views, recording.test_views)] == [[0, 1, 3, 4], [2]]


def test_sources_bring_their_masks(copy, original):
    davis = read_video(path := copy("davis"))
    assert not davis.posed and [view.labels() is not None for view in davis.views] == [False, False, True, False, False]
    assert len(read_video(path.parents[2]).views) == 5
    for view in davis.views[2], read_video(original("vipe")[0]).views[1]:
        np.testing.assert_array_equal(view.labels(), true_labels(true_view(2)))
    motion = read_video(original("nsff")[0]).views[2].motion()
    np.testing.assert_array_equal(motion, true_labels(true_view(2, centred=True)) > 0)


def test_a_users_masks_are_undistorted_with_the_pictures(copy):
    path, ring = copy("colmap"), np.zeros((72, 96), np.uint8)
    ring[6:-6, 6:-6] = 255
    for number in range(8, 13):
        write_picture(path / f"masks/{number}.png", bent(ring, true_view(0).camera))
    views = with_masks(read_video(path), path / "masks").views
    assert all((view.labels() != (ring > 0)).mean() < 0.02 for view in views)


def test_depth_anything_without_cameras_gives_pictures_only(tmp_path):
    recording = read_video(layouts.write_depth_anything(tmp_path, without=("extrinsics", "intrinsics")))
    assert not recording.posed and recording.views[0].read_depth is no_depth


def test_a_broken_depth_map_of_vipes_is_a_hole(copy):
    path = copy("vipe")
    with zipfile.ZipFile(path / "depth/cart.zip", "w") as archive:
        archive.writestr("00000.exr", "junk")
    assert not read_video(path).views[0].depth().any()


def replace_text(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("layout", "damage", "expected"),
    [
        ("dycheck", lambda f: (f / "rgb/2x/1_00003.png").unlink(), "1_00003.png: this file is missing"),
        ("dycheck", lambda f: (f / "camera/0_00002.json").unlink(), "0_00002.json: this file is missing"),
        ("nsff", lambda f: (f / "dense/images/00001.png").unlink(), "5 poses, for 4 pictures"),
        ("vipe", lambda f: replace_text(f / "intrinsics/cart_camera.txt", "PINHOLE", "MEI"), "of the type MEI"),
        ("vipe", lambda f: shutil.copy(f / "pose/cart.npz", f / "pose/dog.npz"), "2 clips. Give one .*cart.npz"),
        ("davis", lambda f: (f / "00003.jpg").unlink(), "missing between 00002.jpg and 00004.jpg"),
        ("d-nerf", lambda f: replace_text(f / "transforms_train.json", '"time": 0.25', '"time": 0'), "same time"),
        ("nerfstudio", lambda f: replace_text(f / "transforms.json", "OPENCV", "EQUIRECTANGULAR"), "not supported"),
        ("nerfstudio", lambda f: replace_text(f / "transforms.json", '"w": 96', '"w": 1e9'), "80,000,000 pixels"),
        ("colmap", lambda f: (f / "images/10.JPG").unlink(), "10.JPG: this file is missing"),
        ("colmap", lambda f: os.truncate(f / "sparse/0/images.bin", 100), "cannot be read as a COLMAP model"),
        ("neural 3d video", lambda f: (f / "cam02.mp4").unlink(), "3 poses, for 2 cameras"),
        ("raw panoptic", lambda f: shutil.rmtree(f / "hdVideos"), "not the pictures of two cameras"),
        ("easymocap", lambda f: replace_text(f / "intri.yml", "_02", "_07"), "02.mp4: it has no camera"),
        ("easymocap", lambda f: replace_text(f / "extri.yml", "T_02", "t_02"), "extri.yml: the key `T_02`"),
        ("easyvolcap", lambda f: replace_text(f / "intri.yml", "W_", "w_"), "Add W_01 and H_01"),
        ("easyvolcap", lambda f: (f / "images/02/000003.jpg").unlink(), "02: a frame is missing"),
        ("colmap videos", lambda f: (f / "sparse/0/cameras.bin").unlink(), "cameras.bin: this file is missing"),
        ("colmap videos", lambda f: shutil.copy(f / "cam01.mp4", f / "cam04.mp4"), "cam04.mp4: it has no camera"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused_at_once(layout, damage, expected, copy):
    damage(path := copy(layout))
    with pytest.raises(InputError, match=expected):
        read(layout, path)


def test_yaml_builds_no_objects(copy, tmp_path):
    path = copy("easymocap")
    with (path / "extri.yml").open("a") as file:
        file.write(f"note: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]\n")
    assert len(read_rig(path).rig) == 3 and not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("layout", "limit", "expected"),
    [
        ("depth anything", "MAX_UNPACKED_BYTES", "unpacks to more than"),
        ("vipe", "MAX_UNPACKED_BYTES", "unpacks to more than"),
        ("easymocap", "MAX_CAMERAS", "3 cameras, and the limit is 2"),
        ("panoptic", "MAX_FRAMES", "more than 2 frames"),
        ("mov", "MAX_PIXELS", "from 1 to 2 pixels"),
    ],
)
def test_limits_are_enforced(layout, limit, expected, copy, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=expected):
        read(layout, copy(layout))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", VIDEOS | RIGS | OTHERS)
def test_random_damage_gives_a_sound_recording_or_one_line(layout, original, tmp_path, monkeypatch):
    monkeypatch.setattr("splat4d.priors.cache.user_cache_path", lambda _: tmp_path / "cache")
    folder = shutil.copytree(original(layout)[0], tmp_path / "data")
    for seed in range(FUZZ_ROUNDS):
        with damaged(folder, seed):
            try:
                recording = read(layout, folder / original(layout)[1])
                for view in recording.views + recording.test_views:
                    assert view.image().shape == (*view.depth().shape, 3) and view.frame >= 0
                    assert view.camera.camera_from_world.isfinite().all() and view.camera.intrinsics.isfinite().all()
                    view.labels(), view.motion(), view.scored()
                assert 0 < recording.fps < np.inf
                if recording.rig or recording.views[0].read_depth is not no_depth:
                    assert (split_rig if recording.rig else split)(recording).model_from_source.isfinite().all()
            except InputError as error:
                assert "\n" not in str(error) and str(tmp_path) in str(error)
