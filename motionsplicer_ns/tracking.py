"""Brings the handles to a frame: optical flow from render to photograph, in many cameras, and Gauss-Newton on it.

Flow reaches much further than the gradient of a picture, and as it starts from the render, it does not drift.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import roma
import torch
from jaxtyping import Float, Int
from torch import Tensor

from motionsplicer_ns.descent import Descent
from motionsplicer_ns.footage import RigFootage
from motionsplicer_ns.handles import SPACING
from motionsplicer_ns.plates import Plates
from motionsplicer_ns.probes import Probes
from motionsplicer_ns.rigging import Rigging
from motionsplicer_ns.sightings import Sightings, sight
from splat4d.kernels import compiled
from splat4d.render.conventions import ACCUMULATION, DEPTH
from splat4d.render.picture import draw_planes
from splat4d.scene.layer import Layer
from splat4d.scene.skin import Motion, Transforms, carry

FINE = 2
"""The last rounds. Those before them are rough."""
SIDE = 400
FROM_REST, BACKWARD = 6, 3
"""Rounds: where there is no velocity to start from, and for a newcomer's earlier frames."""
CAMERAS = 12
"""The most that one round looks through."""
MOMENTUM, SPIN_MOMENTUM = 0.9, 0.6
JOINT, STIFFNESS, DAMPING = 8.0, 2.0, 0.1
"""Weights, in probes seen by one camera: touching handles stay joined, keep their relative pose, and keep going."""
LOOSE = 0.02
"""The gap at which a joint has all but broken."""
MEMORY = 0.9
"""Of last frame's relative pose. The rest pulls back to that of the first frame."""


class Tracker:
    def __init__(self, footage: RigFootage, rigging: Rigging, plates: Plates, descent: Descent) -> None:
        self._footage, self._rigging, self._plates, self._descent = footage, rigging, plates, descent
        self._cameras = [camera.within(SIDE) for camera in footage.cameras]
        self._focal = float(torch.stack([camera.intrinsics[0, 0] for camera in self._cameras]).mean())

    def follow(self, frame: int, rounds: int) -> None:
        """Into a frame that has no pose yet."""
        rigging = self._rigging
        rigging.followed = frame + 1
        self._predict(frame, frame - 1, max(frame - 2, 0), slice(None))
        self._track(frame, frame - 1, FROM_REST if frame == 1 else rounds, rigging.probes(frame))

    def trace_back(self, frame: int, handles: Int[Tensor, "F"], from_rest: bool) -> None:
        """Of these handles alone, from the next frame."""
        self._predict(frame, frame + 1, frame + 2 - from_rest, handles)
        self._track(
            frame, frame + 1, FROM_REST if from_rest else BACKWARD, self._rigging.probes(frame).of(handles.cpu())
        )

    def refine(self, frame: int) -> None:
        self._track(frame, abs(frame - 1), 1, self._rigging.probes(frame))

    def _predict(self, frame: int, last: int, before: int, handles: Int[Tensor, "F"] | slice) -> None:
        """At constant velocity, a little damped."""
        rotations, shifts, keys = self._rigging.motion.rotations, self._rigging.motion.shifts, self._footage.keys
        # Keys spread out as things slow down, so a longer gap does not mean a longer way.
        onward = min((keys[frame] - keys[last]) / (keys[last] - keys[before] or 1), 1)
        shifts[frame, handles] = shifts[before, handles].lerp(shifts[last, handles], 1 + MOMENTUM * onward)
        turned = rotations[before, handles].lerp(rotations[last, handles], 1 + SPIN_MOMENTUM * onward)
        rotations[frame, handles] = roma.quat_normalize(turned)

    def _track(self, frame: int, neighbour: int, rounds: int, probes: Probes) -> None:
        rigging, count = self._rigging, len(self._cameras)
        if not len(probes.points):
            return
        exposures, order = (
            self._descent.exposures.mean_gains.cpu().numpy(),
            np.random.default_rng(frame).permutation(count),
        )
        self._footage.decode(frame, order[: rounds * CAMERAS])
        for number in range(rounds):
            motion, movers = rigging.motion, [Layer(rigging.movers(frame), 0)]
            now = motion.at(frame).cpu()
            points, jobs = probes.posed(now), []
            for turn in range(number * CAMERAS, number * CAMERAS + min(CAMERAS, count)):
                index, channel = order[turn % count], turn % 3  # a red ball may be as grey as the floor
                planes = draw_planes(movers, self._cameras[index])[[channel, DEPTH, ACCUMULATION]].cpu().numpy()
                plate, depth = self._plates.shrunk(index, self._cameras[index])
                photograph = self._footage.picture_at(frame, index, self._cameras[index], channel)
                photograph /= exposures[index, channel]
                jobs.append(
                    (
                        self._cameras[index].to("cpu"),
                        points,
                        planes,
                        plate[..., channel],
                        depth,
                        photograph,
                        number < rounds - FINE,
                    )
                )
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                found = [each for each in pool.map(lambda job: sight(*job), jobs) if each]
            if found:
                sightings = Sightings(*map(torch.cat, zip(*(vars(each).values() for each in found), strict=True)))
                twists = self._solve(probes, points, sightings, now, motion.at(neighbour).cpu(), motion.centres.cpu())
                _advance(motion, frame, twists.to(motion.shifts.device))

    def _solve(
        self,
        probes: Probes,
        points: Float[Tensor, "n 3"],
        sightings: Sightings,
        now: Transforms,
        last: Transforms,
        centres: Float[Tensor, "P 3"],
    ) -> Float[Tensor, "P 6"]:
        """For each handle, a rotation vector about its centre, and a shift."""
        active, places, contacts = probes.owners.unique(), carry(now, centres), probes.contacts
        rank = torch.zeros(len(now), dtype=torch.long).index_copy_(0, active, torch.arange(len(active)))
        owners = probes.owners[sightings.probes]
        arms = (points - places[probes.owners])[sightings.probes]

        # Each contact holds at its own point, and at both handles' centres.
        pairs, anchors = contacts.pairs.repeat(1, 3), torch.cat([contacts.points, *centres[contacts.pairs]])
        ends, were = carry(now[pairs], anchors), carry(last[pairs[0]] - last[pairs[1]], anchors)
        gaps = were[: len(contacts.counts)].norm(dim=1)
        hold = (contacts.counts / 10).clamp(max=1) / (1 + (gaps / LOOSE) ** 2) ** 2
        hold = torch.cat([JOINT * hold, STIFFNESS * hold, STIFFNESS * hold])
        wanted = self._focal * (MEMORY * were - (ends[0] - ends[1]))
        held = self._focal * _twist_jacobians(ends - places[pairs]) * torch.tensor([1, -1])[:, None, None, None]

        twists, count = torch.zeros(len(active), 6), len(active)
        damping = DAMPING * self._focal**2 * torch.tensor([SPACING**2] * 3 + [1] * 3).repeat(count)
        owners, pairs = rank[owners], rank[pairs]
        for outlier in 8.0, 2.0, 1.0:  # in pixels
            strain = wanted - (held * twists[pairs][:, :, None]).sum((0, 3))
            firm = held * (hold / (1 + strain.square().sum(1) / (2 * outlier) ** 2))[:, None, None]
            blocks, pull = torch.zeros(count * count, 6, 6), torch.zeros(count, 6)
            sums = blocks[:: count + 1], pull
            _add_sightings(
                *(t.numpy() for t in (owners, arms, sightings.slopes, sightings.flow, twists, *sums)), outlier
            )
            blocks.index_add_(0, (pairs[:, None] * count + pairs).flatten(), (firm[:, None].mT @ held).flatten(0, 2))
            pull.index_add_(0, pairs.flatten(), (firm * wanted[..., None]).sum(2).flatten(0, 1))
            system = blocks.view(count, count, 6, 6).transpose(1, 2).reshape(6 * count, -1) + damping.diag()
            twists = (
                torch.cholesky_solve(pull.view(-1, 1).double(), torch.linalg.cholesky(system.double()))
                .float()
                .view(count, 6)
            )
        return torch.zeros(len(now), 6).index_copy_(0, active, twists)


@compiled
def _add_sightings(
    owners: np.ndarray,
    arms: np.ndarray,
    slopes: np.ndarray,
    flow: np.ndarray,
    twists: np.ndarray,
    blocks: np.ndarray,
    pull: np.ndarray,
    outlier: float,
) -> None:
    """To each handle's normal equations, with less trust in those that the twists so far miss."""
    rows = np.empty((2, 6))
    for n, owner in enumerate(owners):
        x, y, z, missed = arms[n, 0], arms[n, 1], arms[n, 2], 0.0
        for axis in range(2):
            a, b, c, miss = slopes[n, axis, 0], slopes[n, axis, 1], slopes[n, axis, 2], flow[n, axis]
            for i, slope in enumerate((y * c - z * b, z * a - x * c, x * b - y * a, a, b, c)):
                rows[axis, i] = slope
                miss -= slope * twists[owner, i]
            missed += miss * miss
        trust = 1 / (1 + missed / outlier**2)
        for i in range(6):
            pull[owner, i] += trust * (rows[0, i] * flow[n, 0] + rows[1, i] * flow[n, 1])
            for j in range(6):
                blocks[owner, i, j] += trust * (rows[0, i] * rows[0, j] + rows[1, i] * rows[1, j])


def _twist_jacobians(arms: Float[Tensor, "*n 3"]) -> Float[Tensor, "*n 3 6"]:
    (x, y, z), zero = arms.unbind(-1), torch.zeros_like(arms[..., 0])
    rows = zero, z, -y, zero + 1, zero, zero, -z, zero, x, zero, zero + 1, zero, y, -x, zero, zero, zero, zero + 1
    return torch.stack(rows, -1).unflatten(-1, (3, 6))


def _advance(motion: Motion, frame: int, twists: Float[Tensor, "P 6"]) -> None:
    turned = roma.quat_product(roma.rotvec_to_unitquat(twists[:, :3]), motion.rotations[frame])
    motion.rotations[frame] = roma.quat_normalize(turned)
    motion.shifts[frame] += twists[:, 3:]
