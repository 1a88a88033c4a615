"""MotionSplicer's training step. It knows nothing of nerfstudio."""

import math
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from motionsplicer_ns import change, discovery, handles, hierarchy, keyframes, seeds
from motionsplicer_ns.cloud import Cloud, Density
from motionsplicer_ns.descent import Descent
from motionsplicer_ns.footage import NEAR, RigFootage
from motionsplicer_ns.framing import Framer, Photograph
from motionsplicer_ns.plates import Plates
from motionsplicer_ns.rigging import Rigging
from motionsplicer_ns.sam_masks import sam_masks
from motionsplicer_ns.schedule import EFFORTS, FORMAT_3_EFFORT, TRACKED, Effort, Phase, Schedule
from motionsplicer_ns.settings import MotionSplicerSettings
from motionsplicer_ns.survey import Survey
from motionsplicer_ns.tracking import Tracker
from motionsplicer_ns.turnover import Turnover
from splat4d.errors import InputError
from splat4d.fit.density import LossGuided
from splat4d.fit.surfels import within_budget
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.harmonics import Harmonics
from splat4d.scene.scene import Scene
from splat4d.scene.skin import Skin
from splat4d.splits import Splits

FIELD_EVERY = 32
"""Steps."""
REVIEW_EVERY = 4
"""Frames between rounds of density control, unify-and-split, and the search for late movers."""
SETTLING_STEPS, SETTLING_PACE = 80, 0.6
MIN_ROUND, GROW_UNTIL = 100, 0.7
FIRST_DENSITY = Density(LossGuided(), fading=0.01, keep_opaque=False)
DETAILING_ROUNDS = 3
"""A coarse first frame leaves too few Gaussians to follow a hand by."""
DETAILING_DENSITY = Density(LossGuided(max_pruning=0.02), fading=0.002, keep_opaque=True, mover_urgency=2.5)
LATER_DENSITY = Density(LossGuided(min_blame=0.05, max_growth=0.04, max_pruning=0.05), fading=0.002, keep_opaque=True)


class Fit:
    def __init__(
        self, splits: Splits, settings: MotionSplicerSettings, device: torch.device, steps: int | None = None
    ) -> None:
        settings.check()
        if not splits.train.rig:
            raise InputError(f"{splits.train.source}: motionsplicer takes a rig. Use ns-train minute4d for one video.")
        self.settings, self._splits, self._given_steps = settings, splits, steps
        self.footage = footage = RigFootage(splits.train, device, keyframes.choose_keys(splits.train))
        self._schedule = Schedule(len(footage.cameras), footage.frames, steps, EFFORTS[settings.quality])
        self.steps, self._visit = self._schedule.steps, 0
        self._small = [camera.within(change.SIDE) for camera in footage.cameras]
        silhouettes = change.silhouettes(footage, self._small)
        gaussians = seeds.first_gaussians(footage, silhouettes, Harmonics(settings.sh_degree, 0, *splits.span))
        self._masks = [mask.astype(np.int64) for mask in silhouettes]
        if settings.discovery == "sam" and footage.frames > 1:
            self._masks = sam_masks(footage, self._small, settings)
        self.cloud = Cloud(within_budget(gaussians, settings.max_gaussians * 3 // 4).to(device), footage.cameras)
        self.rigging = Rigging(self.cloud, footage.frames, settings.grid)
        self.descent = Descent(self.rigging, footage.cameras, footage.pictures(0))
        self._plates = Plates(self.rigging, footage.cameras, self.descent.backdrop)
        self._tracker = Tracker(footage, self.rigging, self._plates, self.descent)
        self._framer = Framer(footage, self.rigging, self._plates, settings.replay)
        self._lookout, survey = discovery.Lookout(footage, self.rigging), Survey(footage, self.rigging, self._plates)
        self._turnover = Turnover(self.rigging, self.descent, self._tracker, survey, settings.max_gaussians)
        self._regroup()
        footage.keep_for_replay(0)

    @property
    def stage(self) -> str:
        visit, (start, stop) = self._schedule.visits[self._visit], self._splits.span
        return f"{start + self.footage.keys[visit.frame]}/{stop} {visit.phase.value}"

    @property
    def gaussians(self) -> Gaussians4D:
        return self.cloud.gaussians

    @property
    def scene(self) -> Scene:
        splits, rigging, gaussians = self._splits, self.rigging, self.cloud.gaussians
        parts = torch.zeros_like(gaussians.parts)
        parts[self.cloud.movers] = self._hierarchy.part_of_handle[rigging.owners]
        keys = self.footage.keys
        stays = None if rigging.mover_stays is None else keyframes.in_frames(rigging.stays[rigging.owners], keys)
        return Scene(
            replace(gaussians, parts=parts),
            self.descent.exposures.corrections,
            splits.train.fps,
            splits.model_from_source,
            splits.scale,
            splits.viewpoints,
            Skin(
                rigging.handles, rigging.weights, keyframes.every_frame(rigging.history, keys), self._hierarchy, stays
            ),
            tuple(self.descent.backdrop.tolist()),
            NEAR,
        )

    def step(self, step: int) -> dict[str, Tensor]:
        while self._visit < self._schedule.index(step):
            self._advance()
        visit, pace, cameras = self._schedule.visits[self._visit], self._schedule.pace(step), len(self.footage.cameras)
        photograph, move_handles = self._framer.choose(self._schedule, step)
        terms = self.descent.step(photograph, pace, move_handles)
        if visit.phase is Phase.FIRST:
            if (step + 1) % (cameras * math.ceil(MIN_ROUND / cameras)) == 0 and step < GROW_UNTIL * len(visit.steps):
                self._control_density(FIRST_DENSITY)
        elif step % FIELD_EVERY == 0:
            self.rigging.step_field(pace)
        if step == self.steps - 1:
            self._regroup()
        return dict(zip(("l1", "ssim"), terms, strict=True))

    def _advance(self) -> None:
        """Ends one visit, and begins the next."""
        ended, visit = self._schedule.visits[self._visit : self._visit + 2]
        self._visit += 1
        if ended.phase is Phase.FIRST:
            self._discover()
        if ended.phase is Phase.STREAM:
            self._review(ended.frame)
        if ended.phase is Phase.REVISIT and (ended.frame + 1) % REVIEW_EVERY == 0:
            if (ended.frame + 1) % (2 * REVIEW_EVERY) == 0:
                self._plates.forget()
            if ended.frame < GROW_UNTIL * self.footage.frames:
                self._control_density(LATER_DENSITY)

        if visit.phase is Phase.STREAM:
            self._tracker.follow(visit.frame, self._schedule.effort.rounds)
        if visit.phase is Phase.REVISIT and self._schedule.effort.retrack:
            self._tracker.refine(visit.frame)
        if visit.phase in TRACKED:
            self.descent.free_handles(visit.frame)
            self._framer.find_movers(visit.frame)

    def _discover(self) -> None:
        labels = discovery.vote(self.gaussians, self._small, self._masks, discovery.FIRST_MAJORITY)
        handles.bind(self.rigging, labels, 0, patches=self.settings.unify_and_split)
        self._lookout.look(0)
        self._fill_background(0)
        for _ in range(DETAILING_ROUNDS if self._schedule.effort.coarse and self.rigging.handles.numel() else 0):
            self._settle(0)
            self._control_density(DETAILING_DENSITY)
        self._regroup()

    def _review(self, frame: int) -> None:
        """Acts on what a newly followed frame has shown."""
        rigging, last = self.rigging, frame == self.footage.frames - 1
        self.footage.keep_for_replay(frame)
        handles.tear(rigging, frame)
        if frame % REVIEW_EVERY and not last:
            return
        handles.release(rigging, frame)
        self._control_density(LATER_DENSITY)
        changed = self._turnover.look(frame, self._hierarchy, last, partial(self._settle, frame))
        if self.settings.unify_and_split:
            handles.unify(rigging, final=last)
        if self.settings.unify_and_split and not last:
            handles.split(rigging)
            if handles.bind(rigging, self._lookout.look(frame), frame, patches=True):
                self._plates.forget()
        if frame % (2 * REVIEW_EVERY) == 0 or last:
            self._fill_background(frame)
            self._plates.forget()
        if frame % (4 * REVIEW_EVERY) == 0 or last or changed:
            self._regroup()

    def _settle(self, frame: int) -> None:
        """Fits Gaussians that have just been added."""
        self._framer.find_movers(frame)
        views = cycle(enumerate(zip(self.footage.cameras, self.footage.pictures(frame), strict=True)))
        for index, view in islice(views, SETTLING_STEPS):
            self.descent.step(
                self._framer.of_movers(Photograph(frame, index, *view)), SETTLING_PACE, move_handles=False
            )

    def _control_density(self, density: Density) -> None:
        self.cloud.control_density(density, self.settings.max_gaussians)
        self.rigging.refresh()

    def _fill_background(self, frame: int) -> None:
        cameras = [camera.within(seeds.SIDE) for camera in self.footage.cameras]
        background, movers = self.rigging.background(), self.rigging.movers(frame)
        covered = discovery.coverage(movers, cameras, margin=1)
        extra = seeds.missing_background(background, cameras, self.footage.shrunk(frame, cameras), covered)
        if (room := self.settings.max_gaussians - len(self.gaussians)) > 0:
            self.cloud.add_background(within_budget(extra, room))
            self.rigging.refresh()

    def _regroup(self) -> None:
        grouped = hierarchy.group(self.rigging.probes(), self.rigging.history, self.rigging.unused_handles())
        self._hierarchy = grouped.to(self.footage.device)

    def state_dict(self) -> dict[str, Any]:
        """What resuming needs beside the scene."""
        learnt = {"cloud": self.cloud.state_dict(), "rigging": self.rigging.state_dict()}
        plan = {"visit": self._visit, "keys": self.footage.keys, "effort": vars(self._schedule.effort)}
        return learnt | plan | self._turnover.state_dict() | self._framer.state_dict()

    def resume(self, scene: Scene, state: dict[str, Any]) -> None:
        if not (scene.skin and scene.is_of_same_views(self.scene)):
            raise InputError(
                f"{self.footage.source}: the checkpoint has other cameras, frames or harmonics. "
                "Resume with the run's own options."
            )
        self.cloud.resume(replace(scene.gaussians, parts=torch.zeros_like(scene.gaussians.parts)), state["cloud"])
        self.rigging.resume(state["rigging"])
        self.descent.exposures.resume(scene.corrections)
        self._hierarchy = scene.skin.hierarchy
        self.footage.select(state.get("keys"))  # runs of format 3 fitted every frame
        effort = Effort(**state["effort"]) if "effort" in state else FORMAT_3_EFFORT
        self._schedule = Schedule(len(self.footage.cameras), self.footage.frames, self._given_steps, effort)
        self.steps, self._visit = self._schedule.steps, state["visit"]
        self._turnover.resume(state)
        self._framer.resume(state)
        self._plates.forget()
        visit, self.rigging.followed = self._schedule.visits[self._visit], min(self._visit + 1, self.footage.frames)
        self.footage.restore_replay(min(max(self._visit, 1), self.footage.frames))
        if visit.phase is Phase.STREAM:
            for frame in range(0, visit.frame, REVIEW_EVERY)[-2:]:
                self._lookout.look(frame)
        if visit.phase in TRACKED:
            self.descent.free_handles(visit.frame)
