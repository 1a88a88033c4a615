"""What the objects' masks and tracks add to training."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from minute4d_ns import tapip3d
from minute4d_ns.backfill import backfilled
from minute4d_ns.hidden import hidden_surfaces
from minute4d_ns.settings import Minute4DSettings
from minute4d_ns.side_views import side_view
from minute4d_ns.tracking import SURFACE, Objects, Tracker, flow_matches
from splat4d.camera import Camera
from splat4d.fit.footage import Footage
from splat4d.priors.flow import Flows
from splat4d.progress import map_in_threads
from splat4d.recording import Recording
from splat4d.render.conventions import BLAME, WEIGHT
from splat4d.scene.gaussians import Gaussians4D, joined

PULL = 0.5
"""The share of the way to its track's velocity that a Gaussian is drawn, if they differ by well under a pixel."""
UNSEEN = 1e-3


class SegTrack:
    """It keeps the footage on the CPU, where tracking runs."""

    def __init__(
        self, recording: Recording, footage: Footage, flows: Flows, settings: Minute4DSettings, device: torch.device
    ) -> None:
        blank = np.zeros(footage.depths.shape[1:], np.uint8)
        labels = np.stack([blank if (own := view.labels()) is None else own for view in recording.views])
        result = settings.tapip3d_result
        matches = (
            tapip3d.read_result(result, footage, labels) if result else partial(flow_matches, footage, labels, flows)
        )
        self.footage, self.objects = footage, Objects(labels, Tracker(footage, matches))
        self.on_objects = torch.from_numpy(labels > 0).to(device)
        sides = map_in_threads(partial(side_view, footage, labels), range(len(footage)), "Making side views")
        self.side_views = [side and side.to(device) for side in sides]

    def hold_to_tracks(self, gaussians: Gaussians4D) -> None:
        """Corrects the objects' velocities. Where a track and the pictures disagree widely, the pictures win."""
        rows, footage = gaussians.parts.nonzero()[:, 0], self.footage
        movers = gaussians[rows].to("cpu")
        for index, own in self._by_frame(movers, len(footage) - 1):
            camera, points = footage.cameras[index], movers[own].at(footage.frames[index]).means
            moved = self.objects.tracker.step(points, movers.parts[own], index, index + 1)[0] - points
            gaps = (moved / (footage.frames[index + 1] - footage.frames[index]) - movers.velocities[own]).nan_to_num()
            in_pixels = gaps.norm(dim=1) * camera.intrinsics[0, 0] / camera.project(points)[1].clamp(min=camera.near)
            movers.velocities[own] += PULL * gaps / (1 + in_pixels[:, None] ** 2)
        gaussians.velocities[rows] = movers.velocities.to(rows.device)

    def backfilled(self, gaussians: Gaussians4D, cameras: list[Camera], budget: int) -> Gaussians4D:
        return backfilled(gaussians, self._seen_by(cameras), self.objects.labels, budget)

    def finished(
        self, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"], cameras: list[Camera], budget: int
    ) -> Gaussians4D:
        """With their final parts, and their hidden surfaces. The tally's blame is for lying on the masks."""
        labelled = self._relabelled(gaussians.to("cpu"), tally.cpu(), self._seen_by(cameras))
        hidden = hidden_surfaces(labelled, self.footage, self.objects.tracker)
        room = min(len(hidden), max(budget - len(gaussians), 0))
        return joined([labelled, hidden[torch.arange(room)]]).to(gaussians.table.device)

    def _seen_by(self, cameras: list[Camera]) -> Footage:
        return replace(self.footage, cameras=[camera.to("cpu") for camera in cameras])

    def _relabelled(self, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"], footage: Footage) -> Gaussians4D:
        """Training moves Gaussians from one job to another. Each belongs where most of it was drawn."""
        inside = tally[BLAME] > tally[WEIGHT] / 2
        parts, rows = gaussians.parts * (inside | (tally[WEIGHT] < UNSEEN)), inside.nonzero()[:, 0]
        for index, own in self._by_frame(gaussians[rows], len(footage)):
            pixels, in_view, depths = footage.cameras[index].pixel_indices(
                gaussians[rows[own]].at(footage.frames[index]).means
            )
            found = torch.from_numpy(self.objects.labels[index]).flatten()[pixels].int()
            on_it = (
                in_view & (found > 0) & ((footage.depths[index].flatten()[pixels] - depths).abs() < SURFACE * depths)
            )
            parts[rows[own[on_it]]] = found[on_it]
        return replace(gaussians, parts=parts)

    def _by_frame(self, gaussians: Gaussians4D, count: int) -> list[tuple[int, Int[Tensor, "M"]]]:
        """The rows of those whose time is nearest to each of the first frames."""
        frames = torch.tensor(self.footage.frames[:count]).float()
        nearest = torch.bucketize(gaussians.times[:, 0].contiguous(), (frames[1:] + frames[:-1]) / 2)
        groups = nearest.argsort(stable=True).split(nearest.bincount().tolist()) if count and len(nearest) else ()
        return [(index, rows) for index, rows in enumerate(groups) if len(rows)]
