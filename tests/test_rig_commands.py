"""MotionSplicer, edits and export, through the real commands and a real browser."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.exports import browser_page
from splat4d.api import Edit, load, load_edits
from splat4d.demo.film import Shoot, film_rig

from commands import raw, run, running, wait_for
from recordings import write_toml_rig

RIG = film_rig(10, Shoot(frames=30, width=128, height=96))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    write_toml_rig(folder / "my rig", RIG)
    options = "--vis tensorboard --max-num-iterations 800 rig-data --frames 2 10 --eval-cameras cam12"
    output = run("ns-train", "motionsplicer", "--data", "my rig", *options.split(), cwd=folder)
    assert "/9 following" in output and "Moving parts: " in output
    (config,) = folder.glob("outputs/my rig/motionsplicer/*/config.yml")
    return config


def test_views_are_named_by_camera_and_frame_and_have_parts(config, tmp_path):
    names = "raw-rgb", "raw-part_id", "raw-object_id", "parts", "part_id"
    run("ns-render", "dataset", "--load-config", config, "--rendered-output-names", *names, cwd=tmp_path)
    rgb, parts, objects = (raw(tmp_path / f"renders/test/{name}/cam12/00007.npy.gz") for name in names[:3])
    assert np.square(rgb - RIG.rig["test1"][7].image() / 255).mean() < 10 ** (-24 / 10)
    listed = {part["part"]: part["object"] for part in json.loads((config.parent / "parts.json").read_text())["parts"]}
    assert parts.dtype == np.float32 and parts.any() and Image.open(config.parent / "parts.png").width > 1000
    assert np.array_equal(objects, np.vectorize((listed | {0: 0}).get)(parts))


@pytest.mark.parametrize("command", ["ns-render", "splat4d render"])
def test_the_flags_edit_as_python_does(command, config, tmp_path):
    flags = (
        "--edit.objects 1 --edit.isolate --edit.translate 0 -0.2 0.1 --edit.speed -1 --rendered-output-names raw-rgb"
    )
    run(
        *command.split(),
        "dataset",
        "--load-config",
        config,
        *flags.split(),
        "rgba",
        "--image-format",
        "png",
        cwd=tmp_path,
    )
    edited = load(config).edit(Edit(objects=(1,), isolate=True, translate=(0, -0.2, 0.1), speed=-1))
    expected = edited.render(edited.cameras["cam12"], 3)
    np.testing.assert_allclose(
        raw(tmp_path / "renders/test/raw-rgb/cam12/00003.npy.gz"), expected["rgb"].cpu(), atol=0.02
    )
    alpha = np.asarray(Image.open(tmp_path / "renders/test/rgba/cam12/00003.png"))[..., 3:] / 255
    assert alpha.max() > 0.9 and np.abs(alpha - expected["accumulation"].cpu().numpy()).max() < 0.02


def test_a_path_starts_where_it_is_told_and_a_loop_outlasts_the_recording(config, tmp_path):
    flags = "--radius 0 --seconds 0.3 --frame-rate 30 --output-format images --image-format png --output-path out"
    run(
        "ns-render",
        "spiral",
        "--load-config",
        config,
        *flags.split(),
        "--edit.start",
        20,
        "--edit.loop",
        3,
        7,
        cwd=tmp_path,
    )
    frames = [np.asarray(Image.open(file)).astype(int) for file in sorted((tmp_path / "out").iterdir())]
    assert np.abs(frames[0] - frames[4]).max() <= 2 and np.abs(frames[0] - frames[2]).max() > 40


def test_an_unknown_part_lists_the_real_ones_before_anything_is_written(config, tmp_path):
    output = run("ns-render", "dataset", "--load-config", config, "--edit.parts", 77, cwd=tmp_path, status=1)
    assert "no part 77 in the scene. Its moving parts are: 1, 2" in output.splitlines()[-1]
    assert not (tmp_path / "renders").exists()


def test_export_takes_the_same_flags(config, tmp_path):
    flags = "--output-dir out --frames 8 11 --up=-y --edit.objects 1 --edit.hide"
    run("splat4d", "export", "--load-config", config, *flags.split(), cwd=tmp_path)
    (expected,) = load(config).edit(Edit(objects=(1,), hide=True)).export(tmp_path, frames=(10, 11), up="-y")
    assert (tmp_path / "out/frame_00010.ply").read_bytes() == expected.read_bytes()


def test_ns_export_gains_a_subcommand(config, tmp_path):
    pytest.importorskip("open3d", reason="ns-export needs open3d's system libraries", exc_type=ImportError)
    run(
        "ns-export",
        "splat4d",
        "--load-config",
        config,
        "--output-dir",
        "out",
        "--format",
        "gltf",
        cwd=tmp_path,
        cold=True,
    )
    assert json.loads((tmp_path / "out/scene.gltf").read_text())["animations"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_viewer_edits_undoes_saves_and_gives_the_command(config, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    with running("ns-viewer", "--load-config", config, cwd=tmp_path) as viewer, browser_page() as page:
        page.goto(wait_for(viewer, r"http://127.0.0.1:\d+")[0])
        parts, command = (page.locator(f"//label[.='{name}']/following::input[1]") for name in ("Parts", "Command"))
        parts.fill("77", timeout=120_000)
        expect(page.get_by_text("There is no part 77")).to_be_visible()
        parts.fill("1")
        page.get_by_text("Show", exact=True).click()
        page.get_by_label("Hide", exact=True).click()
        expect(command).to_have_value(re.compile("--edit.parts 1 --edit.hide$"))
        assert shlex.split(command.input_value())[:4] == ["ns-render", "spiral", "--load-config", str(config)]
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_text("Saved ")).to_be_visible()
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_label("Hide", exact=True)).not_to_be_checked()
        page.get_by_role("button", name="Load", exact=True).click()
        expect(page.get_by_label("Hide", exact=True)).to_be_checked()
    assert load_edits(config.parent / "edits/edits.json") == [Edit(parts=(1,), hide=True)]
