"""Poses, masks and depth from pictures alone, against the demo scene's truth."""

import os
from dataclasses import replace

import cv2
import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.any_video import path_error
from benchmarks.off_path import mask_overlaps
from splat4d.camera import pinholes
from splat4d.demo.film import Shoot, film_video
from splat4d.errors import InputError
from splat4d.prepare import cameras, completion, masks
from splat4d.prepare.bundle import Bundle
from splat4d.prepare.corners import Corners
from splat4d.prepare.outlines import pieces
from splat4d.prepare.plates import aligned
from splat4d.priors import cache, depth_model, flow, hub
from splat4d.priors.hub import ModelUnavailable

from videos import CPU, bare, in_memory, prepared, true_labels, with_true_masks, with_views, without_depth

SHOOT = Shoot(frames=32, width=240, height=180)


@pytest.fixture(scope="module")
def filmed():
    return in_memory(film_video(SHOOT))


@pytest.fixture(scope="module")
def masked(filmed):
    return with_true_masks(filmed, SHOOT)


def depth_errors(splits, filmed):
    """The median relative error on the background and on the objects, under one scale for the whole video."""
    views = splits.train.views
    ratios = np.log(np.stack([view.depth() / filmed.views[view.frame].depth() for view in views]))
    moving = np.stack([true_labels(SHOOT, view) > 0 for view in views])
    errors = np.abs(ratios - np.median(ratios[~moving]))
    return np.median(errors[~moving]), np.median(errors[moving])


def test_a_bare_video_gets_its_lens_path_and_depth_and_held_out_frames_only_their_poses(filmed):
    splits = prepared(bare(filmed), holdout_every=8)
    views = splits.train.views + splits.held_out.views
    assert path_error([view.camera for view in views], [filmed.views[view.frame].camera for view in views]) < 0.01
    assert views[0].camera.intrinsics[0, 0] == pytest.approx(0.95 * SHOOT.width, rel=0.06)
    assert depth_errors(splits, filmed)[0] < 0.05

    def spoil(view):
        return replace(view, read_image=np.zeros_like(view.image()).copy) if view.frame % 8 == 4 else view

    for ours, theirs in zip(splits.train.views, prepared(with_views(bare(filmed), spoil), 8).train.views, strict=True):
        assert torch.equal(ours.camera.camera_from_world, theirs.camera.camera_from_world)
        assert np.array_equal(ours.depth(), theirs.depth()) and np.array_equal(ours.labels(), theirs.labels())


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1000, 5e6)])
def test_given_poses_are_kept_and_objects_stand_where_they_meet_the_ground(masked, filmed, unit, origin):
    def forbidden():
        raise AssertionError("a held-out frame was read")

    shift = torch.eye(4, dtype=torch.float64)
    shift[:3, 3] = origin
    source = without_depth(masked).moved(shift, unit)
    source = with_views(
        source, lambda v: replace(v, read_image=forbidden, read_labels=forbidden) if v.frame % 8 == 4 else v
    )
    splits = prepared(source, holdout_every=8)
    view = splits.train.views[3]
    assert np.median(view.depth() / filmed.views[3].depth()) == pytest.approx(splits.scale * unit, rel=0.03)
    background, objects = depth_errors(splits, filmed)
    assert background < 0.03 and objects < 0.08


@pytest.mark.parametrize(("degrees", "words"), [(0, "stands still"), (25, "only turns")])
def test_a_camera_that_stands_still_or_pans_is_recognised(degrees, words, capsys):
    def camera(frame):
        return SHOOT.path_camera(0).swung(
            torch.tensor([0, np.radians(degrees) * frame / 15, 0]), torch.zeros(3).double()
        )

    views = tuple(SHOOT.view(camera(frame), frame) for frame in range(16))
    found = [view.camera for view in prepared(bare(replace(film_video(SHOOT), views=views))).train.views]
    turn = Rotation.from_matrix(found[-1].camera_from_world[:3, :3] @ found[0].camera_from_world[:3, :3].T)
    assert words in capsys.readouterr().out and torch.allclose(found[0].position, found[-1].position)
    assert np.degrees(turn.magnitude()) == pytest.approx(degrees, abs=1)


def test_a_cut_is_named_with_the_longest_shot(filmed):
    other = with_views(filmed, lambda view: replace(view, read_image=view.image()[::-1].copy))
    with pytest.raises(InputError, match=r"lost at frame 5, .* --frames 5 14\."):
        prepared(bare(replace(filmed, views=filmed.views[:5] + other.views[5:14])))


@pytest.mark.parametrize("frames", [1, 2])
def test_the_shortest_videos_are_prepared_and_large_ones_shrunk(filmed, frames):
    views = prepared(bare(filmed.select(range(frames))), max_size=120).train.views
    assert [view.size for view in views] == [(120, 90)] * frames and (views[0].depth() > 0).all()


def test_blank_pictures_get_a_depth_if_they_have_poses_and_else_a_message(filmed):
    blank = with_views(
        filmed.select(range(4)), lambda view: replace(view, read_image=np.zeros((9, 12, 3), np.uint8).copy)
    )
    assert (prepared(without_depth(blank)).train.views[1].depth() > 0).all()
    with pytest.raises(InputError, match=r"lost at frame 1, .* with texture in view"):
        prepared(bare(blank))


def test_a_video_too_long_for_memory_is_refused_before_a_frame_is_read(filmed):
    huge = replace(filmed.views[0], camera=filmed.views[0].camera.resized(8000, 6000), read_image=None)
    with pytest.raises(InputError, match="do not fit in this machine's memory"):
        prepared(replace(filmed, views=(huge,) * 100_000))


def test_each_mover_becomes_one_object_the_late_one_from_the_start(filmed, monkeypatch):
    """In SAM2's place: the true solid, or piece of the background, that the prompt lies on."""

    def outline(index, rough):
        truth = true_labels(SHOOT, filmed.views[index])
        name = np.bincount(truth[rough]).argmax()
        return (truth == name if name else pieces(rough, 0)[0])[None], np.array([0.95 if name else 0.8])

    monkeypatch.setattr(masks, "by_sam2", lambda *_: outline)
    splits = prepared(filmed, sam2_model="the truth", keyframe_every=3)
    overlaps = mask_overlaps(splits, SHOOT)
    assert min(overlaps.values()) > 0.6 and overlaps["crate"] > 0.9 and splits.train.views[0].labels().max() <= 4


def test_with_no_model_motion_outlines_the_objects(filmed):
    found = np.stack([view.labels() > 0 for view in prepared(filmed).train.views])
    truth = np.stack([true_labels(SHOOT, view) > 0 for view in filmed.views])
    assert (found & truth).sum() / (found | truth).sum() > 0.7


def test_a_few_masks_of_ones_own_are_carried_to_the_other_frames(masked):
    some = with_views(masked, lambda view: view if view.frame in (3, 8) else replace(view, read_labels=None))
    for view in prepared(some.select(range(12))).train.views:
        assert (view.labels() == true_labels(SHOOT, view)).mean() > 0.97


def test_sam2s_architecture_is_prompted(filmed, tmp_path):
    torch.manual_seed(0)
    transformers.Sam2VideoModel(transformers.Sam2VideoConfig(memory_attention_num_layers=1)).save_pretrained(tmp_path)
    reel = completion.Reel(filmed.select([0]))
    candidates, faiths = masks.by_sam2(str(tmp_path), reel, CPU)(0, true_labels(SHOOT, filmed.views[0]) == 1)
    assert candidates.shape == (6, SHOOT.height, SHOOT.width) and ((faiths > 0) & (faiths < 1)).all()


@pytest.mark.parametrize("kind", ["relative", "metric"])
def test_the_depth_models_architecture_gives_nearness(filmed, tmp_path, kind):
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
    config = transformers.DepthAnythingConfig(backbone_config=backbone, depth_estimation_type=kind, **sizes)
    model = transformers.DepthAnythingForDepthEstimation(config)
    model.head.conv3.bias.data.fill_(1)
    model.save_pretrained(tmp_path)
    transformers.DPTImageProcessor(size=140, keep_aspect_ratio=True, ensure_multiple_of=14).save_pretrained(tmp_path)
    nearness = depth_model.DepthModel(str(tmp_path), CPU)(filmed.views[0].image())
    assert nearness.shape == (SHOOT.height, SHOOT.width)
    assert nearness.mean() == pytest.approx(1 if kind == "relative" else 1 + np.exp(-1), rel=0.01)
    with pytest.raises(ModelUnavailable, match="cannot be loaded"):
        masks.by_sam2(str(tmp_path), completion.Reel(filmed.select([0])), CPU)


@pytest.mark.parametrize("still", [False, True], ids=["moving camera", "still camera"])
def test_a_models_depth_is_aligned_whatever_its_scale_and_shift_in_each_frame(masked, monkeypatch, still):
    if still:
        camera = SHOOT.path_camera(0)
        views = [SHOOT.view(camera, frame) for frame in range(13)]
        views = [replace(v, read_labels=(SHOOT.parts(SHOOT.hits(camera, v.frame)) > 0).copy) for v in views]
        masked = in_memory(replace(masked, views=tuple(views)))
    truths, random = {view.image().tobytes(): view.depth() for view in masked.views}, np.random.default_rng(0)

    def predict(image):
        warp = cv2.resize(random.normal(1, 0.02, (3, 4)), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        noisy = warp * random.normal(1, 0.01, warp.shape) / truths[image.tobytes()]
        return (random.uniform(1, 20) * noisy + random.uniform(-2, 2)).astype(np.float32)

    monkeypatch.setattr(depth_model, "DepthModel", lambda *_: predict)
    views = prepared(without_depth(masked), depth_model=f"the truth, {still}", keyframe_every=3).train.views
    found, truth = (np.stack([1 / view.depth() for view in each]) for each in (views, masked.views))
    moving = np.stack([view.labels() > 0 for view in views])
    # One scale for the whole video; and with no parallax, one shift too.
    line = np.polyfit(found[~moving], truth[~moving], 1) if still else [np.median(truth / found), 0]
    errors = np.abs(np.polyval(line, found) / truth - 1)
    assert np.median(errors[~moving]) < 0.03 and np.median(errors[moving]) < 0.025


@given(st.floats(0.1, 100), st.floats(-5, 5), st.integers(0, 2**31))
def test_alignment_ignores_outliers_and_fills_what_the_reference_lacks(scale, shift, seed):
    random, truth = np.random.default_rng(seed), np.linspace(0.5, 2, 40, dtype=np.float32)[:, None].repeat(50, 1)
    luck = random.random(truth.shape)
    reference = np.where(luck < 0.1, 3 * truth, np.where(luck < 0.6, truth, np.nan)).astype(np.float32)
    assert np.abs(aligned(scale * truth + shift, reference, luck < 2) / truth - 1).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_bundle_adjustment_converges_on_exact_corners(seed):
    random, count = np.random.default_rng(seed), 8
    truth = [SHOOT.path_camera(3 * frame) for frame in range(count)]
    points = truth[0].unproject(torch.tensor(random.uniform(20, 160, (60, 2))), torch.tensor(random.uniform(2, 6, 60)))
    pixels = torch.stack([camera.project(points)[0] for camera in truth], 1).flatten(0, 1).numpy()
    bundle = cameras.of_cameras(Corners(np.zeros(60, int), count * np.arange(61), pixels), truth)
    bundle.lenses[:, :2] *= 1.05
    bundle.poses[1:, :3, 3] += random.normal(0, 0.005, (count - 1, 3))
    bundle = Bundle.of_arrays(bundle.corners, bundle.arrays)
    before = bundle.cost(count)
    bundle.adjust(1, count, 20, focal=True)
    assert (
        bundle.cost(count) < before / 20 and path_error(pinholes(bundle.poses, bundle.lenses, 240, 180), truth) < 0.005
    )


def test_stages_are_cached_by_content_and_an_interrupt_keeps_those_that_finished(filmed, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    video = bare(filmed.select(range(8)))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(completion, "dense_depth", interrupt)
        prepared(video)
    for owner, name in (completion, "follow_corners"), (cameras, "solve"), (masks, "segment"):
        monkeypatch.setattr(owner, name, interrupt)
    first = prepared(video, depth_model=str(tmp_path))
    assert "cannot be loaded" in capsys.readouterr().out
    monkeypatch.setattr(completion, "dense_depth", interrupt)
    assert np.array_equal(
        prepared(replace(video, source="renamed")).train.views[3].depth(), first.train.views[3].depth()
    )
    for other, settings in (video, {"keyframe_every": 2}), (bare(filmed.select(range(1, 9))), {}):
        with pytest.raises(KeyboardInterrupt):
            prepared(other, **settings)


def test_a_full_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "LIMIT", 25_000)
    computed = []

    def compute(name):
        computed.append(name)
        return [np.random.default_rng(0).integers(0, 256, 10_000, np.uint8)]

    for name in "abacab":
        cache.cached(name, (), [], lambda name=name: compute(name))
        for file in tmp_path.rglob("*.npz"):  # the file system's clock is too coarse to order them
            os.utime(file, (0, file.stat().st_mtime - 10))
    assert computed == list("abcb")


def test_flows_that_were_kept_serve_the_same_pictures_once_and_no_others(filmed, monkeypatch):
    greys, matched = completion.Reel(filmed.select(range(3))).greys, []
    real = flow.optical_flow
    monkeypatch.setattr(flow, "optical_flow", lambda *pair: matched.append(pair) or real(*pair))
    for pictures, keep, pairs in (greys, True, 4), (greys, False, 4), (greys, True, 8), (greys[::-1], False, 12):
        assert np.allclose(flow.Flows(pictures, keep).between(0, 1), real(*pictures[:2]), atol=0.02)
        assert len(matched) == pairs


def test_with_no_network_a_model_is_given_up_before_the_download_starts_retrying(monkeypatch):
    class Absent:
        @staticmethod
        def from_pretrained(name, local_files_only=False):
            assert local_files_only
            raise OSError("not in the cache")

    def unreachable(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "file_exists", unreachable)
    with pytest.raises(ModelUnavailable, match="no route"):
        hub.load(Absent, "someone/model")
