"""A long video in windows: one world, one background, one number for each object, and no seam."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.any_video import path_error
from benchmarks.exports import ply_picture, splatv_picture
from benchmarks.long_video import constancy, flicker_at_seams
from minute4d_ns.long_fit import LongFit
from minute4d_ns.settings import Minute4DSettings
from splat4d.api import Edit, InputError, Run
from splat4d.demo.film import Shoot, film_video
from splat4d.demo.world import Part
from splat4d.edit.edited import EditedScene
from splat4d.long.cluster import share_of
from splat4d.long.workshop import OVERLAP, Workshop
from splat4d.metrics import mean_psnr, psnr
from splat4d.prepare.register import NUMBERS, Register
from splat4d.prepare.settings import PreparationSettings
from splat4d.prepare.windowed import complete_in_windows
from splat4d.recording import Recording
from splat4d.render.picture import render, render_scene
from splat4d.scene import windows as stored
from splat4d.scene.scene import Scene
from splat4d.scene.windows import Windows
from splat4d.splits import split

import pretend_gpu
from videos import CPU, CRATE, bare, in_memory, true_labels, with_true_masks, with_views

SHOOT, LENGTH = Shoot(frames=84, width=96, height=72), 24


def prepared(recording, folder, holdout_every=8):
    workshop, settings = Workshop(folder, LENGTH), PreparationSettings(depth_model=None, sam2_model=None)
    completion = partial(complete_in_windows, settings=settings, device=CPU, workshop=workshop)
    return split(recording, 1, None, holdout_every, completion), workshop


def fitted(splits, workshop, steps, device=CPU, stop=None):
    fit = LongFit(splits, Minute4DSettings(), device, steps, workshop)
    for step in range(fit.steps if stop is None else stop):
        fit.step(step)
    return fit


@pytest.fixture(scope="module")
def filmed():
    return in_memory(film_video(SHOOT))


@pytest.fixture(scope="module")
def trained(filmed, tmp_path_factory):
    """The crate has no mask in the first window, where it stands still."""

    def masked(view):
        labels = true_labels(SHOOT, view)
        labels[(labels == CRATE) & (view.frame < 28)] = 0
        view = replace(view, read_labels=labels.copy)
        return replace(view, read_image=None, read_depth=None) if view.frame % 8 == 4 else view

    splits, workshop = prepared(with_views(filmed, masked), tmp_path_factory.mktemp("long"))
    held_out = with_views(splits.held_out, lambda view: replace(view, read_image=filmed.views[view.frame].read_image))
    return fitted(splits, workshop, 2400).scene, held_out


@pytest.fixture
def long_scene(trained):
    return trained[0]


@given(frames=st.integers(1, 5000), length=st.integers(24, 400))
def test_windows_share_out_the_frames_and_overlap_at_every_seam(frames, length):
    windows = Workshop(None, length).windows(Recording("", (None,) * frames, 30))
    assert windows or frames <= 1.5 * length
    assert not windows or [row for window in windows for row in window.own] == [*range(frames)]
    for window in windows:
        assert 2 * OVERLAP <= len(window.own) <= 1.25 * length + 1
        assert window.rows == range(max(window.own[0] - OVERLAP, 0), min(window.own[-1] + 1 + OVERLAP, frames))


@given(frame=st.floats(-20, 120))
def test_the_windows_at_a_frame_make_up_one_picture_and_change_gradually(frame):
    windows = Windows([30.5, 60.0], 6, [True] * 3, 1, "")
    now, later = (
        np.array([np.ptp(dict(windows.at(time)).get(index, 0)) for index in range(3)]) for time in (frame, frame + 1)
    )
    assert now.sum() == pytest.approx(1) and np.abs(later - now).max() <= 1 / 12 + 1e-9
    assert now[windows.index_at(frame)] >= 0.5 - 1e-9


def test_held_out_frames_look_right_and_no_seam_shows(trained, filmed):
    scene, held_out = trained
    assert len(scene.windows.seams) == 2 and mean_psnr(scene, held_out.views) > 31
    assert flicker_at_seams(scene, filmed) < 1.3


def test_most_of_what_a_window_shows_is_the_shared_background(long_scene):
    background, camera = long_scene.gaussians, long_scene.cameras()["42"]
    assert not background.velocities.any() and not background.parts.any() and background.alive(-1e6).all()
    piece = long_scene.windows.piece(1)
    assert render(background[piece.kept(background)], camera, 42).accumulation.mean() > 0.6


def test_an_object_has_one_number_throughout_even_in_a_window_where_it_has_no_mask(long_scene):
    numbers, shares = constancy(long_scene, SHOOT)
    assert numbers[1:].tolist() == [1, 1, 2, 3, 4] and shares[1:].min() > 0.8
    assert constancy(long_scene, SHOOT, range(0, 16, 4))[1][Part.CRATE] > 0.7


def test_a_frame_loads_only_its_own_piece_and_a_lost_piece_is_named(long_scene, monkeypatch, tmp_path):
    read, load = [], stored.read_piece
    monkeypatch.setattr(stored, "read_piece", lambda file: read.append(file.name) or load(file))
    run = Run(EditedScene.of(Scene.from_state_dict(long_scene.state_dict())))
    run.render(run.cameras["80"], 80)
    assert set(read) == {"00002.pt"}
    with pytest.raises(InputError, match=r"00000\.pt: this piece of the run is missing"):
        Scene.from_state_dict(
            replace(long_scene, windows=replace(long_scene.windows, folder=str(tmp_path))).state_dict()
        )


def test_edits_reach_across_windows(long_scene):
    run = Run(EditedScene.of(long_scene))
    camera, cart = run.cameras["40"], run.edit(Edit(parts=(1,), isolate=True))
    assert psnr(run.render(camera, 28)["rgb"], render_scene(long_scene, long_scene.cameras()["40"], 28)) > 50
    delayed = run.edit(Edit(parts=(1,), delay=60, isolate=True))
    assert psnr(delayed.render(camera, 70)["rgb"], cart.render(camera, 10)["rgb"]) > 50
    for frame in 10, 70:  # it turns about its own middle, wherever that is by then
        turned = cart.edit(Edit(parts=(1,), rotate=(0, 0, 90))).edited.centre_of_selection(frame)
        assert (turned - cart.edited.centre_of_selection(frame)).norm() < 0.03


def test_each_export_plays_every_window(long_scene, tmp_path):
    run = Run(EditedScene.of(long_scene))
    camera = run.cameras["70"]
    expected = run.render(camera, 70)["rgb"]
    assert psnr(ply_picture(run.export(tmp_path, "ply", step=35)[2], camera), expected) > 40
    assert [file.name for file in run.export(tmp_path, "splatv")] == [f"scene_00{index}.splatv" for index in range(3)]
    first = int(long_scene.windows.seams[1]) + 1
    assert psnr(splatv_picture(tmp_path / "scene_002.splatv", camera, (70 - first) / (83 - first)), expected) > 30
    assert "part 4" in run.export(tmp_path, "gltf")[0].read_text()


def test_the_windows_of_a_bare_video_share_one_path_lens_and_scale(tmp_path):
    shoot = Shoot(frames=56, width=200, height=150)
    filmed = in_memory(film_video(shoot))
    splits, workshop = prepared(with_true_masks(bare(filmed), shoot), tmp_path)
    views = splits.train.views + splits.held_out.views
    assert len(workshop.windows(splits.train)) == 2 and len({float(v.camera.intrinsics[0, 0]) for v in views}) == 1
    assert path_error([view.camera for view in views], [filmed.views[view.frame].camera for view in views]) < 0.02
    scales = [np.median(view.depth() / filmed.views[view.frame].depth()) for view in splits.train.views[::8]]
    assert max(scales) < 1.1 * min(scales)


def test_a_register_knows_objects_by_their_masks_or_else_by_their_colours(filmed):
    def seam(*pairs):
        masks = (np.repeat(np.uint8([side]), 8, 1) for side in zip(*pairs, strict=True))
        return [tuple(replace(filmed.views[0], read_labels=mask.copy) for mask in masks)]

    colours, register = np.eye(512), Register(0)
    colours[0] = 0
    assert register.enter(colours[[0, 1, 2, 3]], []).tolist() == [0, 1, 2, 3]
    # Object 2 has turned to show other colours, 1 is hidden at the seam, and a twin of 3 stands beside 3.
    assert register.enter(colours[[0, 9, 3, 1, 3]], seam((2, 1), (0, 2), (3, 4), (0, 0))).tolist() == [0, 2, 4, 1, 3]
    assert register.enter(colours[[0, 9, 1]], seam((2, 1), (2, 1), (2, 2))).tolist() == [0, 2, 1]  # they part again
    later = [register.enter(colours[[0, 10 + turn]], [])[1] for turn in range(NUMBERS)]
    assert later[: NUMBERS - 5] == [*range(5, NUMBERS)] and sorted(later[NUMBERS - 5 : -1]) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("machines", "share"),
    [
        ([{"CPU": 4}, {"CPU": 64}, {}], (0, 4)),
        ([{"CPU": 64}], (0, 8)),
        ([{"CPU": 2}, {"CPU": 24, "GPU": 4}, {"CPU": 32, "GPU": 1}], (1, 6)),
    ],
)
def test_a_task_asks_for_one_gpu_where_there_are_any(machines, share):
    nodes = [{"Alive": True, "Resources": each} for each in machines] + [{"Alive": False, "Resources": {"CPU": 1}}]
    assert tuple(share_of(nodes).values()) == share
    with pytest.raises(InputError, match="no cores"):
        share_of(nodes[-1:])


def test_windows_train_and_render_on_a_gpu(filmed, tmp_path):
    splits, workshop = prepared(with_true_masks(filmed.select(range(40)), SHOOT).downscaled(2), tmp_path, None)
    with pretend_gpu.pretend_gpu():
        scene = fitted(splits, workshop, 560, pretend_gpu.DEVICE).scene
        picture = Run(EditedScene.of(scene)).render(filmed.views[20].camera, 20)["rgb"].cpu()
    assert psnr(picture, torch.from_numpy(filmed.views[20].image()) / 255) > 20
