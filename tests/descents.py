"""Every operator that a GPU replays, over steps with other frames, cameras and pictures."""

from dataclasses import replace
from functools import partial

import roma
import torch

from splat4d.fit import adam
from splat4d.fit.loss import PictureLoss, Target
from splat4d.render.conventions import TALLIES
from splat4d.render.cpu.rasterizer import CpuRasterizer
from splat4d.render.cpu.skinning import CpuSkinner
from splat4d.render.cuda import GsplatRasterizer
from splat4d.render.skinning import TorchSkinner
from splat4d.replay import Replay
from splat4d.scene.look import Look
from splat4d.scene.skin import transforms

from samples import random_camera, random_gaussians

COUNT, WIDTH, HEIGHT = 300, 50, 36


def descend(device, torch_forms):
    """Adam moves a copy of the Gaussians, by other gradients, so that differences do not grow from step to step."""
    torch.manual_seed(0)
    gaussians, loss = random_gaussians(COUNT, degree=1, time_order=1).to(device), PictureLoss(0.2, 0)
    rasterizer, skinner, judge, step = CpuRasterizer(), CpuSkinner(), loss.with_numba, adam.step_numba
    if torch_forms:
        rasterizer, skinner, judge, step = GsplatRasterizer(), TorchSkinner(), loss.with_torch, adam.step_torch
    step = Replay(partial(step, (0.7, 0.95)), in_place=4)
    state = [gaussians.table.clone(), *(0 * each for each in (gaussians.table, gaussians.table, gaussians.table[0]))]
    tally, results = torch.zeros(TALLIES, COUNT, device=device), []

    def rand(*shape):
        return torch.rand(shape).to(device)

    for frame in range(2, 9):
        motion = transforms(torch.zeros(4, 3), roma.rotvec_to_unitquat(torch.rand(4, 3)), torch.rand(4, 3) / 5)
        binding = (4 * rand(2, 200)).int(), rand(2, 200).softmax(0), motion.to(device)
        posed = replace(gaussians, table=skinner.forward(gaussians.table, *binding))
        planes = rasterizer.forward(posed, random_camera(WIDTH, HEIGHT).to(device), frame + 0.3)
        target = Target((255 * rand(3, HEIGHT, WIDTH)).byte(), rand(HEIGHT, WIDTH).half() + 1)
        loss.depth_weight = frame / 10
        judged = judge(rand(5, HEIGHT, WIDTH), target, Look(0.5 + rand(3), rand(3) / 10))
        gradients = rasterizer.backward(rand(5, HEIGHT, WIDTH) - 0.5, judged.error, tally)
        on_skin = skinner.backward(gradients)
        rows = len(posed.table)
        moves = rand(rows, COUNT) - 0.5, rand(COUNT) < 0.6, rand(rows), rand(2, COUNT), (2 * rand(rows)).long()
        step(*state, *moves)
        found = planes, *vars(judged).values(), gradients.table.where(gradients.visible, 0), *on_skin, tally, state[0]
        results.append([each.to("cpu", copy=True) for each in found])
    return results


def assert_alike(actual, expected, tolerance):
    for step, pair in enumerate(zip(actual, expected, strict=True)):
        for number, (ours, theirs) in enumerate(zip(*pair, strict=True)):
            assert (ours - theirs).norm() < tolerance * theirs.norm(), f"result {number} of step {step}"
