"""Groups handles into parts, and parts into objects, by how they moved."""

import numpy as np
import roma
import torch
from jaxtyping import Bool, Float, Int
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from torch import Tensor

from motionsplicer_ns.keyframes import sampled
from motionsplicer_ns.probes import TOUCHING, Probes
from splat4d.scene.skin import Hierarchy, Motion, Transforms, transforms

SAMPLED_FRAMES = 24
LASTING = 0.9
"""The share of the frames in which a bond must hold."""
ATTACHED = 0.025
"""The widest gap between two handles of one part."""
PLAY = 0.16
"""A part may stray from rigid motion by this share of its own radius."""
SCRAP = 0.015
"""Less than this share of the probes is no part or object of its own, if it touches another."""
ADRIFT = 4
"""A scrap whose distance from its part changes by so many of that part's radii was tracked wrongly."""


def group(probes: Probes, motion: Motion, unused: Int[Tensor, "F"]) -> Hierarchy:
    """Objects are numbered from the largest, and each one's parts after their parents."""
    count, motion = len(motion.centres), sampled(motion, SAMPLED_FRAMES).to("cpu")
    history, contacts = transforms(motion.centres, motion.rotations, motion.shifts), probes.contacts
    ones = torch.cat([probes.points, torch.ones(len(probes.points), 1)], 1).double()
    moments = torch.zeros(count, 4, 4).double().index_add_(0, probes.owners, ones[:, :, None] * ones[:, None]).numpy()
    matrices = history[..., :12].unflatten(-1, (3, 4)).transpose(0, 1).double().numpy()
    bodies = _Bodies(moments, matrices @ moments[:, None])

    gaps = contacts.gaps(history).norm(dim=2).kthvalue(int(LASTING * SAMPLED_FRAMES), 0).values
    attached = np.zeros((count, count))
    attached[contacts.pairs[0], contacts.pairs[1]] = contacts.counts * (gaps < ATTACHED)
    attached += attached.T
    touching = np.stack([_touching(probes, moment) for moment in history])
    body_of_handle, adrift = bodies.merge(attached.copy(), touching.mean(0), SCRAP * len(probes.points))

    # Parts that touch nearly all the time are one object. Those that also keep their joint are parent and child.
    members = (body_of_handle == np.flatnonzero(bodies.sizes)[:, None]).astype(np.float32)
    firm = members * ~adrift  # or a fingertip that flew off with a ball would tie it to the hand
    lasting = np.quantile(firm @ touching @ firm.T, 1 - LASTING, 0, method="lower") * (1 - np.eye(len(members)))
    joints = lasting + 100 * (members @ attached @ members.T) * (lasting > 0)
    order, parents, objects = _trees(joints, members @ moments[:, 3, 3])
    part_of_handle = torch.from_numpy((1 + np.arange(len(order))) @ members[order]).long()
    _adopt_strays(part_of_handle, motion, unused.cpu())

    pivots, fits = [np.zeros(3)], [bodies.rigid_fit(body) for body in np.flatnonzero(bodies.sizes)[order]]
    points, part_of_probe = probes.points.numpy(), part_of_handle[probes.owners].numpy()
    for part, parent in enumerate(parents, 1):
        own = points[part_of_probe == part]
        if parent:
            distances = KDTree(points[part_of_probe == parent]).query(own)[0]
            contact = own[distances < distances.min() + TOUCHING / 2].mean(0)
        pivots.append(_pivot(fits[part - 1] - fits[parent - 1], contact) if parent else own.mean(0))
    return Hierarchy(
        part_of_handle,
        torch.tensor([0, *objects]),
        torch.tensor([0, *parents]),
        torch.from_numpy(np.stack(pivots)).float(),
    )


def _adopt_strays(part_of_handle: Int[Tensor, "P"], motion: Motion, unused: Int[Tensor, "F"]) -> None:
    """A handle with only a few faint Gaussians has no probes. It joins the one whose path is nearest to its own."""
    placed, strays = part_of_handle > 0, part_of_handle == 0
    strays[0], strays[unused] = False, False
    if placed.any():
        paths = (motion.centres + motion.shifts).transpose(0, 1).flatten(1)
        part_of_handle[strays] = part_of_handle[placed][torch.cdist(paths[strays], paths[placed]).argmin(1)]


def _touching(probes: Probes, moment: Transforms) -> Float[np.ndarray, "P P"]:
    """How many pairs of two handles' probes are close to each other."""
    pairs = probes.owners.numpy()[KDTree(probes.posed(moment).numpy()).query_pairs(TOUCHING, output_type="ndarray")]
    counts = np.bincount(pairs @ [len(moment), 1], minlength=len(moment) ** 2).reshape(len(moment), -1)
    return ((counts + counts.T) * (1 - np.eye(len(moment)))).astype(np.float32)


class _Bodies:
    """Sets of points, as sums: of [x 1]ᵀ [x 1] in the first frame, and of yᵀ [x 1] with y their place in each other."""

    def __init__(self, moments: Float[np.ndarray, "P 4 4"], products: Float[np.ndarray, "P T 3 4"]) -> None:
        self._moments, self._products = moments.copy(), products
        self._squares = np.zeros(len(moments))  # of y, as a mean over time
        for body in np.flatnonzero(self.sizes):
            centre, spread = products[body, :, :, 3], moments[body]
            self._squares[body] = (np.square(centre).sum(1).mean() - np.square(spread[:3, 3]).sum()) / spread[
                3, 3
            ] + np.trace(spread[:3, :3])

    @property
    def sizes(self) -> Float[np.ndarray, "P"]:
        return self._moments[:, 3, 3]

    def _centred(self, *bodies: int) -> tuple[float, float, Float[np.ndarray, "T 3 3"]]:
        """Of their union: the spread at first, the mean spread later, and the covariance between the two."""
        moments, products, squares = (
            sums[list(bodies)].sum(0) for sums in (self._moments, self._products, self._squares)
        )
        size, first, later = moments[3, 3], moments[:3, 3], products[:, :, 3]
        return (
            np.trace(moments[:3, :3]) - first @ first / size,
            squares - np.square(later).sum(1).mean() / size,
            products[:, :, :3] - later[:, :, None] * first / size,
        )

    def _misfit(self, *bodies: int) -> tuple[float, float]:
        """The squared distances from the best rigid motion, and from the centre."""
        first, later, covariances = self._centred(*bodies)
        return first + later - 2 * np.linalg.svd(covariances, compute_uv=False).sum(1).mean(), first

    def _drifts(self, body: int, host: int) -> bool:
        path, host_path = (self._products[each, :, :, 3] / self.sizes[each] for each in (body, host))
        drift = np.ptp(np.linalg.norm(path - host_path, axis=1))
        return (drift / ADRIFT) ** 2 > self._centred(host)[0] / self.sizes[host]

    def rigid_fit(self, body: int) -> Float[np.ndarray, "T 3 4"]:
        rotations = roma.special_procrustes(torch.from_numpy(self._centred(body)[2])).numpy()
        shifts = (self._products[body, :, :, 3] - rotations @ self._moments[body, :3, 3]) / self.sizes[body]
        return np.dstack([rotations, shifts])

    def merge(
        self, attached: Float[np.ndarray, "P P"], touching: Float[np.ndarray, "P P"], scrap: float
    ) -> tuple[Int[np.ndarray, "P"], Bool[np.ndarray, "P"]]:
        """The attached pair that adds least misfit goes first. Gives the body that each joined, and those adrift."""
        body_of, misfits, costs = np.arange(len(attached)), np.zeros(len(attached)), np.full(attached.shape, np.inf)

        def price(one: int) -> None:
            for other in np.flatnonzero(attached[one]).tolist():
                misfit, spread = self._misfit(one, other)
                added = misfit - misfits[one] - misfits[other]
                costs[one, other] = costs[other, one] = added if misfit < PLAY**2 * spread else np.inf

        def absorb(one: int, other: int) -> None:
            misfits[one], body_of[body_of == other] = self._misfit(one, other)[0], one
            for sums in self._moments, self._products, self._squares, attached, attached.T, touching, touching.T:
                sums[one] += sums[other]
                sums[other] = 0
            attached[one, one] = touching[one, one] = 0
            costs[other], costs[:, other] = np.inf, np.inf

        for body in np.flatnonzero(self.sizes).tolist():
            price(body)
        while costs.min() < np.inf:
            one, other = divmod(int(costs.argmin()), len(costs))
            absorb(one, other)
            price(one)
        adrift = np.zeros(len(attached), bool)
        for body in self.sizes.argsort():
            if 0 < self.sizes[body] < scrap and touching[body].any():
                host = touching[body].argmax()
                adrift[body_of == body] |= self._drifts(body, host)
                absorb(host, body)
        return body_of, adrift


def _trees(joints: Float[np.ndarray, "Q Q"], sizes: Float[np.ndarray, "Q"]) -> tuple[list[int], list[int], list[int]]:
    """The bodies in their order as parts; and each part's parent and object. An object's largest part is its root."""
    forest = csgraph.minimum_spanning_tree(-joints)
    component = csgraph.connected_components(forest, directed=False)[1]
    order: list[int] = []
    parents, objects = [], []
    for number, index in enumerate(np.argsort(-np.bincount(component, sizes)), 1):
        bodies, before = csgraph.breadth_first_order(forest, (sizes * (component == index)).argmax(), directed=False)
        order += bodies.tolist()
        parents += [0, *(order.index(before[body]) + 1 for body in bodies[1:])]
        objects += [number] * len(bodies)
    return order, parents, objects


def _pivot(difference: Float[np.ndarray, "T 3 4"], contact: Float[np.ndarray, "3"]) -> Float[np.ndarray, "3"]:
    """The point that two motions take to the same place. Along a hinge, the one nearest to their contact."""
    slopes, gaps = difference[..., :3].reshape(-1, 3), (difference @ [*contact, 1]).ravel()
    return contact - np.linalg.solve(slopes.T @ slopes + 0.005 * len(difference) * np.eye(3), slopes.T @ gaps)
