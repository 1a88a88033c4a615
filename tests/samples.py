"""Random Gaussians and cameras."""

import roma
import torch

from splat4d.camera import Camera
from splat4d.scene.corrections import Corrections
from splat4d.scene.gaussians import COLOUR, Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.scene import Scene
from splat4d.scene.viewpoints import Viewpoints


def random_gaussians(count, degree=0, time_order=0, size=0.08, opacity_logit=0.0):
    harmonics = Harmonics(degree, time_order, 0, 10)
    gaussians = Gaussians4D(
        torch.randn(COLOUR + harmonics.size, count), torch.zeros(count, dtype=torch.int32), harmonics
    )
    gaussians.log_scales.mul_(0.5).add_(torch.tensor(size).log())
    gaussians.opacity_logits.mul_(2).add_(opacity_logit)
    gaussians.velocities.mul_(0.05)
    gaussians.times.mul_(3).add_(5)
    gaussians.log_durations.add_(1)
    return gaussians


def random_camera(width, height, distance=3.0):
    pose = torch.eye(4)
    pose[:3, :3], pose[2, 3] = roma.random_rotmat(), distance
    return Camera(pose, torch.tensor([[40, 0, 0.45 * width], [0, 44, 0.6 * height], [0, 0, 1]]), width, height)


def assert_same(actual, expected):
    """Of nested dictionaries of tensors and plain values."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same(actual[key], expected[key])
    else:
        assert torch.equal(actual, expected) if torch.is_tensor(expected) else actual == expected


def random_video_scene(degree=1):
    """With two moving parts, at 10 frames a second, in units of half the model's."""
    gaussians = random_gaussians(300, degree)
    gaussians.parts[:] = torch.arange(300) % 3
    gaussians.means.add_(gaussians.parts[:, None] * torch.tensor([1.0, 0, 0]))
    gaussians.coefficients.mul_(0.5)
    corrections = Corrections.blank([0])
    return Scene(gaussians, corrections, 10.0, torch.eye(4), 0.5, Viewpoints.of(["0"], [random_camera(80, 60, 7)]))
