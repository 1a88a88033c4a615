"""The method, on a small demo rig."""

import json
from dataclasses import replace

import numpy as np
import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rig_scores import part_overlaps, score
from motionsplicer_ns import footage
from motionsplicer_ns.descent import pose_gradients
from motionsplicer_ns.exposures import Exposures
from motionsplicer_ns.fit import Fit
from motionsplicer_ns.schedule import EFFORTS, Phase, Schedule
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d import metrics
from splat4d.camera import Camera
from splat4d.demo.world import Part, solids_at
from splat4d.errors import InputError
from splat4d.export.parts import write_parts
from splat4d.scene.corrections import twist_matrices
from splat4d.scene.look import vignette
from splat4d.scene.scene import Scene
from splat4d.scene.skin import transforms
from splat4d.splits import split_rig

import pretend_gpu
from rigs import RIG, SHOOT, fitted, stored
from samples import assert_same
from videos import with_views


def test_held_out_cameras_are_predicted_to_the_last_frame(scene):
    scores = score(scene, split_rig(RIG))
    assert scores.psnr > 30 and min(scores.moving_psnr) > 26


def test_the_parts_are_the_true_ones_the_late_mover_included(scene):
    overlaps = part_overlaps(scene, split_rig(RIG), SHOOT, RIG)
    assert overlaps.pop("stalk") > 0.4 and min(overlaps.values()) > 0.75


def test_no_handle_that_moves_a_gaussian_counts_as_background(scene):
    in_use = scene.skin.handles.unique()
    assert scene.hierarchy.part_of_handle[in_use[in_use > 0]].all()


def test_the_report_has_the_lid_on_its_hinge_and_the_balls_path(scene, tmp_path):
    write_parts(scene, tmp_path)
    parts = json.loads((tmp_path / "parts.json").read_text())["parts"]
    poses = {solid.part: solid.world_from_solid for solid in solids_at(0)}
    cart, lid, ball, crate = (
        min(parts, key=lambda found: np.linalg.norm(found["centre"] - poses[part][:3, 3]))
        for part in (Part.CART, Part.LID, Part.BALL, Part.CRATE)
    )
    assert cart["object"] == lid["object"] and len({part["object"] for part in (cart, ball, crate)}) == 3
    assert (lid["parent"], cart["parent"]) == (cart["part"], 0)
    on_lid = np.linalg.solve(poses[Part.LID], [*lid["pivot"], 1])
    assert np.hypot(on_lid[1] - 0.2, on_lid[2]) < 0.05
    assert ball["motion"] == pytest.approx(2.1, rel=0.1) and ball["size"] == pytest.approx(0.44 * 3**0.5, rel=0.2)


def test_a_skinned_scene_is_stored_whole(scene):
    loaded = Scene.from_state_dict(stored(scene.state_dict()))
    assert_same(loaded.state_dict(), scene.state_dict())
    assert torch.equal(loaded.posed(7.5).table, scene.posed(7.5).table)


@pytest.fixture(scope="module")
def short():
    return split_rig(RIG, 1.5, (4, 11))


def test_a_fit_resumed_in_mid_stream_ends_as_well_as_an_unbroken_one(short):
    first, second = fitted(short, 800, stop=420), fitted(short, 800, stop=0)
    assert first.stage.endswith(Phase.STREAM.value)
    second.resume(Scene.from_state_dict(stored(first.scene.state_dict())), stored(first.state_dict()))
    for step in range(420, 800):
        first.step(step)
        second.step(step)
    scores = [metrics.mean_psnr(fit.scene, short.held_out.views) for fit in (first, second)]
    assert scores[0] > 26 and scores[1] == pytest.approx(scores[0], abs=0.2)
    with pytest.raises(InputError, match="other cameras, frames"):
        fitted(split_rig(RIG, 1.5, (4, 6)), stop=0).resume(first.scene, first.state_dict())


@pytest.mark.parametrize("off", ["unify_and_split", "grid", "replay"])
def test_each_ablation_trains(short, off):
    scene = fitted(short, 400, sh_degree=1, max_gaussians=15000, **{off: False}).scene
    assert scene.gaussians.parts.any() and len(scene.gaussians) <= 15000
    assert metrics.mean_psnr(scene, short.held_out.views) > 21


def test_a_preview_takes_under_half_the_steps_and_still_finds_the_movers(short):
    fit, usual = fitted(short, quality="preview"), Schedule(12, 7, None, EFFORTS["default"])
    assert fit.steps < usual.steps / 2 and fit.scene.gaussians.parts.any()
    assert metrics.mean_psnr(fit.scene, short.held_out.views) > 24


@pytest.mark.parametrize("frames", [1, 6])
def test_a_noisy_still_scene_has_no_parts_and_each_cameras_colour_is_learnt(frames, tmp_path):
    random = np.random.default_rng(0)
    gains = dict(zip(RIG.rig, random.uniform(0.85, 1, (len(RIG.rig), 3)), strict=True))

    def frozen(view):
        picture = RIG.rig[view.camera_name][0].image() * gains[view.camera_name]
        return replace(view, read_image=random.normal(picture, 3).clip(0, 255).astype("u1").copy)

    scene = fitted(split_rig(with_views(RIG, frozen), 1.5, (0, frames)), 600).scene
    true = np.log([*gains.values()][:12])
    assert not scene.gaussians.parts.any()
    np.testing.assert_allclose(scene.corrections.log_gains, true - true.mean(0), atol=0.02)
    write_parts(scene, tmp_path)
    assert json.loads((tmp_path / "parts.json").read_text())["parts"] == []


@pytest.mark.parametrize("turn", [0.08, torch.pi])
def test_a_camera_with_a_wrong_pose_is_named(turn):
    def knock(view):
        pose = twist_matrices(torch.tensor([0, turn, 0, 0, 0, 0]).double()) @ view.camera.camera_from_world
        return (
            replace(view, camera=replace(view.camera, camera_from_world=pose)) if view.camera_name == "ring05" else view
        )

    with pytest.raises(InputError, match="calibration of camera ring05 disagrees"):
        fitted(split_rig(with_views(RIG, knock), frames=(0, 3)), stop=0)


def test_each_cameras_vignetting_is_told_from_its_gain():
    torch.manual_seed(0)
    cameras, scene = [Camera.unknown(96, 72).to("cpu")] * 8, 0.3 + 0.4 * torch.rand(3, 72, 96)
    exposures, falloffs, gains = Exposures(cameras), 0.6 * torch.rand(8), 0.9 + 0.2 * torch.rand(8)
    gains = gains / (gains * torch.stack([vignette(cameras[0], falloff).mean() for falloff in falloffs])).mean()
    for index in [*range(8)] * 40:
        picture = (255 * scene * gains[index] * vignette(cameras[index], falloffs[index])).round().byte()
        exposures.learn(index, cameras[index], picture, scene * vignette(cameras[index], exposures.falloffs[index, 0]))
    torch.testing.assert_close(exposures.falloffs[:, 0], falloffs, atol=0.05, rtol=0)
    torch.testing.assert_close(exposures.mean_gains.log().mean(0), torch.zeros(3), atol=1e-5, rtol=0)


def test_the_handles_gradients_are_autograds():
    torch.manual_seed(0)
    centres, d_transforms = torch.randn(9, 3), torch.randn(9, 16)
    pose = roma.random_unitquat(9).requires_grad_(), torch.randn(9, 3, requires_grad=True)
    expected = torch.autograd.grad(transforms(centres, *pose), pose, d_transforms)
    torch.testing.assert_close(pose_gradients(centres, pose[0].detach(), d_transforms), expected)


def test_replay_is_bounded_spread_over_the_recording_and_restorable(monkeypatch):
    monkeypatch.setattr(footage, "REPLAY_PICTURES", (40, 40))
    streamed, restored = (footage.RigFootage(split_rig(RIG, 4).train, torch.device("cpu")) for _ in range(2))
    for frame in range(30):
        streamed.keep_for_replay(frame)
    restored.restore_replay(30)
    draws = [streamed.replay(draw)[:2] for draw in range(1, 400, 2)]
    assert draws == [restored.replay(draw)[:2] for draw in range(1, 400, 2)] and len(set(draws)) == 40
    assert np.histogram([frame for frame, _ in set(draws)], 3, (0, 30))[0].min() >= 10


@given(st.integers(2, 40), st.integers(1, 300), st.none() | st.integers(1, 20000), st.sampled_from([*EFFORTS]))
def test_the_schedule_spends_exactly_its_steps_and_follows_every_frame_in_order(cameras, frames, steps, quality):
    schedule = Schedule(cameras, frames, steps, EFFORTS[quality])
    assert [step for visit in schedule.visits for step in visit.steps] == list(range(steps or schedule.steps))
    assert [visit.frame for visit in schedule.visits if visit.phase is Phase.STREAM] == list(range(1, frames))
    for step in 0, schedule.steps // 2, schedule.steps - 1:
        assert step in schedule.visits[schedule.index(step)].steps and 0 < schedule.pace(step) <= 1


def test_a_whole_run_keeps_to_its_device_and_a_step_within_a_frame_reads_nothing_back(tmp_path):
    splits = split_rig(RIG, 2, (14, 24))
    with pretend_gpu.pretend_gpu() as gpu:
        fit, quiet = Fit(splits, MotionSplicerSettings(), pretend_gpu.DEVICE, 250), 0
        for step in range(250):
            before = gpu.reads
            fit.step(step)
            quiet += gpu.reads == before
        fit.resume(fit.scene, fit.state_dict())
        write_parts(fit.scene, tmp_path)
        assert fit.scene.gaussians.parts.any() and metrics.mean_psnr(fit.scene, splits.held_out.views) > 20
    assert quiet >= 250 - len(Schedule(12, 10, 250, EFFORTS["default"]).visits) - 1
