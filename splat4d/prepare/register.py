"""Gives the objects of a long recording their numbers, which hold from window to window."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, UInt8

from splat4d.prepare.instances import TWINS, palette
from splat4d.recording import View

NUMBERS = 256
"""A mask has a byte for each pixel. Past that, a new object gets the number that has been unused for longest."""
SHARED = 0.5
"""Two masks show one object if they have this share of the smaller in common."""
Palettes = Float[np.ndarray, "Q 512"]
"""For each object, and first for the background, how much of it has each colour."""


def palettes(views: Sequence[View]) -> Palettes:
    """Each from the view that shows most of it."""
    areas = np.stack([np.bincount(_labels(view).ravel(), minlength=NUMBERS) for view in views])
    found = np.zeros((np.flatnonzero(areas.any(0)).max() + 1, 512))
    for number in np.flatnonzero(areas[:, 1:].any(0)) + 1:
        view = views[int(areas[:, number].argmax())]
        found[number] = palette(view.image()[_labels(view) == number])
    return found


def _labels(view: View) -> UInt8[np.ndarray, "H W"]:
    labels = view.labels()
    assert labels is not None
    return labels


class Register:
    def __init__(self, reserved: int) -> None:
        """The numbers below `reserved` are those of the user's own masks."""
        self._palettes, self._last_seen, self._window = np.zeros((NUMBERS, 512)), np.zeros(NUMBERS), 0
        self._last_seen[: max(reserved, 1)] = np.inf

    def keep(self, found: Palettes) -> UInt8[np.ndarray, "Q"]:
        """For a window whose own numbers hold."""
        return self._noted(found, np.arange(len(found), dtype=np.uint8))

    def enter(self, found: Palettes, overlap: Sequence[tuple[View, View]]) -> UInt8[np.ndarray, "Q"]:
        """The number for each of a window's objects. `overlap` has frames as the last window and this one mask them."""
        common = np.zeros((NUMBERS, len(found)))
        for earlier, later in overlap:
            pairs = _labels(earlier) * np.int64(len(found)) + _labels(later)
            common += np.bincount(pairs.ravel(), minlength=common.size).reshape(common.shape)
        known_areas, areas = common.sum(1), common.sum(0)
        shares = (common / np.minimum.outer(known_areas, areas).clip(1))[1:]
        best = (common[1:] * (shares > SHARED)).argmax(0) + 1
        numbers = np.where((shares > SHARED).any(0) & found.any(1), best, 0).astype(np.uint8)
        for number in set(numbers.tolist()) - {0}:  # what was taken for one thing may have come apart
            numbers[(numbers == number) & (common[number] < common[number, numbers == number].max())] = 0
        self._window += 1
        for own in np.flatnonzero(found.any(1) & (numbers == 0)):
            # One that was hidden or away at the seam is known by its colours, unless both were seen there, apart.
            likeness = np.sqrt(self._palettes * found[own]).sum(1) * (known_areas * areas[own] == 0)
            likeness[numbers] = 0
            unused = self._last_seen.copy()
            unused[numbers] = np.inf
            numbers[own] = likeness.argmax() if likeness.max() > TWINS else unused.argmin()
        return self._noted(found, numbers)

    def _noted(self, found: Palettes, numbers: UInt8[np.ndarray, "Q"]) -> UInt8[np.ndarray, "Q"]:
        seen = numbers[found.any(1)]
        self._palettes[seen], self._last_seen[seen] = found[found.any(1)], self._last_seen[seen].clip(self._window)
        return numbers
