"""A long video through the real commands: stopped and resumed, moved, and on a Ray cluster that loses a node."""

import re
import shutil

import pytest

from benchmarks.clusters import in_training, two_nodes, wait_until
from splat4d.scene.runs import load_scene

import faults
from commands import run, running
from samples import assert_same

RUN = "outputs/demo/minute4d/t"


def words(*options):
    common = "--vis tensorboard --timestamp t --max-num-iterations 1200 --pipeline.model.window-frames 24"
    parser = "video-data --downscale-factor 5 --holdout-every 8 --sam2-model None"
    return "ns-train", "minute4d", *common.split(), *options, *parser.split()


def held_out(output):
    return float(re.search(r"Held-out frames: PSNR ([\d.]+)", output)[1])


def pieces(folder):
    windows = load_scene(folder / RUN).windows
    return {index: windows.piece(index).table for index in range(len(windows.finished))}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    return folder, run(*words(), cwd=folder)


def test_a_moved_run_renders_and_keeps_no_prepared_frames(local, tmp_path):
    assert "Windows: 2." in local[1] and held_out(local[1]) > 28
    moved = shutil.copytree(local[0] / RUN, tmp_path / "moved")
    assert not (moved / "prepared").exists()
    run("ns-render", "dataset", "--load-config", moved / "config.yml", "--rendered-output-names", "rgb", cwd=tmp_path)
    assert len([*tmp_path.glob("renders/test/rgb/*")]) == 7
    (moved / "windows/00001.pt").unlink()
    assert "00001.pt" in run("ns-eval", "--load-config", moved / "config.yml", cwd=tmp_path, status=1)


def test_a_run_stopped_in_its_second_window_resumes_to_the_same_scene(local, tmp_path_factory):
    first, second = (tmp_path_factory.mktemp(name) for name in ("first", "second"))
    run(*words(), cwd=first, fault=faults.at_step(950, faults.ctrl_c))
    assert load_scene(first / RUN).windows.finished == [True, False]
    run(*words("--load-dir", first / RUN / "nerfstudio_models"), cwd=second)
    assert (second / RUN / "windows/00000.pt").is_file() and not (second / RUN / "windows/00000.png").exists()
    assert_same(pieces(second), pieces(local[0]))
    other = "--pipeline.model.window-frames", 300, "--load-dir", first / RUN / "nerfstudio_models"
    assert "other frames, windows" in run(*words(*other), cwd=tmp_path_factory.mktemp("third"), status=1)


def test_on_a_cluster_a_lost_node_s_window_is_redone(local, tmp_path):
    with two_nodes() as (address, kill), running(*words("--ray-address", address), cwd=tmp_path) as process:
        # Both windows are handed out at once, so each node has one by the time that the first starts.
        wait_until(lambda: process.returncode is not None or in_training(tmp_path / RUN / "windows"))
        was_running, started = process.returncode is None, (tmp_path / RUN / "windows/background.pt").stat()
        kill()
        output = process.communicate(timeout=600)[0]
    assert process.returncode == 0 and was_running, output
    assert (tmp_path / RUN / "windows/background.pt").stat().st_mtime_ns == started.st_mtime_ns
    assert held_out(output) == pytest.approx(held_out(local[1]), abs=0.1)


def test_a_rig_has_no_windows_for_a_cluster(tmp_path):
    output = run("ns-train", "motionsplicer", "--vis", "tensorboard", "--ray-address", "auto", cwd=tmp_path, status=1)
    assert "--ray-address shares out a video's windows" in output and not [*tmp_path.glob("outputs/**/*.*")]
