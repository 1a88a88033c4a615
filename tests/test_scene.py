import io

import pytest
import roma
import torch
from gsplat.cuda import _torch_impl
from hypothesis import given
from hypothesis import strategies as st

from splat4d.errors import InputError
from splat4d.render.picture import render
from splat4d.scene.corrections import Corrections
from splat4d.scene.scene import FORMAT_VERSION, Scene
from splat4d.scene.viewpoints import Viewpoints

from samples import assert_same, random_camera, random_gaussians

seeds = st.integers(0, 2**31)


@given(seeds, st.floats(0, 10))
def test_a_slice_has_the_density_of_the_4d_gaussian(seed, frame):
    torch.manual_seed(seed)
    gaussians = random_gaussians(1, size=0.5)
    moment, variance = gaussians.at(frame), gaussians.log_durations.double().exp().item() ** 2
    space = _torch_impl._quat_scale_to_covar_preci(moment.quaternions.double(), moment.scales.double())[0][0]
    drift = torch.cat([gaussians.velocities[0], torch.ones(1)]).double()
    covariance = torch.block_diag(space, torch.zeros(1, 1)) + variance * torch.outer(drift, drift)

    point = moment.means[0] + 0.3 * torch.randn(3)
    in_4d = torch.cat([point - gaussians.means[0], frame - gaussians.times[0]]).double()
    in_3d = (point - moment.means[0]).double()
    expected = gaussians.opacity_logits.sigmoid().item() * torch.exp(-0.5 * in_4d @ covariance.inverse() @ in_4d)
    actual = moment.opacities[0] * torch.exp(-0.5 * in_3d @ space.inverse() @ in_3d)
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-3)


@given(seeds, st.integers(0, 3))
def test_colours_are_gsplats(seed, degree):
    torch.manual_seed(seed)
    moment, eye = random_gaussians(20, degree).at(3), torch.randn(3)
    expected = _torch_impl._spherical_harmonics(degree, moment.means - eye, moment.coefficients)
    torch.testing.assert_close(moment.colours(eye), (expected + 0.5).clamp(min=0))


def test_the_first_cosine_goes_from_plus_to_minus_over_the_clip():
    gaussians = random_gaussians(5, time_order=1)
    constant, cosine = gaussians.coefficients[:, :3], gaussians.coefficients[:, 3:]
    for frame, weight in (0, 1), (5, 0), (10, -1), (99, -1):
        torch.testing.assert_close(gaussians.at(frame).coefficients[:, 0], constant + weight * cosine)


def test_a_lone_gaussian_is_drawn_at_its_pixel_and_depth():
    torch.manual_seed(0)
    gaussians, camera = random_gaussians(1, size=0.1, opacity_logit=5), random_camera(60, 50)
    gaussians.means[:] = camera.unproject(torch.tensor([40.5, 12.5]), torch.tensor(2.5))
    picture = render(gaussians, camera, gaussians.times.item())
    assert divmod(picture.accumulation.argmax().item(), 60) == (12, 40)
    assert picture.depth[12, 40].item() == pytest.approx(2.5, abs=1e-4)


def test_a_held_out_frame_takes_the_mean_of_its_neighbours_corrections():
    corrections, camera = (
        Corrections(
            [0, 1, 3], 0.01 * torch.randn(3, 6), 0.1 * torch.randn(3, 3), 1e-4 * torch.randn(3, 3), torch.zeros(3, 1)
        ),
        random_camera(8, 8),
    )
    corrected, look = corrections.apply(camera, 2)
    change = corrected.camera_from_world @ camera.camera_from_world.inverse()
    torch.testing.assert_close(
        torch.cat([roma.rotmat_to_rotvec(change[:3, :3]), change[:3, 3]]), corrections.twists[1:].mean(0)
    )
    torch.testing.assert_close(look.gain, corrections.log_gains[1:].mean(0).exp())
    torch.testing.assert_close(look.taps, corrections.softness[1:].mean(0) * camera.intrinsics[0, 0] ** 2)
    torch.testing.assert_close(corrections.apply(camera.halved(), 2)[1].taps, look.taps / 4)


def test_a_scene_is_stored_without_code_and_a_later_format_is_refused():
    scene = Scene(
        random_gaussians(9, 1, 2),
        Corrections([4], torch.randn(1, 6), torch.randn(1, 3), torch.randn(1, 3), torch.randn(1, 1)),
        25.0,
        torch.eye(4),
        0.5,
        Viewpoints.overview(),
    )
    torch.save(scene.state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert_same(Scene.from_state_dict(state).state_dict(), scene.state_dict())
    with pytest.raises(InputError, match="Upgrade"):
        Scene.from_state_dict(state | {"version": FORMAT_VERSION + 1})
