"""Who comes and goes: Gaussians are added where the scene lacks something, and movers that have left are retired."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from motionsplicer_ns import handles, hierarchy, hull, seeds
from motionsplicer_ns.descent import Descent
from motionsplicer_ns.rigging import Rigging
from motionsplicer_ns.survey import Comparison, Evidence, Survey, surface, unexplained_volumes
from motionsplicer_ns.tracking import Tracker
from splat4d.fit.surfels import within_budget
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.skin import Hierarchy

ON_BACKGROUND, ON_MOVER = 0.025, 0.04
"""A volume that lies mostly within these distances of known Gaussians is no thing of its own."""
SAME_VOLUME, SETTLED, PATIENCE = 0.4, 0.15, 5
"""How far one may move between looks; the change in size under which all of it has entered; and the most looks."""
OUT_OF_VIEW = 0.5
"""Cameras that a mover's average probe lies in front of."""
PLAIN_ERROR = 0.05


class Turnover:
    def __init__(self, rigging: Rigging, descent: Descent, tracker: Tracker, survey: Survey, budget: int) -> None:
        self._rigging, self._descent, self._tracker, self._survey = rigging, descent, tracker, survey
        self._budget = budget
        self._waiting = torch.zeros(0, 5)
        """For each unexplained volume of the last look: its centre, its cells, and the looks that it has lasted."""

    def look(self, frame: int, grouped: Hierarchy, final: bool, settle: Callable[[], None]) -> bool:
        """Whether anything came or went. `settle` fits new Gaussians to the frame."""
        if self._retire(frame, grouped, comparisons := self._compare(frame)):
            return True
        found = [self._seed(frame, comparisons, *each) for each in self._lasting(frame, comparisons, final)]
        if found:
            settle()
        for own in filter(len, found):
            self._trace_back(frame, own)
        return bool(found)

    def _compare(self, frame: int) -> list[Comparison]:
        return self._survey.compare(frame, self._descent.exposures.mean_gains)

    def _evidence(self, frame: int, own: Int[Tensor, "F"]) -> Evidence:
        return self._survey.evidence(frame, self._compare(frame)).of(own.cpu())

    def _retire(self, frame: int, grouped: Hierarchy, comparisons: list[Comparison]) -> bool:
        rigging, evidence = self._rigging, self._survey.evidence(frame, comparisons)

        def leavers(found: Hierarchy) -> list[Int[Tensor, "F"]]:
            objects = found.object_of_part[found.part_of_handle].cpu()
            each = ((objects == number).nonzero()[:, 0] for number in objects[objects > 0].unique())
            return [own for own in each if _has_left(evidence.of(own))]

        # Grouping is slow, so an older one gives the first sign. But handles have been cut and merged since.
        gone = leavers(grouped) and leavers(
            hierarchy.group(rigging.probes(), rigging.history, rigging.unused_handles())
        )
        for own in gone:
            last = frame - 1
            while last > 0 and _has_left(self._evidence(last, own)):
                last -= 1
            rigging.retire(own.to(rigging.stays.device), last)
        return bool(gone)

    def _lasting(self, frame: int, comparisons: list[Comparison], final: bool) -> list[tuple[Tensor, bool]]:
        """The unexplained volumes that are ready to be filled, and whether each is part of a known mover."""
        ready, waiting = [], [self._waiting[:0]]
        for volume in unexplained_volumes(comparisons):
            if _lies_on(volume, self._rigging.background(), ON_BACKGROUND):
                continue  # a shadow, or something that is starting to move
            centre, size, looks = volume.mean(0), len(volume), 0
            earlier = self._waiting[(self._waiting[:, :3] - centre).norm(dim=1) < SAME_VOLUME]
            if len(earlier):
                was, looks = earlier[(earlier[:, :3] - centre).norm(dim=1).argmin(), 3:].tolist()
                if final or looks >= PATIENCE or abs(size - was) < SETTLED * size:
                    movers = self._rigging.movers(frame)[self._rigging.present(frame).nonzero()[:, 0]]
                    ready.append((volume, _lies_on(volume, movers, ON_MOVER)))
                    continue
            waiting.append(torch.tensor([[*centre, size, looks + 1]]))
        self._waiting = torch.cat(waiting)
        return ready

    def _seed(
        self, frame: int, comparisons: list[Comparison], volume: Float[Tensor, "n 3"], is_known: bool
    ) -> Int[Tensor, "F"]:
        """Gives the new handles."""
        known, surfels = self._rigging.cloud.gaussians, surface(comparisons, volume)
        room, none = self._budget - len(known), known.parts[:0].long()
        if min(room, len(surfels)) < handles.MIN_MEMBERS:
            return none
        extra = within_budget(seeds.lasting_gaussians(surfels, known.harmonics), room).to(known.table.device)
        if is_known:
            handles.attach(self._rigging, extra, frame)
            return none
        return handles.admit(self._rigging, extra, frame)

    def _trace_back(self, frame: int, own: Int[Tensor, "F"]) -> None:
        """Follows a newcomer backwards, to where it came in. So it does not appear out of thin air."""
        rigging, first = self._rigging, frame
        while first > 0:
            rigging.stays[own, 0] = first - 1
            rigging.refresh()
            self._tracker.trace_back(first - 1, own, from_rest=first == frame)
            evidence = self._evidence(first - 1, own)
            if evidence.in_view == 0 or (evidence.seen > 0 and evidence.error > evidence.error_without):
                break
            first -= 1
        rigging.enter(own, first)

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def resume(self, state: dict[str, Any]) -> None:
        self._waiting = state.get("waiting", self._waiting).cpu()


def _has_left(evidence: Evidence) -> bool:
    """Out of every picture, or plainly not where it is drawn. To be hidden is not to have left."""
    belied = evidence.error > torch.maximum(2 * evidence.error_without, PLAIN_ERROR * evidence.seen)
    return bool(evidence.in_view < OUT_OF_VIEW * evidence.probes or belied)


def _lies_on(volume: Float[Tensor, "n 3"], gaussians: Gaussians4D, reach: float) -> bool:
    opaque = gaussians.means[gaussians.opacity_logits[:, 0] > -1].cpu()
    return bool((hull.distances(volume, opaque) < reach).float().mean() > 0.5)
