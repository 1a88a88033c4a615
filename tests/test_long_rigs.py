"""Rigs past their first frame: key frames, and things that come and go."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.rig_scores import flicker_by_frame, part_overlaps, seams
from motionsplicer_ns import handles, keyframes
from motionsplicer_ns.fit import Fit
from motionsplicer_ns.schedule import EFFORTS, FORMAT_3_EFFORT
from motionsplicer_ns.settings import MotionSplicerSettings
from splat4d import metrics
from splat4d.demo.film import Shoot, film_rig
from splat4d.demo.world import VISITOR
from splat4d.export.parts import write_parts
from splat4d.scene.scene import Scene
from splat4d.scene.skin import Motion
from splat4d.splits import split_rig

import pretend_gpu
from rigs import fitted, stored
from videos import with_views

SHOOT = Shoot(frames=50, width=96, height=72, visitor=True)
WITH, WITHOUT = film_rig(8, SHOOT), film_rig(8, replace(SHOOT, visitor=False))
SPAN = 18, 44


def spliced(pick):
    """`pick` gives the recording and the frame that each frame shows."""

    def change(view):
        recording, frame = pick(view.frame)
        return replace(view, read_image=recording.rig[view.camera_name][frame].read_image)

    return with_views(WITH, change)


def visitor_pixels(frame):
    return sum((SHOOT.parts(SHOOT.hits(views[0].camera, frame)) == VISITOR).sum() for views in WITH.rig.values())


@pytest.fixture(scope="module")
def visited():
    return fitted(split_rig(WITH, frames=SPAN), 1500)


def test_the_visitor_is_in_no_picture_until_about_half_time():
    assert not any(map(visitor_pixels, range(0, 22, 3))) and visitor_pixels(30) > 500


def test_what_enters_is_an_object_of_its_own_from_the_frame_in_which_it_does(visited, tmp_path):
    scene, splits = visited.scene, split_rig(WITH, frames=SPAN)
    assert part_overlaps(scene, splits, SHOOT, WITH)["visitor"] > 0.85
    write_parts(scene, tmp_path)
    parts = json.loads((tmp_path / "parts.json").read_text())["parts"]
    (late,) = [part for part in parts if part["frames"][0] > SPAN[0]]
    entered = next(frame for frame in range(*SPAN) if visitor_pixels(frame))
    assert late["frames"] == [pytest.approx(entered, abs=2), SPAN[1] - 1]
    assert [part["object"] for part in parts].count(late["object"]) == 1
    (seam,), flicker = seams(scene), flicker_by_frame(scene, splits)
    assert flicker[seam - 1] < 1.3 * flicker.mean()


@pytest.fixture
def resumed(visited):
    fit = fitted(split_rig(WITH, frames=SPAN), 1500, stop=0)
    fit.resume(Scene.from_state_dict(stored(visited.scene.state_dict())), stored(visited.state_dict()))
    return fit


def test_a_resumed_fit_knows_who_has_come(visited, resumed):
    assert seams(resumed.scene) == seams(visited.scene) != []


def test_a_newcomer_gets_handles_when_none_are_free(resumed, monkeypatch):
    rigging, unused = resumed.rigging, resumed.rigging.unused_handles
    taken = unused()
    monkeypatch.setattr(rigging, "unused_handles", lambda: unused()[~torch.isin(unused(), taken)])
    extra = rigging.background()[torch.arange(60)]
    extra.means[:] = 0.02 * torch.randn(60, 3) + 0.5
    own = handles.admit(rigging, extra, 20)
    assert torch.isin(rigging.owners, own).sum() == 60 and (rigging.stays[own, 0] == 20).all()


def test_what_flies_off_is_retired_once_it_is_out_of_every_picture():
    scene = fitted(split_rig(spliced(lambda frame: (WITH, 36 - frame % 37)), frames=(0, 22)), 1200).scene
    left = next(frame for frame in range(22) if not visitor_pixels(36 - frame))
    assert seams(scene) == [pytest.approx(left, abs=2)]


def test_what_appears_and_vanishes_between_two_frames_is_there_for_just_those_on_either_device(tmp_path):
    splits = split_rig(spliced(lambda frame: (WITH if 36 <= frame < 45 else WITHOUT, frame)), frames=(33, 50))
    with pretend_gpu.pretend_gpu():
        fit = Fit(splits, MotionSplicerSettings(), pretend_gpu.DEVICE, 500)
        for step in range(500):
            fit.step(step)
        write_parts(fit.scene, tmp_path)
        assert seams(fit.scene.to("cpu")) == [36 - 33, 45 - 33]


def test_new_surface_moves_with_the_mover_that_shows_it(resumed):
    rigging = resumed.rigging
    chosen = ((rigging.weights.amax(0) > 0.9) & rigging.present(20)).nonzero()[::10, 0]
    expected, extra = rigging.movers(24)[chosen], rigging.movers(20)[chosen]
    extra.parts.fill_(1)
    handles.attach(rigging, extra, 20)
    later = rigging.movers(24)
    assert torch.cdist(later.means[later.parts == 1], expected.means).amin(0).quantile(0.9) < 0.002


def test_a_checkpoint_of_format_3_goes_on_with_every_frame_and_the_steps_that_it_began_with(monkeypatch):
    splits = split_rig(film_rig(8, Shoot(300, 48, 36)), frames=(0, 4))
    with monkeypatch.context() as patch:
        patch.setitem(EFFORTS, "default", FORMAT_3_EFFORT)
        patch.setattr(keyframes, "choose_keys", lambda _: None)
        old = fitted(splits, stop=740)
    state = stored({key: old.state_dict()[key] for key in ("visit", "cloud", "rigging")})
    del state["rigging"]["stays"]
    fit = fitted(splits, stop=0)
    assert fit.footage.frames < 4
    fit.resume(Scene.from_state_dict(stored(old.scene.state_dict())), state)
    assert (fit.steps, fit.stage) == (700 + 3 * 32 + 4 * 24 + 600, "2/3 following")
    for step in range(740, fit.steps):
        fit.step(step)
    assert metrics.mean_psnr(fit.scene, splits.train.views) > metrics.mean_psnr(old.scene, splits.train.views)


def test_the_same_motion_filmed_more_often_has_about_as_many_keys():
    counts = [len(keyframes.choose_keys(film_rig(2, Shoot(frames, 32, 24)))) for frames in (150, 450)]
    assert counts[0] > 20 and counts[1] < 1.3 * counts[0]


def test_a_jump_in_a_still_recording_lies_between_two_keys():
    assert keyframes.choose_keys(spliced(lambda frame: (WITH, 0 if frame < 41 else 9))) == [0, 30, 40, 41, 49]


def test_frames_between_keys_are_interpolated_and_those_to_come_are_held():
    shifts = torch.tensor([0.0, 4, 6])[:, None, None].expand(3, 1, 3)
    motion = keyframes.every_frame(Motion(torch.zeros(1, 3), torch.ones(3, 1, 4), shifts), [0, 4, 5, 7])
    assert motion.shifts[:, 0, 0].tolist() == [0, 1, 2, 3, 4, 6, 6, 6]
    stays = keyframes.in_frames(torch.tensor([[1, np.inf], [-np.inf, 2]]), [0, 4, 5, 7])
    assert stays.tolist() == [[4, np.inf], [-np.inf, 5]]
