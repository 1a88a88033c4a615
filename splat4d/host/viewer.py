"""Additions to nerfstudio's viewer: it opens at the recording's first camera, and can play."""

import math
import threading
import time
from typing import Any

import viser
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from splat4d.camera import Camera

DEFAULTS: dict[str, Any] = {"websocket_host": "127.0.0.1", "max_num_display_images": 24}
"""The viewer has no login, so it stays on this machine. A video's cameras are too close together to draw them all."""
TICK = 1 / 20


class ViewerPanel(ViewerControl):
    home: Camera
    seconds: float
    """The length of the recording."""
    is_shown = False

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        self.is_shown = True
        self._playing = viewer.viser_server.gui.add_checkbox("Play", False, order=0, hint="Run the Time slider")
        viewer.viser_server.on_client_connect(self._go_home)
        threading.Thread(target=self._play, daemon=True).start()
        draw_cameras = viewer.init_scene

        def draw_cameras_hidden(*args: Any, **kwargs: Any) -> None:  # the first would fill the opening view
            draw_cameras(*args, **kwargs)
            viewer.set_camera_visibility(False)
            viewer.toggle_cameravis_button()

        viewer.init_scene = draw_cameras_hidden

    def _go_home(self, client: viser.ClientHandle) -> None:
        position, forward = self.home.position.numpy(), self.home.camera_from_world[2, :3].numpy()
        with client.atomic():
            client.camera.position = position * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.look_at = (position + forward) * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.fov = 2 * math.atan(self.home.height / 2 / self.home.intrinsics[1, 1])

    def _play(self) -> None:
        while True:
            before = time.monotonic()
            time.sleep(TICK)
            if self._playing.value and self.viser_server.get_clients():
                panel = self.viewer.control_panel
                panel.time = (panel.time + (time.monotonic() - before) / self.seconds) % 1
