"""The parts of a step, and density control, on generated Gaussians."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.everything.inputs import Size, facing, generated_gaussians
from benchmarks.everything.timing import Timing, timed
from minute4d_ns import density, rates
from splat4d.fit.adam import VisibleAdam
from splat4d.fit.loss import PictureLoss, Target
from splat4d.render.conventions import TALLIES
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.scene.look import Look

REPEATS = 5


def measure(size: Size, _: Path) -> Iterator[Timing]:
    gaussians, camera, frame = generated_gaussians(size), facing(size), size.shoot.frames / 2
    rasterizer, picture_loss, tally = CpuRasterizer(), PictureLoss(0.1, 0.4), torch.zeros(TALLIES, len(gaussians))
    yield timed("forward", lambda: rasterizer.forward(gaussians, camera, frame), REPEATS)

    planes = rasterizer.forward(gaussians, camera, frame)
    target = Target(torch.randint_like(planes[:3], 256).byte(), torch.ones_like(planes[0]).half())
    look = Look(torch.ones(3), torch.full((3,), 0.05))
    yield timed("loss", lambda: picture_loss(planes, target, look), REPEATS)

    loss = picture_loss(planes, target, look)
    yield timed("backward", lambda: rasterizer.backward(loss.plane_grads, loss.error, tally), REPEATS)

    gradients, optimizer = rasterizer.backward(loss.plane_grads, loss.error, tally), VisibleAdam(gaussians.table)
    row_rates, unit_of_row = rates.row_rates(gaussians.harmonics, gaussians.table.device)
    arguments = gradients.table, gradients.visible, row_rates, torch.full((4, len(gaussians)), 1e-3), unit_of_row
    yield timed("Adam", lambda: optimizer.step(*arguments), REPEATS)

    def control_density() -> None:
        grown, parents = density.control(density.STRATEGIES["loss"], gaussians, tally, 2 * len(gaussians), seed=0)
        optimizer.regroup(grown.table, parents)

    yield timed("a round of density control", control_density)
