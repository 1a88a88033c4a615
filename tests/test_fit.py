"""The method, on a small demo scene."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from minute4d_ns import density
from minute4d_ns.fit import Fit
from minute4d_ns.movers import without_surfaces
from minute4d_ns.settings import Minute4DSettings
from splat4d import metrics
from splat4d.demo.film import Shoot, film_video
from splat4d.demo.trace import cast
from splat4d.demo.world import Part
from splat4d.errors import InputError
from splat4d.fit.adam import VisibleAdam
from splat4d.render.conventions import BLAME, PULL, STAKE, TALLIES, VIEWS, WEIGHT
from splat4d.render.labels import part_ids
from splat4d.scene.corrections import twist_matrices
from splat4d.scene.gaussians import joined
from splat4d.scene.layer import Layer
from splat4d.splits import split

import pretend_gpu
from samples import random_gaussians
from videos import CPU, in_memory, with_true_masks, with_views

SHOOT = Shoot(frames=40, width=128, height=96)


@pytest.fixture(scope="module")
def recording():
    return in_memory(film_video(SHOOT).select(range(8, 24)))


def fitted(splits, steps, stop=None, **settings):
    torch.manual_seed(0)
    fit = Fit(splits, Minute4DSettings(**settings), CPU, steps)
    for step in range(steps if stop is None else stop):
        fit.step(step)
    return fit


def mean_psnr(scene, recording):
    return metrics.mean_psnr(scene, recording.views)


@pytest.mark.parametrize("settings", [{}, {"density": "gradient"}, {"sh_degree": 3, "time_order": 2}], ids=str)
def test_held_out_frames_are_predicted(recording, settings):
    splits = split(recording, holdout_every=8)
    assert mean_psnr(fitted(splits, 500, **settings).scene, splits.held_out) > 29


def test_held_out_frames_are_never_read(recording):
    def forbidden():
        raise AssertionError("a held-out frame was read")

    def guard(view):
        held_out = (view.frame - 8) % 4 == 2
        return replace(view, read_image=forbidden, read_depth=forbidden, read_motion=forbidden) if held_out else view

    splits = split(with_views(recording, guard), holdout_every=4)
    fitted(splits, 250)
    with pytest.raises(AssertionError):
        splits.held_out.views[0].image()


def starting_errors(recording):
    """Of the moving Gaussians born in one frame: the share on moving parts, and their relative error in velocity."""
    splits = split(recording)
    gaussians, view = fitted(splits, 1, stop=0).gaussians, splits.train.views[8]
    born = (gaussians.parts > 0) & ((gaussians.times[:, 0] - view.frame).abs() < 1)
    pixels = view.camera.to(CPU).project(gaussians.at(view.frame).means[born])[0].double().numpy()
    hits = cast(SHOOT.solids(view.frame), SHOOT.path_camera(view.frame), pixels)
    truth = (
        (SHOOT.follow(hits, view.frame + 0.5) - SHOOT.follow(hits, view.frame - 0.5))
        @ splits.model_from_source[:3, :3].numpy().T
        * splits.scale
    )
    speed = np.linalg.norm(truth, axis=1)
    error = np.linalg.norm(gaussians.velocities[born].numpy() - truth, axis=1)
    return (SHOOT.parts(hits) > 0).mean(), np.median(error[speed > 1e-3] / speed[speed > 1e-3])


def test_movers_start_on_what_moves_with_its_velocity_and_tracks_improve_on_flow(recording):
    precision, flow_error = starting_errors(recording)
    _, track_error = starting_errors(with_true_masks(recording, SHOOT))
    assert precision > 0.7 and flow_error < 0.5 and track_error < 0.7 * flow_error


def test_a_recordings_own_motion_probability_is_used(recording):
    everything = with_views(recording, lambda view: replace(view, read_motion=lambda: np.ones((4, 4))))
    assert fitted(split(everything), 1, stop=0).gaussians.parts.all()


@pytest.mark.parametrize("frames", [1, 6])
def test_a_still_scene_has_no_movers_and_trains(frames):
    views = tuple(replace(SHOOT.view(SHOOT.path_camera(frame), 0), frame=frame) for frame in range(frames))
    splits = split(replace(film_video(SHOOT), views=views))
    scene = fitted(splits, 300).scene
    assert scene.gaussians.parts.float().mean() < 0.02 and mean_psnr(scene, splits.train) > 30


def test_shaken_poses_and_flickering_exposure_are_recovered(recording):
    torch.manual_seed(0)
    shakes, gains = 0.004 * torch.randn(40, 6, dtype=torch.float64), 0.85 + 0.15 * torch.rand(40, 3).numpy()

    def spoil(view):
        camera = replace(
            view.camera, camera_from_world=twist_matrices(shakes[view.frame]) @ view.camera.camera_from_world
        )
        return replace(view, camera=camera, read_image=(view.image() * gains[view.frame]).astype("u1").copy)

    splits = split(with_views(recording, spoil))
    scene = fitted(splits, 900).scene
    assert (
        np.corrcoef(scene.corrections.log_gains.ravel(), (np.log(gains[8:24]) - np.log(gains[8:24]).mean(0)).ravel())[
            0, 1
        ]
        > 0.9
    )
    assert mean_psnr(scene, splits.train) > mean_psnr(fitted(splits, 900, refine_poses=False).scene, splits.train) + 1


def test_frames_blurred_by_shake_are_told_apart(recording):
    def shake(view):
        return replace(view, read_image=cv2.blur(view.image(), (3, 1)).copy) if view.frame % 4 == 1 else view

    scene = fitted(splits := split(with_views(recording, shake)), 500).scene
    looks = [scene.corrections.apply(view.camera.to(CPU), view.frame)[1] for view in splits.train.views]
    across, down, _ = torch.stack([look.taps for look in looks]).T
    shaken = torch.arange(8, 24) % 4 == 1
    assert across[shaken].min() > across[~shaken].max() + 0.15 and down.abs().max() < 0.07


def test_the_budget_holds(recording):
    assert 1000 < len(fitted(split(recording), 500, max_gaussians=2000).gaussians) <= 2000


def test_a_resumed_fit_ends_exactly_as_an_unbroken_one(recording):
    splits = split(recording)
    unbroken, first, second = fitted(splits, 400), fitted(splits, 400, stop=170), fitted(splits, 400, stop=0)
    second.resume(first.scene, first.state_dict())
    for step in range(170, 400):
        second.step(step)
    assert torch.equal(second.gaussians.table, unbroken.gaussians.table)
    with pytest.raises(InputError, match="other frames"):
        fitted(split(recording, holdout_every=4), 1, stop=0).resume(first.scene, first.state_dict())


def test_a_run_of_format_3_resumes_with_the_steps_that_it_started_with(recording):
    first, second = (Fit(split(recording), Minute4DSettings(quality="preview"), CPU) for _ in range(2))
    state = first.state_dict()
    del state["steps"]
    second.resume(first.scene, state | {"observations": state["observations"][:2]})
    assert first.steps < second.steps == 1200


def test_the_cuda_step_leaves_nothing_on_the_cpu_and_reads_nothing_back(recording):
    """Meta tensors refuse to mix with CPU tensors, and have no values to read."""
    fit = Fit(split(recording), Minute4DSettings(sh_degree=1, time_order=1), torch.device("meta"), 1000)
    for step in 0, 120, 998:  # growing, aligning, finishing
        assert all(term.is_meta for term in fit.step(step).values())
    fit._aligner.update()


@given(st.integers(0, 2**31), st.sampled_from(list(density.STRATEGIES.values())), st.integers(200, 400))
def test_density_control_splits_the_urgent_prunes_the_unseen_and_keeps_adam_aligned(seed, strategy, budget):
    torch.manual_seed(seed)
    gaussians, tally = random_gaussians(200, opacity_logit=8), torch.zeros(TALLIES, 200)
    gaussians.coefficients[:, 0] = torch.arange(200)
    gaussians.opacity_logits[:10] = -9
    tally[VIEWS, 10:], tally[WEIGHT, 10:], tally[BLAME, 50:55], tally[PULL, 50:55] = 4, 40, 100, 1
    tally[STAKE, 10:] = 1
    optimizer = VisibleAdam(gaussians.table)
    optimizer.state[gaussians.table]["step"][:] = torch.arange(200)

    children, parents = density.control(strategy, gaussians, tally, budget, seed)
    optimizer.regroup(children.table, parents)
    assert sorted(parents.tolist()) == sorted([*range(10, 200), *range(50, 55)])
    assert torch.equal(optimizer.state[children.table]["step"], children.coefficients[:, 0])
    twins = children[(parents == 52).nonzero()[:, 0]]
    assert not torch.equal(twins.table[:, 0], twins.table[:, 1])
    torch.testing.assert_close(twins.means.mean(0), gaussians.means[52])


def test_what_has_no_depth_is_still_reconstructed(recording):
    def remove_depth(view):
        depth = view.depth()
        depth[:30] = np.nan
        return replace(view, read_depth=(depth * (view.frame != 10)).copy)

    splits = split(with_views(recording, remove_depth), holdout_every=8)
    assert mean_psnr(fitted(splits, 500).scene, splits.held_out) > 29


def test_a_changing_surface_joins_the_background_and_true_movers_do_not(recording):
    splits = split(recording)
    gaussians, view = fitted(splits, 500).gaussians, splits.train.views[8]
    truth = torch.from_numpy(SHOOT.parts(SHOOT.hits(SHOOT.path_camera(view.frame), view.frame)))
    found = part_ids([Layer(gaussians, view.frame)], view.camera) > 0
    assert found[(truth == Part.CART) | (truth == Part.LID)].float().mean() > 0.8
    assert found[truth == 0].float().mean() < 0.02

    shadows = gaussians[(gaussians.parts == 0).nonzero()[::20, 0]]
    shadows.parts[:] = 1
    with pretend_gpu.pretend_gpu():
        both, camera = joined([gaussians, shadows]).to(pretend_gpu.DEVICE), view.camera.to(pretend_gpu.DEVICE)
        parts = without_surfaces(both, [view.frame], [camera]).parts.cpu()
    assert parts[len(gaussians) :].float().mean() < 0.1
