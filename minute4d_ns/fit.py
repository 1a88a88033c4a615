"""Minute4D's training step. It knows nothing of nerfstudio."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from minute4d_ns import density, rates
from minute4d_ns.initialisation import initialise
from minute4d_ns.movers import without_surfaces
from minute4d_ns.settings import Minute4DSettings
from splat4d.errors import InputError
from splat4d.fit.adam import VisibleAdam
from splat4d.fit.alignment import Aligner
from splat4d.fit.density import notable
from splat4d.fit.footage import load_footage
from splat4d.fit.loss import PictureLoss
from splat4d.render.conventions import TALLIES
from splat4d.render.picture import rasterizer_for
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.order import order_keys
from splat4d.scene.scene import Scene
from splat4d.splits import Splits

STEPS_PER_FRAME, MIN_STEPS = 20, 1200
MIN_ROUND = 100
"""A round visits every frame equally often, in at least this many steps. Density and cameras change between rounds."""
GROW_UNTIL = 0.7


class Fit:
    stage = ""
    gaussians: Gaussians4D

    def __init__(
        self, splits: Splits, settings: Minute4DSettings, device: torch.device, steps: int | None = None
    ) -> None:
        settings.check()
        if splits.train.rig:
            raise InputError(f"{splits.train.source}: minute4d takes one video. Use ns-train motionsplicer for a rig.")
        self.settings, self._splits = settings, splits
        harmonics = Harmonics(settings.sh_degree, settings.time_order, *splits.span)
        footage = load_footage(splits.train)
        seeds = initialise(splits.train, footage, harmonics, math.ceil(0.75 * settings.max_gaussians))
        self.steps = steps or max(STEPS_PER_FRAME * len(footage), MIN_STEPS)
        self._round = len(footage) * math.ceil(MIN_ROUND / len(footage))
        self.footage = footage.to(device)
        self._aligner = Aligner(self.footage, seeds.still.to(device), settings.refine_poses, settings.refine_exposure)
        self._rasterizer, self._loss = rasterizer_for(device), PictureLoss(settings.ssim_weight, settings.depth_weight)
        self._rates, self._unit_of_row = rates.row_rates(harmonics, device)
        self._strategy = density.STRATEGIES[settings.density]
        self._adopt(seeds.gaussians[order_keys(seeds.gaussians).argsort(stable=True)].to(device))
        self._optimizer = VisibleAdam(self.gaussians.table)

    @property
    def scene(self) -> Scene:
        splits = self._splits
        return Scene(
            self.gaussians,
            self._aligner.corrections,
            splits.train.fps,
            splits.model_from_source,
            splits.scale,
            splits.viewpoints,
        )

    def step(self, step: int) -> dict[str, Tensor]:
        progress, (round_number, place) = step / self.steps, divmod(step, self._round)
        index = np.random.default_rng(round_number).permutation(self._round)[place] % len(self.footage)
        growing = progress < GROW_UNTIL
        # Cameras settle quickly, and the scene needs the last steps to settle on them.
        aligning = round_number > 0 and (round_number < 6 or round_number % 3 == 0) and progress < 0.9

        target = self.footage.target(index)
        planes = self._rasterizer.forward(self.gaussians, self._aligner.cameras[index], self.footage.frames[index])
        if aligning:
            self._aligner.observe(index, planes, target.image)
        loss = self._loss(planes, target, self._aligner.gains[index])
        error = notable(loss.error) if growing else loss.error
        gradients = self._rasterizer.backward(loss.plane_grads, error, self._tally)
        current_rates = self._rates * rates.decay(progress)
        self._optimizer.step(gradients.table, gradients.visible, current_rates, self._units, self._unit_of_row)

        if place == self._round - 1 and aligning:
            self._aligner.update()
        if place == self._round - 1 and growing:
            budget = self.settings.max_gaussians
            grown, parents = density.control(self._strategy, self.gaussians, self._tally, budget, seed=step)
            self._optimizer.regroup(grown.table, parents)
            self._adopt(grown)
        if step == self.steps - 1:
            self.gaussians = without_surfaces(self.gaussians, self.footage.frames, self._aligner.cameras)
        return dict(zip(("l1", "ssim", "depth"), loss.terms, strict=True))

    def _adopt(self, gaussians: Gaussians4D) -> None:
        self.gaussians = gaussians
        self._tally = gaussians.table.new_zeros(TALLIES, len(gaussians))
        self._units = rates.units(gaussians, self.footage)

    def state_dict(self) -> dict[str, Any]:
        """What resuming needs beside the scene."""
        return {"optimizer": self._optimizer.state_dict(), "tally": self._tally}

    def resume(self, scene: Scene, state: dict[str, Any]) -> None:
        if not scene.is_of_same_views(self.scene):
            raise InputError(
                f"{self._splits.train.source}: the checkpoint has other frames or harmonics. "
                "Resume with the run's own options."
            )
        self._adopt(scene.gaussians)
        self._aligner.adopt(scene.corrections)
        self._optimizer = VisibleAdam(self.gaussians.table)
        self._optimizer.load_state_dict(state["optimizer"])
        self._tally.copy_(state["tally"])
