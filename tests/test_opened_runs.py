"""A finished run opens from its own checkpoint, anywhere, without its recording, and runs no code from its files."""

import json
import os
import re
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from benchmarks.exports import browser_page
from splat4d.api import InputError, load
from splat4d.demo.film import Shoot, film_rig, film_video
from splat4d.scene.roster import Roster
from splat4d.scene.runs import find_checkpoint, load_scene
from splat4d.scene.scene import Scene

import faults
from commands import raw, run, running, wait_for
from recordings import write_megasam_npz, write_record3d, write_toml_rig
from samples import random_camera, random_video_scene


@dataclass
class Trained:
    config: Path
    output: str
    held_out: str
    """The name of one such view."""
    orphan: Path
    """The config.yml of a copy whose recording is gone."""


def trained(folder, method, options, held_out, fault=None):
    common = "--data recording --vis tensorboard --max-num-iterations 200 --pipeline.model.max-gaussians 3000"
    output = run("ns-train", method, *common.split(), *options.split(), cwd=folder, fault=fault)
    (config,) = folder.glob("outputs/*/*/*/config.yml")
    orphan = shutil.copytree(config.parent, folder / "a copy") / "config.yml"
    orphan.write_text(re.sub(r"(?m)\brecording$", "gone", orphan.read_text()))
    (orphan.parent / "nerfstudio_models/.DS_Store").touch()
    return Trained(config, output, held_out, orphan)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    write_record3d(folder / "recording")
    options = "video-data --frames 1 12 --holdout-every 4"
    return trained(folder, "minute4d", options, "00006", faults.complete_in_its_own_way)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    write_toml_rig(folder / "recording", film_rig(8, Shoot(frames=4, width=128, height=96)))
    options = "rig-data --downscale-factor 2 --frames 1 4 --eval-cameras cam10"
    return trained(folder, "motionsplicer", options, "cam10/00002")


@pytest.fixture(params=["video", "rig"])
def either(request):
    return request.getfixturevalue(request.param)


def test_eval_gives_the_score_of_training_without_computing_poses_again(either, tmp_path):
    run("ns-eval", "--load-config", either.config, cwd=tmp_path, fault=faults.forbid_splitting)
    psnr = json.loads((tmp_path / "output.json").read_text())["results"]["psnr"]
    assert psnr == pytest.approx(float(re.search(r"frames: PSNR ([\d.]+)", either.output)[1]), abs=0.01)


def test_a_copy_without_its_recording_renders_its_views_as_the_original_does(either, tmp_path):
    run("ns-render", "dataset", "--load-config", either.config, "--output-path", "with", cwd=tmp_path)
    output = run("ns-render", "dataset", "--load-config", either.orphan, "--output-path", "without", cwd=tmp_path)
    assert "gone is gone, so gt-rgb is left out" in output
    with_it, without = (
        {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.jpg")}
        for folder in (tmp_path / "with/test", tmp_path / "without/test")
    )
    assert f"gt-rgb/{either.held_out}.jpg" in with_it and f"rgb/{either.held_out}.jpg" in without
    assert without == {name: picture for name, picture in with_it.items() if not name.startswith("gt-")}


def test_a_copy_opens_its_own_checkpoint(video, tmp_path):
    copy = shutil.copytree(video.config.parent, tmp_path / "copy")
    checkpoint = torch.load(file := find_checkpoint(copy))
    Scene.from_state_dict(checkpoint["pipeline"]["_model._extra_state"]["scene"]).gaussians.opacity_logits.fill_(-20)
    torch.save(checkpoint, file)
    names = "--rendered-output-names", "raw-accumulation"
    run("ns-render", "dataset", "--load-config", copy / "config.yml", *names, cwd=video.config.parents[4])
    assert not raw(video.config.parents[4] / "renders/test/raw-accumulation/00006.npy.gz").any()


@pytest.mark.parametrize(
    "command",
    [
        "ns-render camera-path",
        "ns-render interpolate --pose-source train --interpolation-steps 1",
        "splat4d render spiral --seconds 0.1",
    ],
)
def test_paths_render_without_the_recording(either, command, tmp_path):
    ahead = {"camera_to_world": [1, 0, 0, 0, 0, 0, -1, -1, 0, 1, 0, 0, 0, 0, 0, 1], "fov": 90}
    path = {"render_width": 64, "render_height": 48, "seconds": 0.1, "camera_path": [ahead] * 2}
    (tmp_path / "camera_path.json").write_text(json.dumps(path))
    options = "--load-config", either.orphan, "--output-format", "images", "--output-path", "out"
    run(*command.split(), *options, cwd=tmp_path, fault=faults.forbid_reading)
    picture = np.asarray(Image.open(tmp_path / "out/00001.jpg"))
    assert picture.shape == (48, 64, 3) and picture.std((0, 1)).max() > 5


def test_dataset_renders_at_another_size_beside_its_ground_truth(rig, tmp_path):
    options = "--downscale-factor 1 --rendered-output-names raw-rgb raw-gt-rgb"
    run("ns-render", "dataset", "--load-config", rig.config, *options.split(), cwd=tmp_path)
    rgb, truth = (raw(tmp_path / f"renders/test/{name}/{rig.held_out}.npy.gz") for name in ("raw-rgb", "raw-gt-rgb"))
    assert rgb.shape == truth.shape == (96, 128, 3) and np.square(rgb - truth).mean() < 10 ** (-18 / 10)


def test_ns_export_needs_no_recording(video, tmp_path):
    pytest.importorskip("open3d", reason="ns-export needs open3d's system libraries", exc_type=ImportError)
    options = "--load-config", video.orphan, "--output-dir", "out"
    run("ns-export", "splat4d", *options, "--frames", 3, 4, cwd=tmp_path)
    assert (tmp_path / "out/frame_00003.ply").exists()
    run("ns-export", "cameras", *options, cwd=tmp_path)
    held_out = json.loads((tmp_path / "out/transforms_eval.json").read_text())
    assert [frame["file_path"] for frame in held_out] == ["00002.png", "00006.png", "00010.png"]
    assert "Use ns-export splat4d" in run("ns-export", "gaussian-splat", *options, cwd=tmp_path, status=1)


@pytest.mark.parametrize(
    "command",
    ["ns-eval", "ns-render dataset --rendered-output-names gt-rgb", "ns-render spiral --render-nearest-camera True"],
)
def test_a_command_that_needs_the_pictures_says_that_they_are_gone(video, command, tmp_path):
    output = run(*command.split(), "--load-config", video.orphan, cwd=tmp_path, status=1)
    assert re.match(r"Error: /.*/gone: the run's recording is gone.* Put it back", output.splitlines()[-1])
    assert not [*tmp_path.iterdir()]


def test_a_moved_recording_is_given_with_data_and_another_is_refused(video, tmp_path):
    command = "ns-render", "dataset", "--load-config", video.orphan, "--data"
    run(*command, video.config.parents[4] / "recording", cwd=tmp_path, fault=faults.forbid_splitting)
    assert Image.open(tmp_path / "renders/test/gt-rgb/00010.jpg").size == (64, 48)
    short = write_record3d(tmp_path / "short", Shoot(frames=2, width=32, height=24))
    assert "short: it has no frame 2, which the run has" in run(*command, short, cwd=tmp_path, status=1)


def test_validation_cameras_that_share_frames_with_a_video_keep_their_own_poses_and_pictures():
    from splat4d.host.stored_views import StoredViews

    filmed = film_video(Shoot(frames=4, width=16, height=12))
    views = [*filmed.views[:2], *(replace(filmed.views[2 + frame], frame=frame, camera_name="1") for frame in (0, 1))]
    entries = [(view.camera_name, view.frame, random_camera(32, 24)) for view in views]
    scene = replace(random_video_scene(), roster=Roster.of(entries[:2], entries[2:]))
    parser = SimpleNamespace(
        config=SimpleNamespace(data=None), is_recording_gone=bool, read=lambda: replace(filmed, views=views[::-1])
    )
    splits = StoredViews(Scene.from_state_dict(scene.state_dict()), parser, 1).splits
    assert len(splits.train.views) == 2
    torch.testing.assert_close(scene.cameras()["1"].camera_from_world, entries[1][2].camera_from_world)
    for stored, view, entry in zip(splits.train.views + splits.held_out.views, views, entries, strict=True):
        assert torch.equal(stored.camera.camera_from_world, entry[2].camera_from_world)
        assert np.array_equal(stored.image(), replace(view, camera=entry[2]).image())


def test_format_2_implies_the_views_that_format_3_stores(either):
    scene = load_scene(either.config)
    older = Scene.from_state_dict(replace(scene, roster=None).state_dict() | {"version": 2})
    for implied, stored in zip(older.roster.entries(), scene.roster.entries(), strict=True):
        assert [entry[:2] for entry in implied] == [entry[:2] for entry in stored]
        assert all(
            torch.equal(a[2].camera_from_world, b[2].camera_from_world) for a, b in zip(implied, stored, strict=True)
        )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_viewer_shows_a_run_without_its_recording_and_calls_no_third_party(video, tmp_path):
    with running("ns-viewer", "--load-config", video.orphan, cwd=tmp_path) as viewer, browser_page() as page:
        address, requested, refused = wait_for(viewer, r"http://(127.0.0.1:\d+)"), [], []
        page.context.on("request", lambda request: requested.append(request.url))
        page.context.route(lambda url: not url.startswith(address[0]), lambda route: route.abort())
        page.on("console", lambda line: refused.append(line.text) if "Content Security" in line.text else None)
        wait_for(viewer, "disabled local writer")  # it ignores the camera of a page that comes earlier
        page.goto(address[0])
        page.get_by_text(re.compile(r"Resolution: [1-9]")).wait_for(timeout=120_000)
        assert not page.get_by_text("The render failed").count()
        assert len(requested) > 2 and not refused
        assert [url for url in requested if not url.removeprefix("blob:").startswith((address[0], "data:"))] == []


def test_the_viewer_serves_its_page_and_no_file_beside_it(video, tmp_path):
    with running("ns-viewer", "--load-config", video.orphan, cwd=tmp_path) as viewer:
        address = wait_for(viewer, r"http://(127.0.0.1:\d+)")[1]

        def get(path):
            with closing(HTTPConnection(address)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read()

        status, page = get("/")
        assert status == 200 and b"Content-Security-Policy" in page and b"google" not in page.split(b"<!--")[0]
        assert get("/../package.json")[0] == 404


@pytest.fixture
def copy(video, tmp_path):
    return shutil.copytree(video.config.parent, tmp_path / "copy")


@pytest.mark.parametrize("command", ["ns-render spiral", "ns-eval", "ns-viewer", "ns-train minute4d"])
def test_code_in_a_config_is_refused(command, copy, tmp_path):
    config = copy / "config.yml"
    config.write_text(config.read_text() + "extra: !!python/object/apply:os.mkdir [ran]\n")
    output = run(*command.split(), "--load-config", config, cwd=tmp_path, status=1)
    assert "it would call os.mkdir" in output.splitlines()[-1] and not (tmp_path / "ran").exists()


def test_splat4d_render_leaves_no_config_to_nerfstudios_loader(copy, tmp_path):
    (copy / "config.yml").write_text("!!python/object/apply:os.mkdir [ran]")
    output = run("splat4d", "render", "spiral", "--load-config", copy / "config.yml", cwd=tmp_path, status=1)
    assert "it would call os.mkdir" in output and not (tmp_path / "ran").exists()


def test_a_config_cannot_choose_what_is_built_and_otherwise_reads_as_nerfstudio_reads_it(either, tmp_path):
    from splat4d.host.config_file import read_config

    text = either.config.read_text()
    (file := tmp_path / "config.yml").write_text(re.sub(r"python/name:\S+", "python/name:builtins.print", text))
    assert read_config(file) == yaml.load(text, yaml.Loader)
    file.write_text(text.replace("nerfstudio.configs.base_config.MachineConfig", "pathlib.Path"))
    with pytest.raises(InputError, match="Path is not one of its configs"):
        read_config(file)


def test_ns_train_repeats_a_run_from_its_config(copy, tmp_path):
    run("ns-train", "minute4d", "--load-config", copy / "config.yml", cwd=tmp_path)
    assert len([*tmp_path.glob("outputs/recording/minute4d/*/nerfstudio_models/step-000000199.ckpt")]) == 1


class Code:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_code_in_a_checkpoint_is_refused_even_where_torch_is_told_to_allow_it(video, copy, tmp_path, monkeypatch):
    torch.save(torch.load(file := find_checkpoint(copy)) | {"extra": Code()}, file)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    monkeypatch.chdir(tmp_path)
    for command in (
        ("ns-render", "spiral", "--load-config", copy / "config.yml"),
        ("ns-render", "spiral", "--load-config", video.config, "--edit.insert", copy),
        ("ns-train", "minute4d", "--load-dir", copy),
    ):
        assert "not a whole checkpoint of splat4d" in run(*command, cwd=tmp_path, status=1).splitlines()[-1]
    with pytest.raises(InputError, match="not a whole checkpoint"):
        load(copy)
    assert not (tmp_path / "ran").exists()


def test_code_in_an_npz_is_refused(tmp_path):
    write_megasam_npz(tmp_path / "clip.npz", intrinsic=np.array([Code()]))
    output = run("ns-train", "minute4d", "--data", "clip.npz", cwd=tmp_path, status=1)
    assert output.splitlines()[-1].startswith("Error: clip.npz") and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("name", ["config.yml", "nerfstudio_models/step-000000199.ckpt"])
def test_a_run_that_was_copied_in_part_ends_in_one_line(name, kept, copy, tmp_path):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: int(kept * len(content))])
    output = run("splat4d", "render", "spiral", "--load-config", copy / "config.yml", cwd=tmp_path, status=1)
    assert output.splitlines()[-1].startswith(f"Error: {copy / name}: ")
