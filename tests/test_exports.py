"""Each export, read back by code that did not write it."""

import base64
import json
import shutil
from dataclasses import replace

import gsply
import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.edits import numbers
from benchmarks.exports import browser_page, html_picture, ply_picture, splatv_picture
from splat4d.api import Edit, InputError, Run, load
from splat4d.demo.world import Part
from splat4d.edit.edited import EditedScene
from splat4d.metrics import psnr
from splat4d.scene.ply import read_ply

from rigs import SHOOT
from samples import random_video_scene

EDITS = {
    "none": [],
    "several": [Edit(objects=(1,), loop=(2, 6), rotate=(10, 0, 40)), Edit(objects=(2,), speed=-0.5, echo=2, scale=0.8)],
}


@pytest.fixture(params=["rig", "video"])
def run(request, rig_run):
    torch.manual_seed(0)
    return load(rig_run, "cpu") if request.param == "rig" else Run(EditedScene.of(random_video_scene(degree=0)))


def last_camera(run):
    return [*run.cameras.items()][-1]


@pytest.mark.parametrize("edits", EDITS.values(), ids=EDITS)
def test_a_ply_looks_as_our_own_render(run, edits, tmp_path):
    run, camera = run.edit(*edits), last_camera(run)[1]
    files = run.export(tmp_path, "ply", frames=(4, 50), step=4.5, sh_degree=3)
    assert [file.name for file in files[:2]] == ["frame_00000.ply", "frame_00001.ply"]
    for index in 1, 10:
        assert psnr(ply_picture(files[index], camera), run.render(camera, 4 + 4.5 * index)["rgb"]) > 40


def test_view_dependent_colour_survives_a_ply(tmp_path):
    run = Run(EditedScene.of(random_video_scene(degree=2))).edit(Edit(rotate=(30, 40, 50)))
    (file,) = run.export(tmp_path, frames=(5, 6))
    assert file.name == "frame_00005.ply"
    assert psnr(ply_picture(file, run.cameras["0"]), run.render(run.cameras["0"], 5)["rgb"]) > 45


def test_a_rigs_plys_keep_their_order_and_are_in_the_recordings_frame_unless_turned(rig_run, tmp_path):
    run = load(rig_run, "cpu")
    ball = run.edit(Edit(parts=(numbers(run, SHOOT)[Part.BALL],), isolate=True))
    first, last = map(gsply.plyread, ball.export(tmp_path / "own", frames=(0, 30), step=29))
    assert np.array_equal(first.sh0, last.sh0)
    np.testing.assert_allclose(np.median(last.means, 0), [0.9, 0.85, 0.22], atol=0.06)
    turned = gsply.plyread(*ball.export(tmp_path / "turned", frames=(29, 30), up="-y"))
    np.testing.assert_allclose(-turned.means[:, 1], last.means[:, 2], atol=1e-4)
    with pytest.raises(InputError, match="earlier export"):
        ball.export(tmp_path / "own", frames=(3, 4))


def test_a_compressed_ply_is_read_as_a_plain_one(tmp_path):
    (plain,) = Run(EditedScene.of(random_video_scene(degree=0))).export(tmp_path, frames=(5, 6))
    gsply.plywrite(tmp_path / "small.compressed.ply", gsply.plyread(plain), compressed=True)
    one, other = (read_ply(file) for file in (plain, tmp_path / "small.compressed.ply"))
    for field in "means", "log_scales", "opacity_logits", "coefficients":
        torch.testing.assert_close(*(getattr(g, field).median(0).values for g in (one, other)), atol=0.05, rtol=0)


@pytest.mark.parametrize("edits", EDITS.values(), ids=EDITS)
def test_a_splatv_looks_as_our_own_render_on_and_between_frames(run, edits, tmp_path):
    run, camera = run.edit(*edits), last_camera(run)[1]
    (file,) = run.export(tmp_path, "splatv", frames=(0, 11))
    for frame in 0, 3.5, 8:
        assert psnr(splatv_picture(file, camera, frame / 10), run.render(camera, frame)["rgb"]) > 30


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_plays_offline_and_looks_as_our_own_render(run, tmp_path):
    scene = run.edited.scene
    if scene.skin:
        names = ["</script><script>throw 1</script>", *scene.viewpoints.names[1:]]
        scene = replace(scene, viewpoints=replace(scene.viewpoints, names=names))
    run = Run(EditedScene.of(scene)).edit(*EDITS["several"])
    (file,), (name, camera), faults = run.export(tmp_path, "html"), last_camera(run), []
    with browser_page(offline=True) as page:
        page.on("pageerror", faults.append)
        assert psnr(html_picture(page, file, name, 8), run.render(camera, 8)["rgb"]) > 33
        page.get_by_text("Play").click()
        page.get_by_text("Frame 8").wait_for(state="detached")
    assert not faults


def world_pose(document, name, index):
    data = base64.b64decode(document["buffers"][0]["uri"].split(",")[1])
    (number,) = (n for n, node in enumerate(document["nodes"]) if node["name"] == name)
    node, (animation,), pose = dict(document["nodes"][number]), document["animations"], np.eye(4)
    for channel in animation["channels"]:
        if channel["target"]["node"] == number:
            accessor = document["accessors"][animation["samplers"][channel["sampler"]]["output"]]
            view = document["bufferViews"][accessor["bufferView"]]
            values = np.frombuffer(data, "<f4", view["byteLength"] // 4, view["byteOffset"])
            node[channel["target"]["path"]] = values.reshape(accessor["count"], -1)[index]
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(node["rotation"]).as_matrix() * node["scale"], node["translation"]
    parents = [other["name"] for other in document["nodes"] if number in other.get("children", ())]
    return world_pose(document, parents[0], index) @ pose if parents else pose


def test_gltf_has_the_true_cameras_and_the_true_motion_of_the_lid(rig_run, tmp_path):
    run = load(rig_run, "cpu")
    (file,), lid = run.export(tmp_path, "gltf"), numbers(run, SHOOT)[Part.LID]
    document = json.loads(file.read_text())
    camera = trimesh.load(file).graph["camera ring03"][0]
    true = np.linalg.inv(run.cameras["ring03"].camera_from_world.numpy()) * [1, -1, -1, 1]
    np.testing.assert_allclose(camera, true, atol=1e-4)

    (first,), (later,) = ([s.world_from_solid for s in SHOOT.solids(frame) if s.part == Part.LID] for frame in (0, 15))
    handle = next(node["name"] for node in document["nodes"] if node["name"].startswith(f"part {lid} handle"))
    found = world_pose(document, f"part {lid}", 15) @ np.linalg.inv(world_pose(document, f"part {lid}", 0))
    np.testing.assert_allclose(found @ first, later, atol=0.08)
    followed = later @ np.linalg.inv(first) @ world_pose(document, handle, 0)
    np.testing.assert_allclose(world_pose(document, handle, 15)[:3, 3], followed[:3, 3], atol=0.05)
