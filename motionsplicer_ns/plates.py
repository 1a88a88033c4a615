"""Pictures of the background alone. It changes slowly, so they are kept, and only the movers are drawn afresh."""

import cv2
import numpy as np
from jaxtyping import Float
from torch import Tensor

from motionsplicer_ns.rigging import Rigging
from splat4d.camera import Camera
from splat4d.render.picture import render

SIDE = 400
NOTHING = 1e3
"""The depth where there is no background."""
Plate = tuple[Float[np.ndarray, "H W 3"], Float[np.ndarray, "H W"]]
"""Colour and depth."""


class Plates:
    def __init__(self, rigging: Rigging, cameras: list[Camera], backdrop: Float[Tensor, "3"]) -> None:
        self.cameras = [camera.within(SIDE) for camera in cameras]
        self._rigging, self._backdrop = rigging, backdrop
        self._kept: dict[int, Plate] = {}

    def forget(self) -> None:
        self._kept.clear()

    def __getitem__(self, camera: int) -> Plate:
        if camera not in self._kept:
            drawn = render(self._rigging.background(), self.cameras[camera], 0)
            depth = drawn.depth.where(drawn.accumulation > 0.5, NOTHING)[..., 0]
            self._kept[camera] = drawn.over(self._backdrop).cpu().numpy(), depth.cpu().numpy()
        return self._kept[camera]

    def shrunk(self, camera: int, size: tuple[int, int]) -> Plate:
        colour, depth = self[camera]
        return (
            cv2.resize(colour, size, interpolation=cv2.INTER_AREA),
            cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT),
        )
