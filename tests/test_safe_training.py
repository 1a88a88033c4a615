"""Training with either method is repeatable, and loses nothing when it is stopped or breaks down."""

import re
import signal
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import torch

from splat4d.scene.runs import load_scene

import faults
from commands import run
from samples import assert_same

STEPS, BUDGET = 300, 1000
SMALL_DEMOS = {
    "minute4d": "video-data --downscale-factor 3 --frames 0 8 --holdout-every 8",
    "motionsplicer": "rig-data --downscale-factor 4 --frames 0 6 --eval-cameras test0 --cameras "
    "ring00 ring02 ring03 ring05 ring08 ring10 ring12 ring15",
}
MIDWAY = 165
"""MotionSplicer is then following its frames."""


@dataclass
class Training:
    method: str
    folder: Path
    output: str

    @property
    def checkpoints(self):
        return sorted(file.name for file in self.folder.glob("nerfstudio_models/*"))

    @property
    def psnr(self):
        return float(re.search(r"Held-out frames: PSNR ([\d.]+)", self.output)[1])

    @property
    def error(self):
        return self.output.splitlines()[-1]


def train(method, cwd, *options, **how):
    common = f"--vis tensorboard --timestamp t --max-num-iterations {STEPS} --pipeline.model.max-gaussians {BUDGET}"
    output = run("ns-train", method, *common.split(), *options, *SMALL_DEMOS[method].split(), cwd=cwd, **how)
    return Training(method, cwd / f"outputs/demo/{method}/t", output)


@pytest.fixture(scope="module")
def unbroken_run(tmp_path_factory):
    options = "--steps-per-save", 23, "--save-only-latest-checkpoint", False  # 23 divides the last step's number
    return cache(lambda method: train(method, tmp_path_factory.mktemp(method), *options, fault=faults.announce_saves))


@pytest.fixture
def unbroken(request, unbroken_run):
    return unbroken_run(request.param)


either_method = pytest.mark.parametrize("unbroken", SMALL_DEMOS, indirect=True)
minute4d_alone = pytest.mark.parametrize("unbroken", ["minute4d"], indirect=True)


@either_method
def test_each_checkpoint_is_saved_once_and_keeps_to_the_budget(unbroken):
    assert re.findall(r"Saving step (\d+)", unbroken.output) == [str(step) for step in range(23, STEPS, 23)]
    counts = [len(load_scene(file).gaussians) for file in unbroken.folder.glob("nerfstudio_models/*")]
    assert 0.7 * BUDGET < max(counts) <= BUDGET


@either_method
def test_the_same_seed_gives_the_same_scene(unbroken, tmp_path):
    again = train(unbroken.method, tmp_path)
    assert_same(load_scene(again.folder).state_dict(), load_scene(unbroken.folder).state_dict())


@pytest.mark.parametrize(
    ("unbroken", "stop"), [("minute4d", faults.ctrl_c), ("motionsplicer", faults.sigterm)], indirect=["unbroken"]
)
def test_a_signal_saves_and_the_resumed_run_ends_as_an_unbroken_one(unbroken, stop, tmp_path):
    stopped = train(unbroken.method, tmp_path, "--logging.steps-per-log", MIDWAY, fault=faults.at_step(MIDWAY, stop))
    assert stopped.checkpoints == [f"step-{MIDWAY:09d}.ckpt"]
    assert unbroken.method == "minute4d" or re.search(rf"(?m)^{MIDWAY} \(.* [2-4]/5 following", stopped.output)
    resumed = train(unbroken.method, tmp_path, "--load-dir", stopped.folder / "nerfstudio_models")
    assert resumed.checkpoints == [f"step-{STEPS - 1:09d}.ckpt"]
    assert resumed.psnr == pytest.approx(unbroken.psnr, abs=0.2)


def assert_step_92_is_kept(broken, unbroken):
    assert broken.checkpoints == ["step-000000092.ckpt"]
    expected = load_scene(unbroken.folder / "nerfstudio_models/step-000000092.ckpt")
    assert torch.equal(load_scene(broken.folder).gaussians.table, expected.gaussians.table)


@minute4d_alone
def test_after_kill_9_in_mid_save_the_last_checkpoint_opens_and_resumes(unbroken, tmp_path):
    fault = faults.at_step(100, faults.kill_in_the_next_save)
    killed = train("minute4d", tmp_path, "--steps-per-save", 92, fault=fault, status=-signal.SIGKILL)
    assert_step_92_is_kept(killed, unbroken)
    run("ns-render", "dataset", "--load-config", killed.folder / "config.yml", cwd=tmp_path)
    assert (tmp_path / "renders/test/rgb/00004.jpg").exists()
    assert train("minute4d", tmp_path, "--load-dir", killed.folder).checkpoints == [f"step-{STEPS - 1:09d}.ckpt"]


@minute4d_alone
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("shortage", [faults.fill_the_disk, faults.stop_all_files_growing])
def test_a_full_disk_ends_in_one_line_and_keeps_the_last_checkpoint(unbroken, shortage, tmp_path):
    fault = faults.at_step(100, shortage)
    full = train("minute4d", tmp_path, "--steps-per-save", 92, fault=fault, status=1)
    assert re.match("Error: .*cannot be written.*Make room.*step-000000092.ckpt is sound", full.error)
    assert_step_92_is_kept(full, unbroken)
    assert not [*full.folder.glob("*.partial")]


@pytest.mark.parametrize(
    ("unbroken", "fault", "problem"),
    [
        ("minute4d", faults.nan, "the scene holds NaN"),
        ("motionsplicer", faults.nan, "the scene holds NaN"),
        ("minute4d", faults.fade, "no visible Gaussians are left"),
        ("minute4d", faults.prune_everything, "no visible Gaussians are left"),
    ],
    indirect=["unbroken"],
)
def test_a_breakdown_stops_the_run_and_keeps_the_last_checkpoint(unbroken, fault, problem, tmp_path):
    broken = train(unbroken.method, tmp_path, "--steps-per-save", 92, fault=faults.at_step(93, fault), status=1)
    assert re.match(f"Error: the demo .*as {problem}.*step-000000092.ckpt is sound", broken.error)
    assert_step_92_is_kept(broken, unbroken)


@minute4d_alone
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--machine.num-devices 2", "One scene trains on one device, as each would grow other Gaussians"),
        ("--vis viewer_legacy", "The legacy viewer is a page on another site"),
        ("--load-dir nowhere", "nowhere: there is no checkpoint there"),
        ("--load-dir RUN --load-step 5", "step-000000005.ckpt: there is no checkpoint there"),
        ("--load-dir RUN --pipeline.model.sh-degree 1", "the checkpoint has other frames, windows or harmonics"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(unbroken, options, message, tmp_path):
    words = [unbroken.folder if word == "RUN" else word for word in options.split()]
    assert message in train("minute4d", tmp_path, *words, status=1).error
    assert not (tmp_path / "outputs").exists()
