"""Parts and objects, from handles whose motion is given."""

import pytest
import torch

from motionsplicer_ns.hierarchy import SAMPLED_FRAMES, group
from motionsplicer_ns.probes import Probes
from splat4d.scene.skin import Motion

HAND, BALL, FINGERTIP = 1, 2, 3


@pytest.mark.parametrize(("thrown_at", "objects"), [(16, 2), (SAMPLED_FRAMES, 1)])
def test_a_ball_is_its_own_object_once_thrown_though_a_fingertip_goes_with_it(thrown_at, objects):
    torch.manual_seed(0)
    owners = torch.tensor([HAND] * 600 + [BALL] * 200 + [FINGERTIP] * 4)
    centres = torch.tensor([[0, 0, 0], [0, 0, 0], [1, 0, 0], [0.008, 0, 0]])
    points = centres[owners] + 0.01 * (torch.rand(len(owners), 3) - 0.5)
    shifts = torch.zeros(SAMPLED_FRAMES, 4, 3)
    shifts[1:, BALL, 0] = -0.984  # caught
    shifts[thrown_at:, [BALL, FINGERTIP], 1] = 1
    motion = Motion(centres, torch.tensor([0.0, 0, 0, 1]).repeat(SAMPLED_FRAMES, 4, 1), shifts)
    found = group(Probes(points, owners[None], torch.ones(1, len(owners)), owners), motion, owners[:0])
    assert found.part_of_handle.tolist() == [0, 1, 2, 1]
    assert found.object_of_part.tolist() == [0, 1, objects]
