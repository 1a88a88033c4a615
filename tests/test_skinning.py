"""Linear blend skinning, the field behind its weights, and the pictures of parts."""

import sys
from itertools import product
from types import SimpleNamespace

import numpy as np
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st

from motionsplicer_ns import field
from splat4d.render.conventions import Gradients
from splat4d.render.cpu.skinning import CpuSkinner
from splat4d.render.labels import part_ids
from splat4d.render.skinning import TorchSkinner
from splat4d.scene.gaussians import FOREVER, Gaussians4D
from splat4d.scene.layer import Layer
from splat4d.scene.skin import Motion, carry

from samples import random_camera, random_gaussians

seeds = st.integers(0, 2**31)


def random_motion(frames, handles):
    return Motion(torch.randn(handles, 3), roma.random_unitquat((frames, handles)), torch.randn(frames, handles, 3))


@given(seeds, st.integers(0, 300), st.integers(0, 40), st.integers(1, 6))
def test_the_kernels_match_torch(seed, movers, others, slots):
    torch.manual_seed(seed)
    table, transforms = random_gaussians(movers + others).table, random_motion(1, 9).at(0)
    handles, weights = torch.randint(9, (slots, movers), dtype=torch.int32), torch.randn(slots, movers).softmax(0)
    grads, visible = torch.randn_like(table), torch.rand(movers + others) < 0.7

    def results(skinner):
        posed, gradients = skinner.forward(table, handles, weights, transforms), Gradients(grads.clone(), visible)
        return posed, *skinner.backward(gradients), gradients.table[:, visible]

    torch.testing.assert_close(results(CpuSkinner()), results(TorchSkinner()), atol=1e-4, rtol=1e-4)


@given(seeds)
def test_one_handle_carries_a_gaussian_rigidly_about_its_centre(seed):
    torch.manual_seed(seed)
    gaussians, motion = random_gaussians(5), random_motion(1, 1)
    table = CpuSkinner().forward(gaussians.table, torch.zeros(1, 5, dtype=torch.int32), torch.ones(1, 5), motion.at(0))
    posed, turn = (
        Gaussians4D(table, gaussians.parts, gaussians.harmonics),
        roma.unitquat_to_rotmat(motion.rotations[0, 0]),
    )
    torch.testing.assert_close(
        posed.means, (gaussians.means - motion.centres) @ turn.T + motion.centres + motion.shifts[0]
    )
    before, after = (
        roma.unitquat_to_rotmat(roma.quat_normalize(g.quaternions.roll(-1, 1))) for g in (gaussians, posed)
    )
    torch.testing.assert_close(after, turn @ before)


def test_handles_are_interpolated_between_frames_and_held_at_the_ends():
    turns = roma.rotvec_to_unitquat(torch.tensor([[[0.0, 0, 0]], [[0, 0, torch.pi / 2]]]))
    motion = Motion(torch.tensor([[1.0, 0, 0]]), turns, torch.tensor([[[0.0, 0, 0]], [[0, 0, 4]]]))
    places = torch.cat([carry(motion.at(time), torch.tensor([[2.0, 0, 0]])) for time in (-1, 0.5, 9)])
    torch.testing.assert_close(places, torch.tensor([[2, 0, 0], [1 + 0.5**0.5, 0.5**0.5, 2], [1, 1, 4]]))


def published_encoding(params, point, config):
    """tiny-cuda-nn's HashGrid, a corner at a time."""
    features, offset, width = [], 0, config["n_features_per_level"]
    for level in range(config["n_levels"]):
        scale = config["per_level_scale"] ** level * config["base_resolution"] - 1
        side = int(np.ceil(scale)) + 1
        size, place, value = min(-(-(side**3) // 8) * 8, 2 ** config["log2_hashmap_size"]), point * scale + 0.5, 0
        for corner in product((0, 1), repeat=3):
            i, j, k = (int(x) + c for x, c in zip(place, corner, strict=True))
            index = i + j * side + k * side**2 if side**3 <= size else (i ^ 2654435761 * j ^ 805459861 * k) % 2**32
            share = torch.where(torch.tensor(corner) == 1, place.frac(), 1 - place.frac()).prod()
            value = value + share * params.view(-1, width)[offset + index % size]
        features.append(value)
        offset += size
    assert len(params) == offset * width
    return torch.cat(features)


def test_the_torch_grid_reads_its_weights_as_tinycudann_does(monkeypatch):
    class Encoding(torch.nn.Module):
        def __init__(self, n_input_dims, encoding_config, seed=1337, dtype=None):
            super().__init__()
            self.config, self.params = encoding_config, torch.nn.Parameter(torch.zeros(1))

        def forward(self, points):
            return torch.stack([published_encoding(self.params, point, self.config) for point in points])

    monkeypatch.setitem(sys.modules, "tinycudann", SimpleNamespace(Encoding=Encoding))
    torch.manual_seed(0)
    grid, points = field.HashGrid(), torch.cat([torch.rand(10, 3), torch.eye(3)])
    torch.nn.init.normal_(grid.params)
    torch.testing.assert_close(grid.with_torch(points), grid.with_tinycudann(points))
    assert list(grid.state_dict()) == ["params"]


def test_each_pixel_gets_the_part_in_front_and_never_a_blend_of_numbers():
    torch.manual_seed(0)
    gaussians, camera = random_gaussians(3, degree=1), random_camera(60, 40)
    pixels = torch.tensor([[20.5, 20.5], [26.5, 20.5], [50.5, 20.5]])
    gaussians.means[:] = camera.unproject(pixels, torch.tensor([2, 2.5, 2]))
    gaussians.log_scales[:], gaussians.opacity_logits[:], gaussians.velocities[:] = -1.5, 8, 0
    gaussians.log_durations[:], gaussians.parts[:] = FOREVER, torch.tensor([5, 70, 0])
    ids = part_ids([Layer(gaussians, 0)], camera)
    assert ids[20, [20, 28, 50, 0]].tolist() == [5, 70, 0, 0] and set(ids.unique().tolist()) == {0, 5, 70}
