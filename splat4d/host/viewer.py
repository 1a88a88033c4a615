"""Additions to nerfstudio's viewer: it opens at the recording's first camera, plays, edits, and survives errors."""

import math
import sys
import threading
import time
from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING, Any

import torch
import viser
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl
from torch import Tensor

from splat4d.camera import Camera
from splat4d.errors import InputError
from splat4d.host import viewer_page

if TYPE_CHECKING:
    from splat4d.edit.edited import EditedScene
    from splat4d.render.outputs import Outputs
    from splat4d.scene.scene import Scene

DEFAULTS: dict[str, Any] = {
    "websocket_host": "127.0.0.1",
    "max_num_display_images": 24,
    "default_composite_depth": False,
}
"""The viewer has no login, so it stays on this machine. A video's cameras are too close together to draw them all.
Compositing by depth costs several times as much as the picture."""
TICK = 1 / 40
SLOWEST_FPS = 8
"""nerfstudio shrinks the picture to reach its target, but here the Gaussians cost more than the pixels."""


def prepare(vis: str) -> None:
    """Before nerfstudio starts the viewer that `--vis` names."""
    if vis == "viewer_legacy":
        raise InputError("The legacy viewer is a page on another site, and has no playback. Use --vis viewer.")
    viewer_page.install()


class ViewerPanel(ViewerControl):
    home: Camera
    span: tuple[int, int]
    fps: float
    is_shown = False

    def __init__(self, current_scene: Callable[[], "Scene"]) -> None:
        self._current_scene = current_scene

    def _setup(self, viewer: Viewer) -> None:
        from splat4d.host.editor import Editor

        super()._setup(viewer)
        gui, (start, stop) = viewer.viser_server.gui, self.span
        with gui.add_folder("Playback"):
            self._playing = gui.add_checkbox("Play", False)
            self._slider = gui.add_slider("Frame", start, max(stop, start + 1), 1, start)
            self._rate = gui.add_slider("Play speed", -2.0, 2.0, 0.05, 1.0, hint="Of the viewer. It edits nothing")
            self._last = gui.add_number(
                "Last frame", stop, start, hint="Loops and slow motion can outlast the recording"
            )
            self._coloured = gui.add_checkbox("Colour by part", False)
        self._editor = Editor(self, self._current_scene)
        self._slider.on_update(lambda event: self._go_to(self._slider.value) if event.client else None)
        self._last.on_update(
            lambda _: self._slider._impl.gui_api._websock_interface.queue_message(
                _longer(self._slider, self._last.value)
            )
        )
        self._coloured.on_update(lambda _: viewer._trigger_rerender())
        viewer.viser_server.on_client_connect(self._go_home)
        threading.Thread(target=self._play, daemon=True).start()
        draw_cameras = viewer.init_scene

        def draw_cameras_hidden(*args: Any, **kwargs: Any) -> None:  # the first would fill the opening view
            draw_cameras(*args, **kwargs)
            viewer.set_camera_visibility(False)
            viewer.toggle_cameravis_button()

        viewer.init_scene, self.is_shown = draw_cameras_hidden, True

    @property
    def frame(self) -> float:
        """nerfstudio's Time is 0 to 1 over the recording, and more past its end."""
        start, stop = self.span
        preview = self.viewer.render_tab_state
        if not preview.preview_render:
            return start + self.viewer.control_panel.time * max(stop - start, 1)
        if preview.preview_time:
            return start + preview.preview_time * (stop - start)
        # A path that sets no times plays at the recording's speed, as it will in ns-render.
        inputs = {each._impl.label: each.value for each in self.viser_server.gui._gui_input_handle_from_id.values()}
        return start + inputs.get("Preview frame", 0) / inputs["FPS"] * self.fps

    def _go_to(self, frame: float) -> None:
        self.viewer.control_panel.time = (frame - self.span[0]) / max(self.span[1] - self.span[0], 1)

    def _go_home(self, client: viser.ClientHandle) -> None:
        position, forward = self.home.position.numpy(), self.home.camera_from_world[2, :3].numpy()
        with client.atomic():
            client.camera.position = position * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.look_at = (position + forward) * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.fov = 2 * math.atan(self.home.height / 2 / self.home.intrinsics[1, 1])

    def _play(self) -> None:
        while True:
            before, start = time.monotonic(), self.span[0]
            time.sleep(TICK)
            if self._playing.value and self.viser_server.get_clients():
                passed = (time.monotonic() - before) * self.fps * self._rate.value
                self._go_to(start + (self.frame + passed - start) % max(self._last.value - start, 1))
            for machine in list(self.viewer.render_statemachines.values()):
                machine.target_fps = SLOWEST_FPS
            if self._slider.value != round(self.frame):
                self._slider.value = round(self.frame)

    def view(self, camera: Camera, render: Callable[["EditedScene", float], "Outputs"]) -> MutableMapping[str, Tensor]:
        """An error would end the client's stream of frames, so it is shown, over a blank one."""
        sys.settrace(None)  # the viewer cancels a render by raising at any line, which could leave a lock held
        control = self.viewer.control_panel
        try:
            outputs = render(self._editor.edited(), self.frame)
            outputs["rgb"] = outputs["parts" if self._coloured.value else "rgb"]
            for name in {control.output_render, control.split_output_render} & set(outputs):
                outputs[name] = outputs[name]
            if control.layer_depth:  # it wants the length of the ray
                slopes = (camera.pixel_centres() - camera.intrinsics[:2, 2]) / camera.intrinsics.diagonal()[:2]
                outputs["depth"] *= (1 + slopes.square().sum(2, keepdim=True)).sqrt()
        except Exception as error:
            self._editor.report(f"The render failed: {error}", rendering=True)
            blank = torch.full((camera.height, camera.width, 3), 0.2, device=camera.intrinsics.device)
            return {"rgb": blank} | dict.fromkeys(
                {"depth", control.output_render, control.split_output_render} - {"rgb", "not set"}, blank[..., :1]
            )
        self._editor.report("", rendering=True)
        return outputs


def _longer(slider: viser.GuiInputHandle, last: float) -> Any:
    """viser 0.2.7 has no setter for a slider's range."""
    return viser._messages.GuiUpdateMessage(slider._impl.id, {"max": last})
