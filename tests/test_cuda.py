"""gsplat's own kernels and CUDA's own graphs, where there is a GPU."""

import gc

import gsplat
import pytest
import torch

from splat4d import replay
from splat4d.render import cuda
from splat4d.render.device import usable_device
from splat4d.render.picture import render

from descents import assert_alike, descend
from samples import random_camera, random_gaussians

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(cuda, "gsplat", gsplat)
    device = usable_device()
    assert device.type == "cuda"
    return device


def test_steps_match_the_cpu_kernels(gpu):
    assert_alike(descend(gpu, torch_forms=True), descend(torch.device("cpu"), torch_forms=False), 0.02)


def test_replayed_steps_match_plain_ones(gpu, monkeypatch):
    replayed = descend(gpu, torch_forms=True)
    monkeypatch.setattr(replay, "PATIENCE", 100)
    assert_alike(replayed, descend(gpu, torch_forms=True), 1e-4)


@pytest.mark.parametrize("count", [0, 1, 500])
@pytest.mark.parametrize("distance", [3, -50])
def test_any_number_of_gaussians_in_view_or_not(gpu, count, distance):
    torch.manual_seed(0)
    gaussians, camera = random_gaussians(count), random_camera(70, 45, distance)
    for frame in range(2 * replay.PATIENCE):
        actual, expected = (render(gaussians.to(device), camera, frame).rgb.cpu() for device in (gpu, "cpu"))
        torch.testing.assert_close(actual, expected, atol=0.03, rtol=0)


def test_a_recording_outlives_the_collection_of_another(gpu):
    ones, old = torch.ones(9, device=gpu), replay.Replay(torch.neg)
    for _ in range(replay.PATIENCE):
        old(ones)
    old.cycle, new = old, replay.Replay(lambda values: (values + 1, gc.collect())[0])
    for _ in range(replay.PATIENCE - 1):
        new(ones)
    del old
    assert new(2 * ones).eq(3).all() and new(3 * ones).eq(4).all()
