"""The moving objects of each keyframe. Known ones are carried on by flow and outlined again; motion that they leave
unexplained prompts new ones."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations, pairwise

import numpy as np
from jaxtyping import Float, UInt8

from splat4d.prepare.outlines import Mask, Outliner, closed, grown, opened, pieces
from splat4d.prepare.reel import Reel
from splat4d.priors.flow import sample
from splat4d.progress import shown
from splat4d.recording import DEPTH_EDGE

Labels = UInt8[np.ndarray, "H W"]
SMALLEST, LARGEST = 0.002, 0.6
"""An object's share of the picture when it is first seen."""
NEW_PER_KEYFRAME, MOST_OBJECTS = 4, 24
FAITH = 0.85
"""SAM2 has less, on average, in a patch of the background than in a thing."""
MOVING_SHARE = 0.25
"""Of a new object, at least this much must be seen to move."""
SAME_COLOURS, TWINS = 0.7, 0.85
"""The least likeness of colours, from 0 to 1, with which an object is carried on, and known again after a gap."""
ATTACHED = 0.8
"""Objects that touch in this share of the keyframes that show both are one."""


def palette(colours: UInt8[np.ndarray, "N 3"]) -> Float[np.ndarray, "512"]:
    counts = np.bincount((colours >> 5) @ np.array([64, 8, 1]), minlength=512)
    return counts / max(len(colours), 1)


class Instances:
    def __init__(self, reel: Reel, coarse: Mapping[int, Mask], outliner: Outliner) -> None:
        """`coarse` has the keyframes."""
        self._reel, self._coarse, self._outline = reel, coarse, outliner
        self._area, self._margin = reel.size[0] * reel.size[1], max(max(reel.size) // 160, 1)
        self._masks: dict[int, dict[int, Mask]] = {key: {} for key in coarse}
        self._colours: dict[int, Float[np.ndarray, "512"]] = {}
        self._faiths: dict[int, list[float]] = defaultdict(list)
        self._moving_shares: dict[int, dict[int, float]] = defaultdict(dict)

    def find(self) -> dict[int, Labels]:
        """Numbered from the largest. The way back reaches an object in the time before it started to move."""
        keys = list(self._coarse)
        visits = [(keys[0], keys[0]), *pairwise(keys), *pairwise(keys[::-1])]
        for before, key in shown(visits, "Finding the moving objects"):
            if before != key:
                self._carry(before, key)
            if before <= key:
                self._prompt_the_rest(key)
        names = [name for name in self._colours if self._is_real(name)]
        for a, b in combinations(names, 2):
            if self._are_one(a, b):
                for key in self._of(a):
                    self._keep(b, key, self._masks[key].pop(a))
        areas = {name: sum(mask.sum() for mask in self._of(name).values()) for name in names if self._of(name)}
        return {key: self._labels(key, sorted(areas, key=areas.__getitem__)[::-1][:MOST_OBJECTS]) for key in keys}

    def _of(self, name: int) -> dict[int, Mask]:
        return {key: masks[name] for key, masks in self._masks.items() if name in masks}

    def _labels(self, key: int, names: list[int]) -> Labels:
        labels, masks = np.zeros(self._reel.size[::-1], np.uint8), self._masks[key]
        for name in sorted(masks.keys() & names, key=lambda name: -masks[name].sum()):
            labels[masks[name]] = names.index(name) + 1
        return labels

    def _likeness(self, name: int, key: int, mask: Mask) -> float:
        return float(np.sqrt(self._colours[name] * palette(self._reel.images[key][mask])).sum())

    def _keep(self, name: int, key: int, mask: Mask) -> None:
        self._masks[key][name] = mask | self._masks[key].get(name, False)
        self._moving_shares[name][key] = self._coarse[key][self._masks[key][name]].mean()
        seen = palette(self._reel.images[key][self._masks[key][name]])
        self._colours[name] = 0.7 * self._colours.get(name, seen) + 0.3 * seen

    def _carry(self, before: int, key: int) -> None:
        *_, (_, origins, traced) = self._reel.origins(before, key)
        for name, earlier in self._masks[before].items():
            # Most prompts are strays on the background, and would cost SAM2 more than the real objects do.
            is_stray = self._moving_shares[name][before] < MOVING_SHARE / 2 and not self._is_real(name)
            if is_stray or np.mean(self._faiths[name]) < FAITH - 0.1:
                continue
            carried = (sample(earlier.view(np.uint8), origins, nearest=True) > 0).numpy()
            rough, known = opened(carried & traced.numpy(), 1), self._masks[key].get(name)
            if rough.sum() < SMALLEST / 4 * self._area or (known is not None and known[rough].mean() > 0.8):
                continue
            masks, faiths = self._outline(key, rough)
            # Where flow lost the thread, only motion speaks for a pixel.
            against = ~carried & (traced.numpy() | ~self._coarse[key])
            scores = [
                faith * mask[rough].mean() * (1 - 0.7 * against[mask].mean()) * self._likeness(name, key, mask) ** 2
                if 0 < mask.mean() < LARGEST
                else 0
                for mask, faith in zip(masks, faiths, strict=True)
            ]
            mask = masks[np.argmax(scores)]
            if max(scores) > 0.25 and self._likeness(name, key, mask) > SAME_COLOURS:
                self._keep(name, key, mask)
                self._faiths[name].append(faiths[np.argmax(scores)])

    def _prompt_the_rest(self, key: int) -> None:
        coarse, masks, least = self._coarse[key], self._masks[key], SMALLEST * self._area

        def claimed() -> Mask:
            return grown(np.any([np.zeros_like(coarse), *masks.values()], 0), self._margin)

        for piece in pieces(opened(closed(coarse, self._margin) & ~claimed(), self._margin), least)[:NEW_PER_KEYFRAME]:
            if (rough := piece & ~claimed()).sum() < least:
                continue
            candidates = [
                (mask.sum() * coarse[mask].mean() ** 0.7, faith, mask)
                for mask, faith in zip(*self._outline(key, rough), strict=True)
                if faith > FAITH - 0.2 and mask[rough].mean() > 0.5 and mask.mean() < LARGEST
                if coarse[mask].mean() > MOVING_SHARE
            ]
            if candidates:
                _, faith, mask = max(candidates, key=lambda candidate: candidate[0])
                taken_in = (
                    name for name, known in masks.items() if mask[known].mean() > 0.6 and known[mask].mean() > 0.1
                )
                self._keep(name := next(taken_in, len(self._colours)), key, mask)
                self._faiths[name].append(faith)

    def _is_real(self, name: int) -> bool:
        """A stray prompt is seen to move once, and a real object again and again."""
        shares = sorted(self._moving_shares[name].values())
        moves = sum(share > MOVING_SHARE / 2 for share in shares) >= min(2, len(self._coarse) / 4)
        return bool(
            moves and sum(shares[-3:]) > 0.3 * min(3, len(self._coarse)) and np.mean(self._faiths[name]) > FAITH
        )

    def _touch(self, key: int, one: Mask, other: Mask) -> bool:
        """In the picture, and in depth too where that is known."""
        borders = [a & grown(b, self._margin) for a, b in ((one, other), (other, one))]
        if not (borders[0].any() and self._reel.recording.has_depth):
            return bool(borders[0].any())
        depth = self._reel.recording.views[key].depth()
        near, far = sorted(np.median(depth[border]) for border in borders)
        return bool(near == 0 or far - near < DEPTH_EDGE * near)

    def _are_one(self, a: int, b: int) -> bool:
        """They are attached; or they look alike, and one is gone while the other is there."""
        first, second = self._of(a), self._of(b)
        if both := first.keys() & second.keys():
            touching = sum(self._touch(key, first[key], second[key]) for key in both)
            same = all(first[key][second[key]].mean() > 0.5 for key in both)
            return same or (len(both) > 2 and touching >= ATTACHED * len(both))
        return bool(first and second) and np.sqrt(self._colours[a] * self._colours[b]).sum() > TWINS
