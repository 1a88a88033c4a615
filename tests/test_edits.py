import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import roma
import torch
import tyro
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import edits as truly
from splat4d.api import Edit, InputError, Run, load, load_edits, save_edits
from splat4d.demo.world import Part
from splat4d.edit.clock import Timing, shown
from splat4d.edit.edited import EditedScene
from splat4d.edit.file import edits_of
from splat4d.edit.session import Session
from splat4d.export.options import ExportScene
from splat4d.metrics import psnr
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.render.cuda import GsplatRasterizer
from splat4d.render.picture import draw, render
from splat4d.scene.layer import Layer
from splat4d.scene.similarity import similarity, transformed

import pretend_gpu
from rigs import SHOOT, write_run
from samples import random_camera, random_gaussians, random_video_scene

seeds = st.integers(0, 2**31)


@pytest.fixture(scope="module")
def run(rig_run):
    return load(rig_run, "cpu")


@pytest.fixture(scope="module")
def part(run):
    return truly.numbers(run, SHOOT)


def rgb(run, frame):
    return run.render([*run.cameras.values()][-1], frame)["rgb"]


def test_each_edit_looks_as_the_scene_truly_edited_does(rig_run):
    scores = truly.measure(rig_run, SHOOT, every=9)
    assert min(scores.values()) > 23, scores


def test_a_frozen_or_turned_lid_stays_on_its_hinge(run, part):
    hinge = run.edited.scene.hierarchy.pivots[part[Part.LID]]
    for edit in Edit(freeze=12), Edit(rotate=(40, 0, 0)), Edit(speed=-1):
        (actor,) = run.edit(replace(edit, parts=(part[Part.LID],))).edited.actors
        cart, lid = actor.part_motions(29)[[part[Part.CART], part[Part.LID]]] @ torch.tensor([*hinge, 1])
        assert (cart - lid).norm() / run.edited.scene.scale < 0.02 < (cart[:3] - hinge).norm()


@pytest.mark.parametrize("kind", ["rig", "video"])
def test_edits_that_do_nothing_give_the_same_picture_exactly(kind, run, tmp_path):
    run = run if kind == "rig" else Run(EditedScene.of(random_video_scene()))
    (tmp_path / "empty.json").write_text('{"version": 1, "edits": []}')
    for edits in [Edit(speed=1.0)], load_edits(tmp_path / "empty.json"), [Edit(objects=(1,), speed=1.0)]:
        assert torch.equal(rgb(run.edit(*edits), 7.3), rgb(run, 7.3))


@pytest.mark.parametrize(
    ("edit", "frames"),
    [
        (Edit(speed=0.5), {10: 10, 13: 11.5, 100: 55}),
        (Edit(speed=-2), {10: 40, 15: 30}),
        (Edit(delay=3), {20: 17}),
        (Edit(loop=(20, 30)), {12: 12, 30: 30, 31: 21, 40: 30, 75.5: 25.5}),
        (Edit(freeze=22), {21: 21, 23: 22}),
        (Edit(speed=-1, loop=(20, 30)), {10: 40, 30: 20, 31: 29}),
        (Edit(delay=4, speed=2, freeze=30), {19: 20, 99: 30}),
    ],
)
def test_clocks(edit, frames):
    assert {frame: shown([Timing.of(edit)], frame, (10, 40)) for frame in frames} == {
        frame: ((time, 1),) for frame, time in frames.items()
    }


@given(st.floats(0, 200), st.floats(0.5, 10))
def test_a_blended_loop_never_jumps(frame, blend):
    timing = Timing(loop=(20, 30), loop_blend=blend)
    before, after = (sum(t * share for t, share in shown([timing], f, (0, 99))) for f in (frame, frame + 0.01))
    assert abs(after - before) < 0.01 * (1 + 15 / blend) + 1e-9


def test_a_blended_loop_hides_its_seam_in_the_picture(run):
    cut, blended = (run.edit(Edit(loop=(5, 20), loop_blend=blend)) for blend in (0, 6))
    assert psnr(rgb(blended, 20), rgb(blended, 20.2)) > psnr(rgb(cut, 20), rgb(cut, 20.2)) + 8
    assert torch.equal(rgb(blended, 28), rgb(run, 13))


def test_a_videos_parts_are_retimed_and_moved_apart():
    torch.manual_seed(0)
    scene = random_video_scene()
    run, camera = Run(EditedScene.of(scene)), scene.cameras()["0"]
    still, first, second = (scene.gaussians[(scene.gaussians.parts == part).nonzero()[:, 0]] for part in range(3))
    expected = draw([Layer(still, 8), Layer(first, 4), Layer(second, 8, shift=(0, 0.5, 0))], camera).rgb.clamp(0, 1)
    edited = run.edit(Edit(parts=(1,), speed=0.5), Edit(objects=(2,), translate=(0, 1, 0)))
    assert psnr(rgb(edited, 8), expected) > 60 > psnr(rgb(run, 8), expected) + 20
    centres = [run.edit(Edit(parts=(1,), **f)).edited.centre_of_selection(5) for f in ({}, {"rotate": (0, 90, 0)})]
    assert torch.dist(*centres) < 0.4 * centres[0].norm()  # about the origin, it would be 1.4


def test_echoes_trail_the_selection_and_fade(run, part):
    ball, camera = (part[Part.BALL],), run.cameras["test0"]
    alone = run.edit(Edit(parts=ball, isolate=True))
    cover = alone.edit(Edit(parts=ball, echo=2, echo_delay=8)).render(camera, 22)["accumulation"]
    now, first, second = (cover[alone.render(camera, frame)["accumulation"] > 0.9].median() for frame in (22, 14, 6))
    assert now > first > second > 0.05


def test_the_matte_is_the_selection_where_it_is_not_hidden(run, part):
    camera = truly.held_out(run)[0]
    outputs = run.edit(Edit(parts=(part[Part.BALL],))).render(camera, 8)
    matte, truth = outputs["rgba"], torch.from_numpy(SHOOT.parts(SHOOT.hits(camera, 8)) == Part.BALL)
    assert ((matte[..., 3] > 0.5) != truth).sum() < 0.15 * truth.sum()
    assert (matte[..., :3] - outputs["rgb"])[matte[..., 3] > 0.99].abs().max() < 0.02


def test_a_scene_put_back_into_its_own_exported_background_is_unchanged(run, tmp_path):
    (background,) = run.edit(Edit(hide=True)).export(tmp_path, frames=(0, 1))
    assert psnr(rgb(run.edit(Edit(into=background)), 9), rgb(run, 9)) > 40


def test_an_inserted_video_gets_new_numbers_and_keeps_its_own_units_and_frame_rate(run, tmp_path):
    torch.manual_seed(0)
    video = Run(EditedScene.of(random_video_scene()))
    edit = Edit(parts=(2,), isolate=True)
    both = run.edit(replace(edit, insert=write_run(video.edited.scene, tmp_path)))
    assert both.object_of_part == (*run.object_of_part, max(run.object_of_part) + 1, max(run.object_of_part) + 2)
    ours, theirs = both.render(video.cameras["0"], 9), video.edit(edit).render(video.cameras["0"], 3)
    assert psnr(ours["rgb"], theirs["rgb"]) > 45 and ours["part_id"].max() == len(run.object_of_part) + 1


@given(seeds, st.integers(0, 3))
def test_a_turned_gaussian_looks_the_same_to_a_camera_that_turned_with_it(seed, degree):
    torch.manual_seed(seed)
    gaussians, camera = random_gaussians(100, degree, 1), random_camera(40, 30, distance=6)
    matrix = similarity(2.5 * roma.random_rotmat(), torch.randn(3))
    moved = render(transformed(gaussians, matrix), camera.moved(matrix), 4)
    assert psnr(moved.rgb, render(gaussians, camera, 4).rgb) > 50


@given(seeds)
def test_layers_are_drawn_as_the_cuda_path_draws_them(seed):
    torch.manual_seed(seed)
    camera, layers = random_camera(70, 45), [Layer(random_gaussians(70, 1), 3)]
    for count, ghost in (33, 0.3), (5, 0.7), (0, 1.0), (40, 0.3):
        layers.append(Layer(random_gaussians(count, size=0.05), 6.5, tuple(torch.randn(3).tolist()), 0.8, ghost))
    with torch.no_grad():
        ours, theirs = (each.draw(layers, camera) for each in (CpuRasterizer(), GsplatRasterizer()))
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()


def test_edits_keep_to_a_gpu(rig_run, tmp_path):
    edits = Edit(parts=(2,), freeze=4, rotate=(0, 30, 0), echo=1), Edit(insert=rig_run, ghost=0.5, scale=0.5)
    expected = rgb(load(rig_run, "cpu").edit(*edits), 9)
    with pretend_gpu.pretend_gpu():
        run = Run(EditedScene.of(load(rig_run, "cpu").edited.scene.to(pretend_gpu.DEVICE))).edit(*edits)
        pictures = {name: value.cpu() for name, value in run.render([*run.cameras.values()][-1], 9).items()}
        assert run.edited.centre_of_selection(3).isfinite().all() and run.export(tmp_path, "html")
    assert psnr(pictures["rgb"], expected) > 60


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Edit(parts=(99,)), "no part 99 in the scene. Its moving parts are: 1, 2, 3"),
        (Edit(objects=(-1,)), "no object -1"),
        (Edit(ghost=2), "--edit.ghost is 2, but must be between 0 and 1"),
        (Edit(speed=float("nan")), "--edit.speed is nan"),
        (Edit(loop=(9, 3)), "needs A before B"),
        (Edit(loop=(100, 200)), "lies outside the frames"),
        (Edit(loop_blend=3), "needs an --edit.loop"),
        (Edit(echo=1000), "between 0 and 32"),
        (Edit(insert=Path("nowhere")), "nowhere: there is no checkpoint"),
        (Edit(into=Path("nowhere.ply")), "nowhere.ply: this splat cannot be read"),
        (Edit(into=Path(__file__)), "not a whole Gaussian splat"),
    ],
)
def test_a_bad_edit_gets_one_line(edit, expected, run):
    with pytest.raises(InputError, match=expected):
        run.edit(edit)


amounts = st.floats(-50, 50).map(lambda value: round(value, 3))
some_edits = st.builds(
    Edit,
    parts=st.lists(st.integers(1, 2), max_size=2).map(tuple),
    speed=amounts,
    freeze=st.none() | amounts,
    loop=st.none() | st.just((2.0, 7.5)),
    isolate=st.booleans(),
    translate=st.tuples(amounts, amounts, amounts),
)


@given(st.lists(some_edits, min_size=1, max_size=3))
def test_edits_survive_a_file_and_the_viewers_command(tmp_path_factory, edits):
    folder, scene = tmp_path_factory.mktemp("it's $a run"), random_video_scene()
    save_edits(edits, folder / "edits.json")
    assert load_edits(folder / "edits.json") == edits
    session = Session(lambda: scene)
    session.start_over(*edits)
    words = shlex.split(session.command(folder))
    flags = tyro.cli(ExportScene, args=[*words[2:4], "--output-dir", *words[5:]]).edit
    assert [edit for edit in edits_of(flags) if edit.changes()] == session.edits


def test_the_first_format_of_edit_file_is_read_as_people_type_it(tmp_path):
    text = '{"version": 1, "edits": [\r\n{"objects": [1], "ghost-others": 0.5, "loop": [3, 9], "into": "é/room.ply"}]}'
    (tmp_path / "edits.json").write_text(text, "utf-8-sig")
    assert load_edits(tmp_path / "edits.json") == [
        Edit(objects=(1,), ghost_others=0.5, loop=(3, 9), into=tmp_path / "é/room.ply")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"version": 2, "edits": []}', "version 2"),
        ('{"edits": [{"sped": 2}]}', "edit 1: there is no edit `sped`"),
        ('{"edits": [{}, {"translate": [1, 2]}]}', "edit 2: `translate` cannot be"),
        ('{"edits": [{"speed": 2, "speed": 3}]}', "`speed` is given twice"),
        ('{"speed": 2}', "not an edit file"),
        ('{"edits": [{"speed": 2},]}', "cannot be read as JSON"),
    ],
)
def test_a_bad_edit_file_gets_one_line(text, expected, tmp_path):
    (tmp_path / "edits.json").write_text(text)
    with pytest.raises(InputError, match=rf"edits\.json.*{expected}"):
        load_edits(tmp_path / "edits.json")


def test_a_drag_is_one_step_to_undo_and_a_refused_change_is_none():
    scene = random_video_scene()
    session = Session(lambda: scene)
    session.change(parts=(1,))
    for ghost in np.linspace(0.9, 0.2, 5).tolist():
        session.change(ghost=ghost)
    with pytest.raises(InputError):
        session.change(parts=(7,))
    session.keep()
    assert session.kept == (Edit(parts=(1,), ghost=0.2),)
    for expected in [Edit(parts=(1,), ghost=0.2)], [Edit(parts=(1,))], [], []:
        session.undo()
        assert session.edits == expected
