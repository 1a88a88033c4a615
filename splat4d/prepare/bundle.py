"""Bundle adjustment of a video: the poses, one focal length, and each corner's nearness, at a linear cost."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.linalg import solveh_banded

from splat4d.prepare import bundle_kernel
from splat4d.prepare.corners import LONGEST, Corners
from splat4d.scene.corrections import twist_matrices

FOCAL_PRIOR = 300.0
"""Holds the focal length near the usual one where the camera's motion says little about it."""
DAMPING = 1e-5
OUTLIER = 1.0
"""The mean square error, in variances, at which a corner's trust is halved."""


@dataclass
class Bundle:
    corners: Corners
    poses: Float[np.ndarray, "T 4 4"]
    """Camera from world."""
    lenses: Float[np.ndarray, "T 4"]
    """fx, fy, cx, cy."""
    points: Float[np.ndarray, "N 3"]
    usual: float
    """The usual nearness. At 0 every corner is at infinity, so the camera only turns."""
    used: Bool[np.ndarray, "N"]
    log_zoom: float = 0.0
    """Of the focal length, against the usual one."""

    @staticmethod
    def at_rest(corners: Corners, poses: np.ndarray, lenses: np.ndarray, usual: float) -> "Bundle":
        count = len(corners.firsts)
        return Bundle(
            corners, poses.copy(), lenses.copy(), np.tile([usual, 0.0, 0.0], (count, 1)), usual, np.ones(count, bool)
        )

    @staticmethod
    def of_arrays(corners: Corners, arrays: list[np.ndarray]) -> "Bundle":
        poses, lenses, points, used, (usual, log_zoom) = arrays
        return Bundle(corners, poses, lenses, points, float(usual), used, float(log_zoom))

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.poses, self.lenses, self.points, self.used, np.array([self.usual, self.log_zoom])]

    def copy(self) -> "Bundle":
        return replace(self, poses=self.poses.copy(), lenses=self.lenses.copy(), points=self.points.copy())

    def mirrored(self, stop: int) -> "Bundle":
        """Near for far, with the camera gone the other way. Under little parallax, that explains the pictures too."""
        twin, seen, shifts = self.copy(), self.fit_corners(0, stop), self.poses[:stop, :3, 3]
        middle = np.median(self.nearnesses[seen])
        twin.nearnesses[seen] = (2 * middle - self.nearnesses[seen]).clip(0)
        twin.poses[:stop] = _turned(
            np.pad(2 * middle * np.cross([0, 0, 1], shifts), ((0, 0), (0, 3))), self.poses[:stop]
        )
        twin.poses[:stop, :3, 3] = shifts * [-1, -1, 1]
        return twin

    def rescale(self, stop: int) -> None:
        """So that the corners have the usual nearness on average."""
        seen = self.fit_corners(0, stop)
        weights = self.points[seen, 1] / (1 + self.errors[seen]) ** 2
        factor = np.average(self.nearnesses[seen], weights=weights.clip(max=np.median(weights))) / self.usual + 1e-3
        self.nearnesses[seen] /= factor
        self.poses[:stop, :3, 3] *= factor

    @property
    def nearnesses(self) -> Float[np.ndarray, "N"]:
        return self.points[:, 0]

    @property
    def errors(self) -> Float[np.ndarray, "N"]:
        return self.points[:, 2]

    @property
    def moves(self) -> bool:
        return bool((self.poses != self.poses[0]).any())

    @property
    def measured(self) -> Bool[np.ndarray, "N"]:
        """The corners that stand still, and whose nearness is known to a twentieth of the usual one."""
        return self.used & (self.errors < OUTLIER) & (self.points[:, 1] * (self.usual / 20) ** 2 > 1)

    def cost(self, stop: int) -> float:
        chosen = self.fit_corners(0, stop)
        return float(self._sightings(chosen, stop) @ np.log1p(self.errors[chosen] / OUTLIER))

    def explained(self) -> float:
        """The share of the sightings."""
        chosen = self.fit_corners(0, len(self.poses))
        return float(np.average(self.errors[chosen] < OUTLIER, weights=self.corners.lengths[chosen]))

    def fit_corners(self, start: int, stop: int) -> Int[np.ndarray, "K"]:
        """Those seen in these frames, to the cameras up to `stop`. Returns the ones in use."""
        corners = self.corners
        chosen = np.arange(*np.searchsorted(corners.firsts, [start - LONGEST, stop - 1]))
        chosen = chosen[corners.firsts[chosen] + corners.lengths[chosen] > start]
        bundle_kernel.fit_corners(*self._problem(stop), chosen, self.usual, self.points)
        return chosen[self.used[chosen]]

    def adjust(self, start: int, stop: int, steps: int, focal: bool = False) -> None:
        """The cameras from `start` to `stop`, by Gauss-Newton with reweighting."""
        size = 6 * (stop - start)
        for _ in range(steps):
            chosen = self.fit_corners(start, stop)
            errors = self.errors[chosen]
            trust = 1 / (1 + errors / max(OUTLIER, np.median(errors) if len(errors) else 0)) ** 2
            band, border = np.zeros((size, min(size, 6 * LONGEST))), np.zeros((size + 1, 2))
            points = chosen, trust, self.nearnesses.copy(), self.usual
            bundle_kernel.reduced_system(*self._problem(stop), *points, start, band, border)
            band[:, 0] += DAMPING * band[:, 0] + 1
            per_zoom, twists = solveh_banded(band.T, border[:-1], lower=True).T
            if focal:
                curvature, pull = border[-1] - border[:-1, 0] @ np.stack([per_zoom, twists], 1)
                zoom = np.clip((pull - FOCAL_PRIOR * self.log_zoom) / (curvature + FOCAL_PRIOR), -0.1, 0.1)
                twists, self.log_zoom = twists - zoom * per_zoom, self.log_zoom + zoom
                self.lenses[:, :2] *= np.exp(zoom)
            self.poses[start:stop] = _turned(twists.reshape(-1, 6), self.poses[start:stop])

    def _problem(self, stop: int) -> tuple:
        return self.poses[:stop], self.lenses, (self.corners.firsts, self.corners.offsets, self.corners.pixels)

    def _sightings(self, chosen: Int[np.ndarray, "K"], stop: int) -> Int[np.ndarray, "K"]:
        return np.minimum(self.corners.lengths[chosen], stop - self.corners.firsts[chosen]) - 1


def _turned(twists: Float[np.ndarray, "T 6"], poses: Float[np.ndarray, "T 4 4"]) -> Float[np.ndarray, "T 4 4"]:
    return twist_matrices(torch.tensor(twists)).numpy() @ poses
