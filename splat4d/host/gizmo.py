"""Arrows and rings in the viewer that move and turn the selection."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import viser
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from scipy.spatial.transform import Rotation

from splat4d.edit.session import Session


class Gizmo:
    def __init__(self, server: viser.ViserServer, change: Callable[..., None]) -> None:
        self.switch, self._change = server.gui.add_checkbox("Gizmo", False), change
        self._handle = server.scene.add_transform_controls("/gizmo", scale=1.5, depth_test=False, visible=False)
        self._handle.on_update(lambda _: self._drag())
        self._dragged: dict[str, tuple[float, ...]] = {}
        self._anchor: object = None

    def follow(self, session: Session, frame: float) -> None:
        """Stands it where the edit in hand puts the selection."""
        edit, self._handle.visible = session.in_hand, self.switch.value
        if not self.switch.value:
            return
        anchor = session.kept, replace(edit, translate=(0, 0, 0), rotate=(0, 0, 0), scale=1)
        if anchor == self._anchor and self._dragged == {"translate": edit.translate, "rotate": edit.rotate}:
            return  # it is in the user's hand
        edited = session.edited([*session.kept, anchor[1]])
        self._anchor, self._centre = anchor, edited.centre_of_selection(frame).numpy()
        self._axes, self._scale = (
            Rotation.from_matrix(edited.scene.model_from_source[:3, :3].numpy()),
            edited.scene.scale,
        )
        shift = self._scale * self._axes.apply(edit.translate)
        self._handle.position = (self._centre + shift) * VISER_NERFSTUDIO_SCALE_RATIO
        self._handle.wxyz = np.roll((self._axes * Rotation.from_euler("xyz", edit.rotate, degrees=True)).as_quat(), 1)

    def _drag(self) -> None:
        shift = (
            self._axes.inv().apply(self._handle.position / VISER_NERFSTUDIO_SCALE_RATIO - self._centre) / self._scale
        )
        angles = (self._axes.inv() * Rotation.from_quat(np.roll(self._handle.wxyz, -1))).as_euler("xyz", degrees=True)
        self._dragged = {
            "translate": tuple((shift.round(4) + 0).tolist()),
            "rotate": tuple((angles.round(2) + 0).tolist()),
        }
        self._change(**self._dragged)
