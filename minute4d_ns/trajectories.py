"""Where a track runs straight, one Gaussian can follow it for many frames."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from minute4d_ns.tracking import Tracker
from splat4d.fit.footage import Footage

SPANS = 2, 4, 8, 16
"""Frames before and after, over which a trajectory is tried for straightness."""
STRAIGHT = 0.5
"""Pixels by which it may stray from a line."""
DOUBT = 0.25
"""How many pictures may contradict it, for each frame by which its span grows."""


@dataclass(frozen=True)
class Stretches:
    """Of trajectories, each the longest round one frame that is straight and that no picture contradicts."""

    velocities: Float[Tensor, "N 3"]
    spans: Int[Tensor, "N"]
    """0 where there is none."""


def straight_stretches(
    tracker: Tracker,
    footage: Footage,
    index: int,
    points: Float[Tensor, "N 3"],
    parts: Int[Tensor, "N"],
    colours: Float[Tensor, "N 3"],
) -> Stretches:
    camera = footage.cameras[index]
    velocities, spans = torch.zeros_like(points), torch.zeros(len(points), dtype=torch.long)
    tolerances = (STRAIGHT * camera.project(points)[1] / camera.intrinsics[0, 0]) ** 2
    live, heads, reached = torch.arange(len(points)), {-1: points, 1: points}, 0
    moments, squares, times, count = torch.zeros_like(points), torch.zeros(len(points)), 1e-9, 0
    for span in SPANS:
        doubts = torch.zeros(len(live))
        for side in -1, 1:
            start = min(max(index + side * reached, 0), len(footage) - 1)
            for other, head in tracker.follow(heads[side], parts[live], start, side * (span - reached)):
                heads[side] = head
                elapsed, moved = footage.frames[other] - footage.frames[index], head - points[live]
                moments, squares = moments + elapsed * moved, squares + moved.square().sum(1)
                times, count = times + elapsed**2, count + 1
                doubts += tracker.look(head, colours[live], other).contradicted
        kept = (squares - moments.square().sum(1) / times < count * tolerances[live]) & (
            doubts <= (span - reached) * DOUBT
        )
        live, moments, squares, reached = live[kept], moments[kept], squares[kept], span
        heads = {side: head[kept] for side, head in heads.items()}
        velocities[live], spans[live] = moments / times, span
        if not len(live):
            break
    return Stretches(velocities, spans)
