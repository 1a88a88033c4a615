"""The demo scene: a room with five things that move. Lengths are metres, +z is up, and time runs from 0 to 1."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

Triple = tuple[float, float, float]


class Part(IntEnum):
    BACKGROUND = 0
    CART = 1
    """Rigid: it drives and turns."""
    LID = 2
    """Hinged on the cart."""
    STALK = 3
    """Bends."""
    BALL = 4
    """Hidden for a while, behind the screen."""
    CRATE = 5
    """Stands still until `LATE`."""


LATE = 0.55
VISITOR = len(Part)
"""The number of a sixth mover, which only some shoots have."""


@dataclass(frozen=True)
class Solid:
    """A box or an ellipsoid, with its own axes."""

    part: int
    is_round: bool
    half_size: Triple
    world_from_solid: Float[np.ndarray, "4 4"]
    colours: tuple[Triple, Triple]
    grain: float
    """Cycles of its pattern in a metre."""


def _pose(x: float = 0, y: float = 0, z: float = 0, turn: Triple = (0, 0, 0)) -> Float[np.ndarray, "4 4"]:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), (x, y, z)
    return pose


@lru_cache(maxsize=64)
def solids_at(time: float) -> list[Solid]:
    """The same solids in the same order at any time."""
    cart = _pose(-0.75 + 0.9 * time, -0.75 + 0.1 * np.sin(3 * time), 0.17, (0, 0, -0.3 + 0.7 * time))
    lid = cart @ _pose(0, 0.2, 0.19, (-1.1 * np.sin(np.pi * time) ** 2, 0, 0)) @ _pose(0, -0.2)
    ball = _pose(-1.2 + 2.1 * time, 0.85, 0.22, (0, 2.1 * time / 0.22 / 4, 0))
    progress = max(time - LATE, 0) / (1 - LATE)
    eased = progress**2 * (3 - 2 * progress)
    crate = _pose(0.85, -0.45, 0.18 + 0.5 * eased, (0, 0, 0.4 + 0.7 * eased))
    solids = [
        Solid(Part.BACKGROUND, False, (4, 4, 1.7), _pose(z=1.6), ((1.0, 0.98, 0.92), (0.62, 0.76, 0.88)), 1.0),
        Solid(Part.BACKGROUND, False, (4.1, 4.1, 0.05), _pose(z=-0.05), ((0.8, 0.68, 0.52), (0.52, 0.42, 0.34)), 2.0),
        Solid(
            Part.BACKGROUND, False, (0.42, 0.04, 0.45), _pose(-0.1, 0.45, 0.45), ((0.9, 0.85, 0.6), (0.2, 0.45, 0.4)), 4
        ),
        Solid(
            Part.BACKGROUND,
            False,
            (0.3, 0.3, 0.6),
            _pose(1.7, 1.7, 0.6, (0, 0, 0.5)),
            ((0.6, 0.4, 0.25), (0.3, 0.2, 0.15)),
            3,
        ),
        Solid(
            Part.BACKGROUND, True, (0.45, 0.45, 0.35), _pose(-1.9, 1.9, 0.3), ((0.55, 0.45, 0.75), (0.9, 0.8, 0.9)), 3
        ),
        Solid(Part.CART, False, (0.32, 0.2, 0.17), cart, ((0.85, 0.2, 0.15), (1.0, 0.75, 0.5)), 5),
        Solid(Part.LID, False, (0.32, 0.2, 0.02), lid, ((0.95, 0.8, 0.2), (0.5, 0.25, 0.1)), 5),
        Solid(Part.BALL, True, (0.22, 0.22, 0.22), ball, ((0.1, 0.35, 0.9), (0.85, 0.95, 1.0)), 5),
        Solid(Part.CRATE, False, (0.18, 0.18, 0.18), crate, ((0.95, 0.5, 0.1), (0.35, 0.15, 0.4)), 6),
    ]
    joint = _pose(-1.15, 0.05, 0.05)
    for link in range(12):
        radius = 0.14 - 0.005 * link
        solids.append(Solid(Part.STALK, True, (radius, radius, 0.15), joint, ((0.15, 0.6, 0.2), (0.8, 0.95, 0.4)), 6))
        joint = joint @ _pose(z=0.09, turn=(0, 0.09 * np.sin(2 * np.pi * time + 0.15 * link), 0))
    return solids


def visitor_at(time: float) -> Solid:
    """A parcel that waits above every camera's view, comes into it at about half time, and turns as it sinks."""
    progress = min(max(time - 0.35, 0) / 0.55, 1)
    pose = _pose(0.3 - 0.4 * progress, -0.05, 2.1 - 1.6 * np.sin(np.pi / 2 * progress) ** 1.5, (0, 0, 1.5 * time))
    return Solid(VISITOR, False, (0.2, 0.16, 0.18), pose, ((0.8, 0.1, 0.6), (0.3, 0.9, 0.85)), 5)
