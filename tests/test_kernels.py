"""Each Numba kernel against its torch form."""

import os
import subprocess
import sys

import llvmlite.binding
import numba
import pytest
import pytorch_msssim
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from splat4d.fit import adam, loss
from splat4d.render.conventions import TALLIES
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.render.cuda import GsplatRasterizer
from splat4d.scene.look import Look

from samples import random_camera, random_gaussians

seeds = st.integers(0, 2**31)


def relative_error(actual, expected):
    """Of the worst row."""
    return ((actual - expected).flatten(1).norm(dim=1) / (expected.flatten(1).norm(dim=1) + 1e-6)).max()


def forward_and_backward(rasterizer, gaussians, camera, frame=4.3):
    generator = torch.Generator().manual_seed(0)
    planes, tally = rasterizer.forward(gaussians, camera, frame), torch.zeros(TALLIES, len(gaussians))
    cotangent, error = torch.randn(planes.shape, generator=generator), torch.rand(planes.shape[1:], generator=generator)
    gradients = rasterizer.backward(cotangent, error, tally)
    return planes, torch.where(gradients.visible, gradients.table, 0), tally


@given(seeds, st.integers(100, 400), st.integers(17, 75), st.integers(17, 75), st.integers(0, 3), st.integers(0, 2))
def test_images_gradients_and_tallies_match_torch(seed, count, width, height, degree, time_order):
    torch.manual_seed(seed)
    scene = random_gaussians(count, degree, time_order), random_camera(width, height)
    actual, expected = forward_and_backward(CpuRasterizer(), *scene), forward_and_backward(GsplatRasterizer(), *scene)
    assert expected[0].any()
    gap = (actual[0] - expected[0])[4].abs()
    assume(not (0 < (gap > 2e-5).sum() <= 2 and gap.max() < 1 / 255))  # rounding decided an alpha of just 1/255
    for ours, theirs in zip(actual, expected, strict=True):
        assert relative_error(ours, theirs) < 2e-3


def test_opaque_and_overlapping_gaussians_close_pixels_as_gsplat_does():
    torch.manual_seed(1)
    scene = random_gaussians(900, size=0.5, opacity_logit=6), random_camera(70, 45, distance=5)
    actual, expected = forward_and_backward(CpuRasterizer(), *scene), forward_and_backward(GsplatRasterizer(), *scene)
    assert expected[0][4].median() > 0.999
    for ours, theirs in zip(actual, expected, strict=True):
        assert relative_error(ours, theirs) < 2e-3


def test_long_thin_splats_lose_no_pixel_to_culling():
    torch.manual_seed(2)
    gaussians, camera = random_gaussians(60, size=0.003, opacity_logit=2), random_camera(130, 100)
    gaussians.log_scales[:, 0] = -0.7
    actual, expected = (each.forward(gaussians, camera, 4.3)[4] for each in (CpuRasterizer(), GsplatRasterizer()))
    assert expected.any() and ((actual - expected).abs() > 1e-3).sum() <= 3  # rounding decides a few alphas of 1/255


@given(seeds, st.floats(0.01, 0.1))
def test_a_gaussian_is_left_out_only_where_it_is_negligible(seed, negligible):
    torch.manual_seed(seed)
    gaussians, camera = random_gaussians(1, size=0.5, opacity_logit=2), random_camera(96, 80)
    whole, rough = (CpuRasterizer().forward(gaussians, camera, float(gaussians.times), a)[4] for a in (0, negligible))
    assert (rough == whole)[whole > negligible].all() and ((rough == whole) | (rough == 0)).all()


@pytest.mark.parametrize("count", [0, 1, 15, 16, 17])
def test_any_number_of_gaussians_and_a_single_pixel(count):
    torch.manual_seed(0)
    scene = random_gaussians(count, size=2.0), random_camera(1, 1, distance=6)
    torch.testing.assert_close(
        CpuRasterizer().forward(*scene, 5), GsplatRasterizer().forward(*scene, 5), atol=1e-4, rtol=1e-4
    )


@given(seeds, st.sampled_from([float("nan"), float("inf"), -float("inf"), 1e30]), st.integers(0, 15))
def test_a_broken_gaussian_does_not_crash_the_kernels(seed, value, row):
    torch.manual_seed(seed)
    gaussians, camera = random_gaussians(50), random_camera(40, 40)
    gaussians.table[row, 7] = value
    accumulation = forward_and_backward(CpuRasterizer(), gaussians, camera)[0][4]
    assert accumulation.min() >= 0 and accumulation.max() <= 1


def test_the_result_does_not_depend_on_the_number_of_threads():
    torch.manual_seed(0)
    scene, threads = (random_gaussians(5000), random_camera(150, 100)), numba.get_num_threads()
    together = forward_and_backward(CpuRasterizer(), *scene)
    numba.set_num_threads(1)
    alone = forward_and_backward(CpuRasterizer(), *scene)
    numba.set_num_threads(threads)
    assert all(map(torch.equal, together, alone, strict=True))


@given(seeds, st.integers(1, 90), st.integers(1, 90), st.sampled_from([0.2, 0]), st.booleans())
def test_loss_matches_torch(seed, width, height, ssim_weight, soft):
    torch.manual_seed(seed)
    planes, look = torch.rand(5, height, width), Look(1 + 0.1 * torch.randn(3), 0.1 * torch.randn(3) if soft else None)
    depth = (torch.randn(height, width).exp() * (torch.rand(height, width) > 0.2)).half()
    target = loss.Target((255 * (0.7 * planes[:3] + 0.3 * torch.rand(3, height, width))).byte(), depth)
    gaps = look(planes[:3].permute(1, 2, 0)).permute(2, 0, 1) - target.image / 255
    assume(gaps.abs().min() > 5e-7)  # or rounding decides a sign
    picture_loss = loss.PictureLoss(ssim_weight, 0.3)
    actual, expected = picture_loss.with_numba(planes, target, look), picture_loss.with_torch(planes, target, look)
    torch.testing.assert_close(actual.terms, expected.terms, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(actual.error, expected.error)
    assert relative_error(actual.plane_grads, expected.plane_grads) < 1e-4


def test_ssim_is_the_usual_one_away_from_the_border():
    torch.manual_seed(0)
    x = torch.rand(3, 40, 50)
    y = 0.6 * x + 0.4 * torch.rand(3, 40, 50)
    torch.testing.assert_close(
        loss._ssim(x, y)[:, 5:-5, 5:-5].mean(), pytorch_msssim.ssim(x[None], y[None], data_range=1)
    )


@pytest.mark.parametrize("step", [adam.step_numba, adam.step_torch])
@given(seeds, st.integers(1, 2500))
def test_each_gaussian_follows_adam_over_the_steps_in_which_it_is_visible(step, seed, count):
    torch.manual_seed(seed)
    table, rates, units, unit_of_row = (
        torch.randn(3, count),
        torch.rand(3),
        torch.rand(2, count),
        torch.tensor([0, 1, 0]),
    )
    state, column = (torch.zeros_like(table), torch.zeros_like(table), torch.zeros(count)), seed % count
    alone = [value.clone() for value in table[:, column]]
    groups = [{"params": [alone[row]], "lr": float(rates[row] * units[unit_of_row[row], column])} for row in range(3)]
    oracle = torch.optim.Adam(groups, betas=(0.7, 0.95), eps=adam.EPSILON)
    for _ in range(6):
        visible = torch.rand(count) < 0.6
        grads = torch.where(visible, torch.randn(3, count), torch.nan)
        step((0.7, 0.95), table, *state, grads, visible, rates, units, unit_of_row)
        if visible[column]:
            for value, grad in zip(alone, grads[:, column], strict=True):
                value.grad = grad
            oracle.step()
    assert table.isfinite().all()
    torch.testing.assert_close(table[:, column], torch.stack(alone), atol=1e-3, rtol=0)


@pytest.mark.skipif(not llvmlite.binding.get_host_cpu_features().get("avx2"), reason="needs an x86 CPU with AVX2")
@pytest.mark.parametrize("cpu", ["haswell", "x86-64"])
def test_the_kernels_are_right_without_avx512(cpu):
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__, "-k", "not avx512"]
    older = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(command, env=older, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
