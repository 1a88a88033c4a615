"""Completes the objects: what was seen of one at another time is carried along its tracks to where it is hidden."""

import math
from collections.abc import Iterator
from itertools import pairwise

import roma
import torch
from jaxtyping import Bool
from scipy.spatial import KDTree
from torch import Tensor

from minute4d_ns.tracking import Tracker
from splat4d.fit.footage import Footage
from splat4d.scene.gaussians import Gaussians4D, joined

EVERY, LONGEST = 3, 30
"""Frames between copies, and the most for which a surface is carried unseen."""
FAINT = 0.1
COVERED = 2.5
"""Pixels within which a Gaussian of that time already stands for the surface."""
AGREEMENT = 0.85
"""Of what is carried into sight, this share must meet a surface of its own colour, or the tracks are not trusted."""


def hidden_surfaces(gaussians: Gaussians4D, footage: Footage, tracker: Tracker) -> Gaussians4D:
    """More Gaussians, which no frame sees."""
    movers, stops = gaussians[gaussians.parts.nonzero()[:, 0]], range(0, len(footage), EVERY)
    seen = {index: _snapshot(movers, footage, tracker, index) for index in stops}
    copies = [copy for order in (stops, stops[::-1]) for copy in _carried(seen, order, footage, tracker)]
    return joined([movers[torch.arange(0)], *copies])


def _snapshot(movers: Gaussians4D, footage: Footage, tracker: Tracker, index: int) -> Gaussians4D:
    """As they are at this frame. Their time stays that of the frame, so it tells their age."""
    alive = movers[movers.alive(footage.frames[index]).nonzero()[:, 0]]
    moment = alive.at(footage.frames[index])
    alive.means[:], alive.opacity_logits[:, 0], alive.times[:] = (
        moment.means,
        moment.opacities.logit(1e-3),
        footage.frames[index],
    )
    return alive[
        ((moment.opacities > FAINT) & tracker.look(alive.means, alive.mean_colours, index).visible).nonzero()[:, 0]
    ]


def _carried(seen: dict[int, Gaussians4D], stops: range, footage: Footage, tracker: Tracker) -> Iterator[Gaussians4D]:
    pool = seen[stops[0]][torch.arange(0)]
    for before, index in pairwise(stops):
        pool, frame, step = joined([pool, seen[before]]), footage.frames[index], 1 if index > before else -1
        for here in range(before, index, step):
            moved, turns = tracker.step(pool.means, pool.parts, here, here + step)
            pool.velocities[:] = (moved - pool.means) / (footage.frames[here + step] - footage.frames[here])
            turned = roma.quat_product(roma.rotmat_to_unitquat(turns), roma.quat_wxyz_to_xyzw(pool.quaternions))
            pool.means[:], pool.quaternions[:] = moved, roma.quat_xyzw_to_wxyz(turned)
        sighting, size = (
            tracker.look(pool.means, pool.mean_colours, index),
            int(pool.parts.max()) + 1 if len(pool) else 0,
        )
        met, shown = (
            pool.parts[chosen].bincount(minlength=size)
            for chosen in (sighting.visible & ~sighting.contradicted, ~sighting.hidden)
        )
        trusted = (met + 10 >= AGREEMENT * shown)[pool.parts] & ((pool.times[:, 0] - frame).abs() <= LONGEST)
        pool = pool[(trusted & (sighting.hidden | sighting.visible & ~sighting.contradicted)).nonzero()[:, 0]]
        if len(pool) and len(seen[index]):
            camera = footage.cameras[index]
            gaps = torch.from_numpy(KDTree(seen[index].means.numpy()).query(pool.means.numpy())[0])
            pool = pool[
                (gaps > COVERED * camera.project(pool.means)[1].abs() / camera.intrinsics[0, 0]).nonzero()[:, 0]
            ]
        copy = pool[_stays_hidden(pool, footage, tracker, index).nonzero()[:, 0]]
        copy.times[:], copy.log_durations[:] = frame, math.log(0.5 * abs(frame - footage.frames[before]))
        yield copy


def _stays_hidden(pool: Gaussians4D, footage: Footage, tracker: Tracker, index: int) -> Bool[Tensor, "N"]:
    hidden = torch.ones(len(pool), dtype=torch.bool)
    for other in {max(index - EVERY + 1, 0), index, min(index + EVERY - 1, len(footage) - 1)}:
        points = pool.means + pool.velocities * (footage.frames[other] - footage.frames[index])
        axes, reach = footage.cameras[other].camera_from_world[:2, :3], pool.log_scales.amax(1, True).exp()
        for direction in *axes, *-axes:
            hidden &= tracker.look(points + reach * direction, pool.mean_colours, other).hidden
    return hidden
