"""What masks and tracks add to Minute4D, on the demo scene with its true masks."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.off_path import off_path_views, score
from minute4d_ns.fit import Fit
from minute4d_ns.local_motion import LocalMotion
from minute4d_ns.settings import Minute4DSettings
from splat4d import metrics
from splat4d.demo.film import Shoot, film_video
from splat4d.demo.trace import cast
from splat4d.errors import InputError
from splat4d.render.labels import part_ids
from splat4d.render.picture import render
from splat4d.scene.layer import Layer
from splat4d.splits import split

import pretend_gpu
from videos import BALL, CART, CPU, OBJECT_OF_PART, in_memory, true_labels, with_true_masks, with_views

SHOOT = Shoot(frames=40, width=160, height=120)


@pytest.fixture(scope="module")
def recording():
    return with_true_masks(in_memory(film_video(SHOOT)), SHOOT)


@pytest.fixture(scope="module")
def splits(recording):
    return split(recording)


def fitted(splits, steps, device=CPU, stop=None, **settings):
    torch.manual_seed(0)
    fit = Fit(splits, Minute4DSettings(**settings), device, steps)
    for step in range(steps if stop is None else stop):
        fit.step(step)
    return fit


@pytest.fixture(scope="module")
def fit(splits):
    return fitted(splits, 700)


def in_model(points, splits):
    return (
        (torch.from_numpy(points) @ splits.model_from_source[:3, :3].T + splits.model_from_source[:3, 3]) * splits.scale
    ).float()


def track_error(tracker, splits, name, start, steps):
    """The median in pixels, at the subject's distance."""
    hits = SHOOT.hits(SHOOT.path_camera(start), start)
    own = OBJECT_OF_PART[SHOOT.parts(hits)] == name
    points = in_model(SHOOT.follow(hits, start)[own], splits)
    *_, (last, found) = tracker.follow(points, torch.full((len(points),), name), start, steps)
    return float((found - in_model(SHOOT.follow(hits, last)[own], splits)).norm(dim=1).median()) * 0.95 * SHOOT.width


@given(st.integers(0, 2**31), st.integers(50, 900))
def test_local_motion_recovers_a_rigid_motion_among_outliers_and_reverses(seed, count):
    torch.manual_seed(seed)
    starts, turn, shift = torch.randn(count, 3), roma.rotvec_to_rotmat(0.03 * torch.rand(3)), 0.1 * torch.randn(3)
    ends = starts @ turn.T + shift
    motion = LocalMotion.fitted(
        starts, ends + 0.2 * torch.randn(count, 3) * (torch.arange(count) % 10 == 0)[:, None], 0.02
    )
    assert (motion(starts)[0] - ends).norm(dim=1).median() < 0.01
    assert (motion.reversed()(ends)[0] - starts).norm(dim=1).median() < 0.01


def test_tracks_follow_what_is_seen_and_go_on_behind_the_screen(fit, splits):
    tracker = fit._seg_track.objects.tracker
    assert max(track_error(tracker, splits, CART, 20, steps) for steps in (8, -8)) < 1
    assert not (true_labels(SHOOT, splits.train.views[20]) == BALL).any()
    assert track_error(tracker, splits, BALL, 10, 10) < 6  # of the 23 that it rolls


def test_objects_are_far_better_off_the_path(fit, splits):
    views = off_path_views(SHOOT)
    plain = fitted(splits, 700, seg_track=False)
    assert plain.gaussians.parts.max() == 1
    ours, theirs = (score(views, each.gaussians, splits)[0]["moving pixels"] for each in (fit, plain))
    assert ours > theirs + 1.5


def test_each_object_is_its_own_part_and_is_there_while_hidden(fit, splits):
    for view in splits.train.views[::13]:
        found = part_ids([Layer(fit.gaussians, view.frame)], view.camera).numpy()
        assert (found == true_labels(SHOOT, view)).mean() > 0.97
    view, ball = splits.train.views[20], fit.gaussians[(fit.gaussians.parts == BALL).nonzero()[:, 0]]
    camera, solids = SHOOT.path_camera(20), [s for s in SHOOT.solids(20) if OBJECT_OF_PART[s.part] in (0, BALL)]
    room_and_ball = [solids[0], solids[-1]]
    where = cast(room_and_ball, camera, camera.pixel_centres().numpy()).solid == 1
    assert render(ball, view.camera, 20).accumulation[where].mean() > 0.6


def test_background_that_no_frame_saw_is_filled_in():
    camera = SHOOT.path_camera(0)
    labels = OBJECT_OF_PART[SHOOT.parts(SHOOT.hits(camera, 0))]
    views = tuple(replace(SHOOT.view(camera, 0), frame=frame, read_labels=labels.copy) for frame in range(3))
    splits = split(in_memory(replace(film_video(SHOOT), views=views)))
    fit = fitted(splits, 300)
    background = fit.gaussians[(fit.gaussians.parts == 0).nonzero()[:, 0]]
    assert render(background, splits.train.views[0].camera, 1).accumulation[labels == CART].min() > 0.8
    assert metrics.mean_psnr(fit.scene, splits.train.views) > 30


def test_a_round_trip_through_tapip3d(recording, tmp_path):
    """In its place, the true tracks of the queries, in the form of its result."""
    splits = split(recording.select(range(12)))
    fitted(splits, 1, stop=0, write_tapip3d=True).describe_start(tmp_path)
    given = np.load(tmp_path / "tapip3d.npz")
    queries = given["query_point"]
    assert given["video"].dtype == np.uint8 and given["video"].shape == (*given["depths"].shape, 3) == (12, 120, 160, 3)
    coords = np.zeros((12, len(queries), 3), np.float32)
    for frame in np.unique(queries[:, 0]).astype(int):
        own = queries[:, 0] == frame
        seen = (queries[own, 1:] @ given["extrinsics"][frame, :3, :3].T + given["extrinsics"][frame, :3, 3]) @ given[
            "intrinsics"
        ][frame].T
        hits = cast(SHOOT.solids(frame), SHOOT.path_camera(frame), seen[:, :2] / seen[:, 2:] + 0.5)
        assert SHOOT.parts(hits).all()
        coords[:, own] = [in_model(SHOOT.follow(hits, other), splits) for other in range(12)]
    write = partial(
        np.savez, result := tmp_path / "tapip3d.result.npz", query_points=queries, extrinsics=given["extrinsics"]
    )
    write(coords=coords)
    tracker = fitted(splits, 1, stop=0, tapip3d_result=result)._seg_track.objects.tracker
    assert track_error(tracker, splits, BALL, 5, 6) < 0.1

    with pytest.raises(InputError, match="other frames or cameras"):
        fitted(split(recording.select(range(1, 13))), 1, tapip3d_result=result)
    with pytest.raises(InputError, match="`coords` is missing"):
        fitted(splits, 1, tapip3d_result=tmp_path / "tapip3d.npz")


def test_the_budget_holds_and_a_resumed_fit_ends_as_an_unbroken_one(recording):
    splits = split(recording.select(range(10)))
    unbroken, first, second = (fitted(splits, 300, stop=stop, max_gaussians=3000) for stop in (300, 250, 0))
    second.resume(first.scene, first.state_dict())
    for step in range(250, 300):
        second.step(step)
    assert torch.equal(second.gaussians.table, unbroken.gaussians.table) and len(second.gaussians) <= 3000
    second.resume(unbroken.scene, unbroken.state_dict())
    assert second.step(300)["l1"].isfinite()


def test_no_objects_at_all_is_ordinary(recording):
    splits = split(
        with_views(recording.select(range(4)), lambda view: replace(view, read_labels=np.zeros((2, 2)).copy))
    )
    assert not fitted(splits, 600).gaussians.parts.any()


def test_a_whole_run_keeps_to_its_device_and_a_step_within_a_round_reads_nothing_back(recording):
    splits = split(recording.select(range(6)).downscaled(2))
    with pretend_gpu.pretend_gpu() as gpu:
        fit, reading = fitted(splits, 600, pretend_gpu.DEVICE, stop=0), []
        for step in range(600):
            before = gpu.reads
            fit.step(step)
            reading += [step] * (gpu.reads > before)
        assert pretend_gpu.is_remote(fit.gaussians.table) and any(fit._seg_track.side_views)
    assert all(step % 60 == 59 or step == 480 for step in reading)
