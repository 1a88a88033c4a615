"""nerfstudio's real commands, each in its own process. Each starts cold once, as the order of imports matters."""

import json
import shutil
import signal
import time
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from websockets.sync.client import connect

from splat4d.demo.film import Shoot

import faults
from commands import raw, run, running, wait_for
from recordings import write_record3d

SHOOT = Shoot(frames=24, width=96, height=72)


def truth(frame):
    return SHOOT.view(SHOOT.path_camera(frame), frame)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Of a run that has been moved since it was trained, with a relative --data."""
    folder = tmp_path_factory.mktemp("run")
    write_record3d(folder / "my clip", SHOOT)
    options = "--vis tensorboard --max-num-iterations 600 video-data --frames 2 24 --holdout-every 8"
    assert "Held-out frames: PSNR" in run(
        "ns-train", "minute4d", "--data", "my clip", *options.split(), cwd=folder, cold=True
    )
    (trained,) = folder.glob("outputs/my clip/minute4d/*")
    return Path(shutil.move(trained, folder / "moved"), "config.yml")


def test_render_dataset_names_views_by_source_frame(config, tmp_path):
    names = "raw-rgb", "raw-depth", "raw-accumulation", "rgba", "depth"
    run(
        "ns-render",
        "dataset",
        "--load-config",
        config,
        "--image-format",
        "png",
        "--rendered-output-names",
        *names,
        cwd=tmp_path,
    )
    files = sorted((tmp_path / "renders/test/raw-rgb").iterdir())
    assert [file.name for file in files] == ["00004.npy.gz", "00012.npy.gz", "00020.npy.gz"]
    assert np.square(raw(files[1]) - truth(12).image() / 255).mean() < 10 ** (-24 / 10)
    assert np.median(np.abs(raw(tmp_path / "renders/test/raw-depth/00012.npy.gz")[..., 0] - truth(12).depth())) < 0.05
    assert np.median(raw(tmp_path / "renders/test/raw-accumulation/00012.npy.gz")) > 0.9


def test_eval_scores_without_lpips_weights_and_says_so(config, tmp_path):
    assert "LPIPS is left out" in run("ns-eval", "--load-config", config, cwd=tmp_path, cold=True)
    results = json.loads((tmp_path / "output.json").read_text())["results"]
    assert results["psnr"] > 24 and results["ssim"] > 0.8 and "lpips" not in results


def pictures(folder):
    return [np.asarray(Image.open(file)) / 255 for file in sorted(folder.iterdir())]


def test_interpolate_passes_through_the_views_at_their_times(config, tmp_path):
    options = "--interpolation-steps 3 --output-format images --image-format png --output-path out"
    run("ns-render", "interpolate", "--load-config", config, *options.split(), cwd=tmp_path)
    rendered = pictures(tmp_path / "out")
    for picture, frame in (rendered[0], 4), (rendered[2], 12), (rendered[5], 20):
        assert np.square(picture - truth(frame).image() / 255).mean() < 10 ** (-23 / 10)


def test_a_camera_path_from_the_viewer_plays_the_motion(config, tmp_path):
    transform = json.loads((config.parent / "dataparser_transforms.json").read_text())
    pose = np.vstack([transform["transform"], [0, 0, 0, 1]]) @ SHOOT.path_camera(12).camera_from_world.inverse().numpy()
    pose[:3, 3] *= transform["scale"]
    still = {
        "camera_to_world": (pose * [1, -1, -1, 1]).ravel().tolist(),
        "fov": np.degrees(2 * np.arctan(36 / (0.95 * 96))),
        "render_time": 0,
    }
    (tmp_path / "camera_path.json").write_text(
        json.dumps({"render_width": 96, "render_height": 72, "seconds": 0.5, "camera_path": [still] * 3})
    )
    options = "--output-format images --image-format png --output-path out"
    run("ns-render", "camera-path", "--load-config", config, *options.split(), cwd=tmp_path)
    errors = [np.square(picture - truth(12).image() / 255).mean() for picture in pictures(tmp_path / "out")]
    assert errors[2] < 10 ** (-23 / 10) and errors[2] < errors[1] < errors[0]  # frames 2, 7 and 12


def test_spiral_writes_a_video(config, tmp_path):
    options = "--seconds 0.25 --radius 0 --downscale-factor 1.5 --render-nearest-camera True --output-path out.mp4"
    run("ns-render", "spiral", "--load-config", config, *options.split(), cwd=tmp_path, cold=True)
    with av.open(tmp_path / "out.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode()]
    assert len(frames) == 6 and frames[0].shape == (48, 128, 3) and np.abs(frames[0] - frames[-1]).max() > 60


def assert_serves_locally(process):
    port = wait_for(process, r"ws://127.0.0.1:(\d+)")[1]
    with connect(f"ws://127.0.0.1:{port}", max_size=None, proxy=None) as socket:
        received, deadline = b"", time.monotonic() + 60
        while not (b"Play" in received and b"Time" in received):
            received += socket.recv(deadline - time.monotonic())
    assert {c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


def test_ns_viewer_stays_on_this_machine(config, tmp_path):
    with running("ns-viewer", "--load-config", config, cwd=tmp_path, cold=True) as process:
        assert_serves_locally(process)


def test_the_demo_trains_in_the_viewer_saves_on_ctrl_c_and_resumes(tmp_path):
    small = "video-data", "--downscale-factor", "4", "--frames", "0", "6"
    with running("ns-train", "minute4d", "--max-num-iterations", "1000000", *small, cwd=tmp_path) as process:
        wait_for(process, "evaluation uses the training views")
        assert_serves_locally(process)
        wait_for(process, r"^100 \(")
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=120)
        assert process.returncode == 0
    (checkpoint,) = tmp_path.glob("outputs/demo/minute4d/*/nerfstudio_models/*")
    total = torch.load(checkpoint)["step"] + 50
    options = (
        "--vis",
        "tensorboard",
        "--timestamp",
        "again",
        "--max-num-iterations",
        total,
        "--load-dir",
        checkpoint.parent,
    )
    run("ns-train", "minute4d", *options, *small, cwd=tmp_path)
    assert (tmp_path / f"outputs/demo/minute4d/again/nerfstudio_models/step-{total - 1:09d}.ckpt").exists()


def test_a_missing_held_out_frame_ends_in_one_line_before_training(tmp_path):
    (write_record3d(tmp_path / "[clip]") / "rgbd/4.jpg").unlink()
    output = run("ns-train", "minute4d", "--data", "[clip]", "video-data", "--holdout-every", 8, cwd=tmp_path, status=1)
    assert output.splitlines()[-1].startswith("Error: [clip]/rgbd/4.jpg: this file is missing.")
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("stored_runs/*")), ids=lambda path: path.name)
def test_a_run_of_every_stored_format_renders_as_it_did(stored, tmp_path):
    options = "--load-config", stored / "config.yml", "--rendered-output-names", "raw-rgb"
    fault = faults.forbid_splitting if stored.name.endswith("format_1") else faults.forbid_reading
    run("ns-render", "dataset", *options, cwd=tmp_path, fault=fault)
    (expected,) = stored.rglob("*.npy.gz")
    rendered = raw(tmp_path / "renders/test/raw-rgb" / expected.relative_to(stored))
    np.testing.assert_allclose(rendered, raw(expected), atol=0.01)
    run("splat4d", "export", "--load-config", stored, "--output-dir", "out", "--format", "html", cwd=tmp_path)
