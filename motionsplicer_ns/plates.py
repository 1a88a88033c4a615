"""Pictures of the background alone. It changes slowly, so they are kept, and only the movers are drawn afresh."""

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from motionsplicer_ns.rigging import Rigging
from splat4d.camera import Camera
from splat4d.render.conventions import ACCUMULATION, DEPTH
from splat4d.render.picture import draw_planes
from splat4d.scene.layer import Layer

NOTHING = 1e3
"""The depth where there is no background."""
DEPTH_TOLERANCE = 0.025
"""So far behind a surface, a mover still counts as in front of it."""
SmallPlate = tuple[Float[np.ndarray, "h w 3"], Float[np.ndarray, "h w"]]


class Plates:
    def __init__(self, rigging: Rigging, cameras: list[Camera], backdrop: Float[Tensor, "3"]) -> None:
        self._rigging, self._cameras, self._backdrop = rigging, cameras, backdrop[:, None, None]
        self.forget()

    def forget(self) -> None:
        self._kept: dict[int, Tensor] = {}
        self._shrunk: dict[tuple[int, int], SmallPlate] = {}

    def __getitem__(self, index: int) -> Float[Tensor, "4 H W"]:
        """One camera's colour and depth, in float16."""
        if index not in self._kept:
            planes = draw_planes([Layer(self._rigging.background(), 0)], self._cameras[index])
            planes[:3].addcmul_(1 - planes[ACCUMULATION], self._backdrop)
            planes[DEPTH] = torch.where(planes[ACCUMULATION] > 0.5, planes[DEPTH] / planes[ACCUMULATION], NOTHING)
            self._kept[index] = planes[:4].half()
        return self._kept[index]

    def shrunk(self, index: int, camera: Camera) -> SmallPlate:
        """The same on the CPU, at the size of this camera."""
        if (index, camera.width) not in self._shrunk:
            (*colour, depth), size = self[index].cpu().float().numpy(), (camera.width, camera.height)
            self._shrunk[index, camera.width] = (
                cv2.resize(cv2.merge(colour), size, interpolation=cv2.INTER_AREA),
                cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT),
            )
        return self._shrunk[index, camera.width]
