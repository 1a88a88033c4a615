"""Unify and split: how handles are made, cut in two, merged and given up as the recording shows how things move."""

import roma
import torch
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from motionsplicer_ns.cloud import SLOTS, solid
from motionsplicer_ns.keyframes import sampled
from motionsplicer_ns.rigging import MAX_HANDLES, Rigging
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.skin import carry, transforms

SPACING = 0.045
"""Between new handles, in the cameras' distance from the subject."""
SOFTNESS = 0.4 * SPACING
BACKGROUND_LOGIT, SHUT = -4.0, -10.0
MIN_MEMBERS = 12
TEAR = 0.04
STILL, RIGID = 0.008, 0.001
SPLIT_SHARE, SPLIT_STRAIN = 0.05, 2.0
FEWEST_FREE = 24
"""Handles for a newcomer. If there are fewer, the stiffest pairs are merged."""
SAMPLED_FRAMES = 32


def bind(rigging: Rigging, labels: Int[Tensor, "N"], frame: int, patches: bool) -> bool:
    """Makes movers of the background Gaussians that have a label. Each label is cut into patches, or is one handle.

    Gives whether there were any.
    """
    cloud, motion = rigging.cloud, rigging.motion
    chosen = (labels[: cloud.movers.start] > 0).nonzero()[:, 0]
    points, labels, sound = (
        cloud.gaussians.means[chosen],
        labels[chosen],
        solid(cloud.gaussians.opacity_logits[chosen, 0]),
    )
    # A handle that has barely left may be the rest of the same thing.
    active = rigging.owners.unique()
    active = active[(active > 0) & ~rigging.transient[active] & (motion.shifts[frame, active].norm(dim=1) < SPACING)]
    known, free = motion.centres[active], rigging.unused_handles()
    groups = [points[sound & (labels == label)] for label in labels.unique()]
    room = len(free) * 2 // 3 // max(len(groups), 1) + 1
    found = [
        _patches(group, known, room) if patches else group.mean(0, keepdim=True)
        for group in groups
        if len(group) >= MIN_MEMBERS
    ]
    centres = torch.cat([known[:0], *found])[: len(free)]
    rigging.place(free[: len(centres)], centres, torch.zeros_like(free[: len(centres)]))
    candidates = torch.cat([active, free[: len(centres)]])
    if not len(candidates) or not len(chosen):
        return False

    if patches:
        logits = _closeness(points, motion.centres[candidates])
    else:
        kept = labels.unique()[torch.tensor([len(group) >= MIN_MEMBERS for group in groups])][: len(centres)]
        logits = (labels[:, None] != kept) * BACKGROUND_LOGIT
    best, nearest = logits.topk(min(SLOTS - 1, len(candidates)), dim=1)
    close = best[:, 0] > -0.5 * (1.5 * SPACING / SOFTNESS) ** 2
    chosen, best, slots = chosen[close], best[close], slice(best.shape[1])
    cloud.handles[:, chosen], cloud.logits[:, chosen] = 0, SHUT
    cloud.handles[slots, chosen], cloud.logits[slots, chosen] = (
        candidates[nearest[close]].T.int(),
        (best - best[:, :1]).T.clamp(min=SHUT),
    )
    cloud.logits[-1, chosen] = BACKGROUND_LOGIT
    cloud.rebind()
    rigging.refresh()
    return len(chosen) > 0


def admit(rigging: Rigging, extra: Gaussians4D, frame: int) -> Int[Tensor, "F"]:
    """Adds a newcomer, as it stands in this frame, and gives its handles. None of it can stay with the background."""
    if (lacking := FEWEST_FREE - len(rigging.unused_handles())) > 0:
        unify(rigging, at_least=lacking)
    free = rigging.unused_handles()
    centres = _patches(extra.means, extra.means[:0], len(free) * 2 // 3)
    own = free[: len(centres)]
    if len(own):
        rigging.place(own, centres, torch.zeros_like(own))
        best, nearest = _closeness(extra.means, centres).topk(min(SLOTS, len(own)), dim=1)
        logits, handles = best.new_full((SLOTS, len(extra)), SHUT), own[nearest[:, 0]].repeat(SLOTS, 1)
        logits[: len(own)], handles[: len(own)] = (best - best[:, :1]).T.clamp(min=SHUT), own[nearest].T
        rigging.cloud.add_movers(extra, handles, logits)
        rigging.enter(own, frame)
    return own


def attach(rigging: Rigging, extra: Gaussians4D, frame: int) -> None:
    """Adds surface that a known mover first shows in this frame. Each Gaussian is bound as the nearest one is."""
    there = rigging.present(frame)
    tree = KDTree(rigging.movers(frame).means[there].cpu().numpy())
    nearest = there.nonzero()[torch.from_numpy(tree.query(extra.means.cpu().numpy())[1]), 0]
    motion, owners = rigging.motion, rigging.owners[nearest]
    back = roma.quat_conjugation(roma.quat_normalize(motion.rotations[frame, owners]))
    centres = motion.centres[owners]
    extra.means[:] = roma.quat_action(back, extra.means - centres - motion.shifts[frame, owners]) + centres
    extra.quaternions[:] = roma.quat_product(back, extra.quaternions.roll(-1, 1)).roll(1, 1)
    rigging.cloud.add_movers(extra, rigging.handles[:, nearest], rigging.weights[:, nearest].log().clamp(min=SHUT))
    rigging.refresh()


def _closeness(points: Float[Tensor, "n 3"], centres: Float[Tensor, "P 3"]) -> Float[Tensor, "n P"]:
    return -0.5 * (torch.cdist(points, centres) / SOFTNESS) ** 2


def _patches(points: Float[Tensor, "n 3"], known: Float[Tensor, "P 3"], most: int) -> Float[Tensor, "F 3"]:
    """Centres for what the known ones leave uncovered: furthest points first, then a few rounds of k-means."""
    centres, distances = known, torch.cdist(points, torch.cat([known, points[:1] + 1e3])).amin(1)
    while distances.max() > SPACING and len(centres) < len(known) + most:
        centres = torch.cat([centres, points[distances.argmax(), None]])
        distances = distances.minimum((points - centres[-1]).norm(dim=1))
    for _ in range(5):
        if len(centres) == len(known):
            break
        nearest = torch.cdist(points, centres).argmin(1)
        counts = nearest.bincount(minlength=len(centres))
        means = torch.zeros_like(centres).index_add_(0, nearest, points) / counts[:, None]
        enough = counts[len(known) :] >= counts[counts > 0].median().clamp(
            1, MIN_MEMBERS
        )  # small pictures give few Gaussians
        centres = torch.cat([known, means[len(known) :][enough]])
    return centres[len(known) :]


def tear(rigging: Rigging, frame: int) -> None:
    """A Gaussian between handles that have parted would hang in the air, so it lets go of the weaker."""
    excess = (rigging.weights / rigging.weights.amax(0)).clamp(min=1e-20).log() - SHUT
    rigging.cloud.logits[:, rigging.cloud.movers] -= excess.clamp(min=0) * _parted(rigging, frame)


def release(rigging: Rigging, frame: int) -> None:
    """Gaussians that stayed with the background while their handles went away become part of it."""
    stayed = (rigging.owners == 0) & (_parted(rigging, frame) | (rigging.handles == 0)).all(0)
    rigging.cloud.handles[:, rigging.cloud.movers] *= ~stayed


def _parted(rigging: Rigging, frame: int) -> Bool[Tensor, "K M"]:
    """Which of a Gaussian's handles take it far from where its strongest does."""
    cloud, strongest = rigging.cloud, rigging.weights.max(0, keepdim=True).indices
    places = carry(rigging.motion.at(frame)[rigging.handles], cloud.gaussians.means[cloud.movers])
    return (places - places.gather(0, strongest[..., None].expand(-1, -1, 3))).norm(dim=2) > TEAR


def split(rigging: Rigging) -> None:
    """Cuts the handles with most strain across their principal axes."""
    cloud, owners, free = rigging.cloud, rigging.owners, rigging.unused_handles()
    points, members = cloud.gaussians.means[cloud.movers], owners.bincount(minlength=MAX_HANDLES)
    active = (members[1:] >= MIN_MEMBERS).nonzero()[:, 0] + 1
    if not len(active):
        return
    strain = rigging.strain[active]
    worst = strain.argsort(descending=True)[: int(SPLIT_SHARE * len(active)) + 1]
    worst = active[worst[strain[worst] > SPLIT_STRAIN * strain.median()]]
    handles, logits = cloud.handles[:, cloud.movers], cloud.logits[:, cloud.movers]
    for parent, child in zip(worst, free[: max(len(free) - MAX_HANDLES // 8, 0)], strict=False):
        own = points[owners == parent]
        variances, axes = torch.linalg.eigh(own.T.cov())
        if len(own) < 4 * MIN_MEMBERS or variances[-1].sqrt() < SPACING / 4:
            continue
        offset, pair = axes[:, -1] * variances[-1].sqrt(), torch.stack([parent, child])
        rigging.place(pair, own.mean(0) + torch.stack([-offset, offset]), parent.repeat(2))
        side = 3 * (points - own.mean(0)) @ offset / variances[-1]
        slot, column = (handles == parent).nonzero().T
        handles[slot, column] = pair[(side[column] > 0).long()].int()
        # The nearer half takes the parent's place, and the other that of the weakest handle, if it is stronger.
        lowest, weakest = logits[:-1, column].min(0)
        other = logits[slot, column] - side[column].abs()
        slot, column, other = (values[(other > lowest) & (weakest != slot)] for values in (weakest, column, other))
        handles[slot, column], logits[slot, column] = pair[(side[column] <= 0).long()].int(), other
    rigging.strain.zero_()
    rigging.refresh()


def unify(rigging: Rigging, final: bool = False, at_least: int = 0) -> None:
    """Merges touching handles that have gone far as one. At the end, those that never moved join the background."""
    cloud, probes, stays = rigging.cloud, rigging.probes(), rigging.stays.cpu()
    motion = (rigging.history if final else sampled(rigging.history, SAMPLED_FRAMES)).to("cpu")
    (one, other), sizes = probes.contacts.pairs, probes.owners.bincount(minlength=MAX_HANDLES)
    travel, apart = torch.zeros(MAX_HANDLES), torch.zeros(len(one))
    for row in range(len(motion.shifts)):
        past = transforms(motion.centres, motion.rotations[row], motion.shifts[row])
        moved = (carry(past[probes.owners], probes.points) - probes.points).norm(dim=1)
        travel = travel.maximum(probes.owners.bincount(moved, MAX_HANDLES) / sizes.clamp(min=1))
        apart += carry(past[one] - past[other], motion.centres[probes.contacts.pairs]).norm(dim=2).mean(0)
    rigid = ((apart < RIGID * len(motion.shifts)) & (travel[one] > 2 * SPACING)).tolist()
    merged, taken, alike = torch.arange(MAX_HANDLES), set[int](), (stays[one] == stays[other]).all(1).tolist()
    for link in apart.argsort().tolist():
        if alike[link] and (rigid[link] or len(taken) < 2 * at_least):
            small, large = sorted((int(one[link]), int(other[link])), key=lambda handle: int(sizes[handle]))
            if taken.isdisjoint((small, large)):
                merged[small] = large
                taken |= {small, large}
    if final:
        merged[(travel < STILL) & ~rigging.transient.cpu()] = 0
    cloud.handles[:] = merged.to(cloud.handles)[cloud.handles]
    cloud.rebind()
    rigging.refresh()
