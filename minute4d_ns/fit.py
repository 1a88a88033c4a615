"""Minute4D's training step. It knows nothing of nerfstudio."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from PIL import Image
from torch import Tensor

from minute4d_ns import density, rates, tapip3d
from minute4d_ns.initialisation import Seeds, initialise
from minute4d_ns.movers import without_surfaces
from minute4d_ns.overview import overview
from minute4d_ns.schedule import Schedule
from minute4d_ns.seg_track import SegTrack
from minute4d_ns.settings import Minute4DSettings
from minute4d_ns.side_views import SideView
from splat4d.errors import InputError
from splat4d.files import replacing
from splat4d.fit.adam import VisibleAdam
from splat4d.fit.alignment import Aligner
from splat4d.fit.footage import Footage, load_footage
from splat4d.fit.loss import Loss, PictureLoss
from splat4d.priors.flow import Flows, grey
from splat4d.render.conventions import TALLIES
from splat4d.render.picture import rasterizer_for
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.look import Look
from splat4d.scene.scene import Scene
from splat4d.splits import Splits

COARSE_SIDE = 120
"""The first rounds fit pictures of half the size, if that leaves this many pixels on the shorter side."""
SIDE_EVERY, SIDE_WEIGHT, SIDE_BLAME = 3, 1.5, 0.7
"""Every so many steps also fit a side view; what its pixels weigh in the loss, and in the choice of what to split."""
HIDDEN_PACE = 0.2
"""Of Gaussians that the frames barely see. Adam would take full steps on their faint gradients."""
TRACK_EVERY = 4
"""Rounds between corrections of the velocities."""
FORMAT_3_STEPS = 20, 1200
"""For each frame, and at least. A run that was saved without its number of steps is resumed with these."""


class Fit:
    """Of a whole clip. A long video's background and windows are variations on it."""

    stage = ""
    effort, min_frames = 1.0, 100
    """The steps for a frame, against the preset's; and the length below which a clip gets no fewer in all."""
    anchored = False
    """Whether some Gaussians are fixed, and so hold the cameras and their exposure."""
    gaussians: Gaussians4D

    def __init__(
        self,
        splits: Splits,
        settings: Minute4DSettings,
        device: torch.device,
        steps: int | None = None,
        harmonics: Harmonics | None = None,
    ) -> None:
        settings.check()
        if splits.train.rig:
            raise InputError(f"{splits.train.source}: minute4d takes one video. Use ns-train motionsplicer for a rig.")
        self.settings, self._splits, self._seg_track = settings, splits, cast(SegTrack | None, None)
        self.harmonics = harmonics or Harmonics(settings.sh_degree, settings.time_order, *splits.span)
        self._rates, self._unit_of_row = rates.row_rates(self.harmonics, device)
        self._strategy = density.STRATEGIES[settings.density]
        footage = load_footage(splits.train)
        seeds = self._seed(footage, device)
        self._overview = overview(footage, self._seg_track.objects if self._seg_track else None)
        coarse_until = settings.preset.coarse_until * (min(footage.depths.shape[1:]) >= 2 * COARSE_SIDE)
        self._given_steps = steps
        self._schedule = Schedule(len(footage), steps or self.usual_steps(len(footage), settings), coarse_until)
        self._coarse = footage.halved().to(device) if self._schedule.refined else None
        self.footage, refined = footage.to(device), (settings.refine_poses, settings.refine_exposure)
        self._aligner = Aligner(self.footage, seeds.still.to(device), *refined, centred=not self.anchored)
        self._rasterizer, self._loss = rasterizer_for(device), PictureLoss(settings.ssim_weight, settings.depth_weight)
        self._side_loss = PictureLoss(0, settings.depth_weight)
        self._adopt(seeds.gaussians.to(device))
        self._optimizer = VisibleAdam(self.gaussians.table, rates.BETAS)

    @classmethod
    def usual_steps(cls, frames: int, settings: Minute4DSettings) -> int:
        steps_per_frame = settings.preset.steps_per_frame
        return round(steps_per_frame * max(cls.effort * frames, cls.min_frames))

    @property
    def steps(self) -> int:
        return self._schedule.steps

    @property
    def budget(self) -> int:
        return self.settings.max_gaussians

    def _seed(self, footage: Footage, device: torch.device) -> Seeds:
        return self._seed_beside(None, footage, device)

    def _seed_beside(self, known: Gaussians4D | None, footage: Footage, device: torch.device) -> Seeds:
        """For all that the `known` Gaussians do not show."""
        recording, flows = self._splits.train, Flows([grey(image) for image in footage.images])
        if self.settings.follows_objects and any(view.read_labels for view in recording.views):
            self._seg_track = SegTrack(recording, footage, flows, self.settings, device)
        objects, room = self._seg_track.objects if self._seg_track else None, self.budget - len(known or ())
        return initialise(recording, footage, flows, objects, self.harmonics, math.ceil(0.75 * room), known)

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

    def write_overview(self, file: Path) -> None:
        with replacing(file) as stream:
            Image.fromarray(self._overview).save(stream, "png")

    def describe_start(self, folder: Path) -> list[str]:
        self.write_overview(picture := folder / "overview.png")
        if not self._seg_track:
            return [f"See {picture}"]
        labels = self._seg_track.objects.labels
        lines = [f"Moving objects: {np.count_nonzero(np.unique(labels))}. See {picture}"]
        if self.settings.write_tapip3d:
            tapip3d.write_input(folder / "tapip3d.npz", self._seg_track.footage, labels)
            lines.append(f"TAPIP3D's input is {folder / 'tapip3d.npz'}")
        return lines

    def step(self, step: int) -> dict[str, Tensor]:
        schedule, seg_track, aligner = self._schedule, self._seg_track, self._aligner
        index, growing = schedule.frame(step), step < schedule.grown
        aligning = schedule.aligns(step) and (schedule.round(step) > 0 or self.anchored)
        if seg_track and step == schedule.grown:  # nothing is pruned any more, and outlines can still adapt
            self._extend(seg_track.backfilled(self.gaussians, aligner.cameras, self.budget))
        self._loss.depth_weight = self.settings.depth_weight * schedule.depth_share(step)

        coarse = self._coarse = self._coarse if step < schedule.refined else None
        footage, look = coarse or self.footage, aligner.looks[index]
        camera = replace(footage.cameras[index], camera_from_world=aligner.cameras[index].camera_from_world)
        planes = self._rasterizer.forward(self.gaussians, camera, footage.frames[index], schedule.negligible(step))
        if aligning:
            aligner.observe(index, planes, footage.images[index])
        loss = self._counted(self._loss(planes, footage.target(index), Look(look.gain) if coarse else look), index)
        # Once nothing is split any more, the tally is free to count how much of each Gaussian lies on the masks.
        blame = seg_track.on_objects[index].float() if seg_track and not growing else loss.error
        gradients = self._rasterizer.backward(loss.plane_grads, 4 * blame if coarse else blame, self._tally)
        self._descend(gradients.table, gradients.visible, step / self.steps)
        if seg_track and step % SIDE_EVERY == 0 and (side := seg_track.side_views[index]):
            self._fit_side_view(side, index, step, self._tally if growing else self._spare_tally)

        if schedule.ends_round(step) and aligning:
            aligner.update()
        if schedule.ends_round(step) and growing:
            if seg_track and (schedule.round(step) + 1) % TRACK_EVERY == 0:
                seg_track.hold_to_tracks(self.gaussians)
            self._regroup(*density.control(self._strategy, self.gaussians, self._tally, self.budget, seed=step))
        if step == self.steps - 1:
            self._finish()
        return dict(zip(("l1", "ssim", "depth"), loss.terms, strict=True))

    def _counted(self, loss: Loss, index: int) -> Loss:
        """The part of a frame's loss to learn from."""
        return loss

    def _fit_side_view(self, side: SideView, index: int, step: int, tally: Float[Tensor, "5 N"]) -> None:
        """Only the objects learn from it, as the background has real views from many sides."""
        camera = side.beside(self._aligner.cameras[index])
        planes = self._rasterizer.forward(
            self.gaussians, camera, self.footage.frames[index], self._schedule.negligible(step)
        )
        loss = self._side_loss(planes, side.target, Look(self._aligner.looks[index].gain))
        weights = side.known * (SIDE_WEIGHT * side.known.numel() / self.footage.depths[index].numel())
        gradients = self._rasterizer.backward(loss.plane_grads * weights, SIDE_BLAME * loss.error * side.known, tally)
        self._descend(gradients.table, gradients.visible & self._on_objects, step / self.steps)

    def _descend(self, gradients: Float[Tensor, "D N"], chosen: Bool[Tensor, "N"], progress: float) -> None:
        self._optimizer.step(gradients, chosen, self._rates * rates.decay(progress), self._units, self._unit_of_row)

    def _finish(self) -> None:
        cameras = self._aligner.cameras
        if self._seg_track:
            self._extend(self._seg_track.finished(self.gaussians, self._tally, cameras, self.budget))
        else:
            self.gaussians = without_surfaces(self.gaussians, self.footage.frames, cameras)

    def _regroup(self, gaussians: Gaussians4D, parents: Int[Tensor, "M"]) -> None:
        self._optimizer.regroup(gaussians.table, parents)
        self._adopt(gaussians)

    def _extend(self, gaussians: Gaussians4D) -> None:
        """To the same ones and more. What is added borrows its optimiser's state from any other."""
        known = len(self.gaussians)
        self._optimizer.regroup(gaussians.table, torch.arange(len(gaussians), device=gaussians.parts.device) % known)
        self._adopt(gaussians)
        self._units[:, known:] *= HIDDEN_PACE

    def _adopt(self, gaussians: Gaussians4D) -> None:
        self.gaussians, self._on_objects = gaussians, gaussians.parts > 0
        self._tally, self._spare_tally = (gaussians.table.new_zeros(TALLIES, len(gaussians)) for _ in range(2))
        self._units = rates.units(gaussians, self.footage)

    def state_dict(self) -> dict[str, Any]:
        """What resuming needs beside the scene."""
        round_so_far = {"tally": self._tally, "units": self._units, "observations": self._aligner.observations}
        return {"optimizer": self._optimizer.state_dict(), "steps": self.steps, **round_so_far}

    def resume(self, scene: Scene, state: dict[str, Any]) -> None:
        if scene.windows or not scene.is_of_same_views(self.scene):
            raise InputError(
                f"{self._splits.train.source}: the checkpoint has other frames, windows or harmonics. "
                "Resume with the run's own options."
            )
        self._adopt(scene.gaussians)
        self._aligner.adopt(scene.corrections)
        self._optimizer = VisibleAdam(self.gaussians.table, rates.BETAS)
        self._optimizer.load_state_dict(state["optimizer"])
        self._tally.copy_(state["tally"])
        if "units" in state:  # formats 1 and 2 lack these two
            self._units.copy_(state["units"])
            for sums, stored in zip(self._aligner.observations, state["observations"], strict=False):
                sums.copy_(stored)
        if "steps" not in state:
            frames, (each, least) = len(self.footage), FORMAT_3_STEPS
            self._schedule = Schedule(frames, self._given_steps or max(each * frames, least), coarse_until=0)
