"""What nerfstudio asks of a model, answered from a Scene."""

from abc import abstractmethod
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import torch
import tyro
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import Model, ModelConfig
from torch import Tensor

from splat4d import metrics
from splat4d.edit.edit import Edit
from splat4d.host.cameras import CORRECTION, SOURCE_FRAME, along_ray, from_nerfstudio
from splat4d.host.viewer import ViewerPanel
from splat4d.render.picture import clipped, draw
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.roster import Roster
from splat4d.scene.scene import Scene

if TYPE_CHECKING:
    from splat4d.edit.edited import EditedScene
    from splat4d.long.workshop import Workshop
    from splat4d.render.outputs import Outputs
    from splat4d.splits import Splits


class Fitting(Protocol):
    """A method at work, as the trainer sees it."""

    @property
    def steps(self) -> int: ...

    @property
    def stage(self) -> str:
        """What it is working on, if that is worth showing."""
        ...

    @property
    def gaussians(self) -> Gaussians4D: ...

    @property
    def scene(self) -> Scene: ...

    def step(self, step: int) -> dict[str, Tensor]:
        """Returns the terms of the loss."""
        ...

    def state_dict(self) -> dict[str, Any]: ...

    def resume(self, scene: Scene, state: dict[str, Any]) -> None: ...


@dataclass
class SceneModelConfig(ModelConfig):
    enable_collider: tyro.conf.Suppress[bool] = False


class SceneModel(Model):
    def populate_modules(self) -> None:
        self.fit: Fitting | None = None
        self.viewer_panel = ViewerPanel(self.current_scene)
        self.edits: list[Edit] = []
        self._scene: Scene | None = None
        self._edited: EditedScene | None = None

    @abstractmethod
    def start_fit(self, splits: "Splits", steps: int | None) -> Fitting:
        """With no number of steps, the method chooses."""

    def window_frames(self) -> int | None:
        """The length of the windows into which a long recording is cut. With None, it trains whole."""
        return None

    def wants_masks(self) -> bool:
        return False

    def is_ready(self, step: int) -> bool:
        """Not while other machines are still working on it."""
        return True

    def prepare_to_train(self, splits: "Splits", steps: int | None, workshop: "Workshop | None") -> None:
        self.workshop = workshop
        self.fit = self.start_fit(splits, steps)
        train, held_out = (
            [(v.camera_name, v.time, v.camera) for v in r.views] for r in (splits.train, splits.held_out)
        )
        self._roster = Roster.of(train, held_out)

    def describe_start(self, folder: Path) -> list[str]:
        """Writes what the method starts from into the run's folder, and returns lines about it."""
        return []

    def step(self, step: int) -> dict[str, Tensor]:
        assert self.fit
        self._scene = None
        return self.fit.step(step)

    def current_scene(self) -> Scene:
        if self._scene is None:
            assert self.fit, "the checkpoint holds no scene"
            self._scene = self.fit.scene
        return self._scene

    def edited_scene(self) -> "EditedScene":
        from splat4d.edit.edited import EditedScene

        if self._edited is None or self._edited.scene is not self.current_scene():
            self._edited = EditedScene.of(self.current_scene(), self.edits)
        return self._edited

    def get_param_groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return {}

    def get_extra_state(self) -> dict[str, Any]:
        assert self.fit
        return {"scene": replace(self.fit.scene, roster=self._roster).state_dict(), "fit": self.fit.state_dict()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        scene = Scene.from_state_dict(state["scene"]).to(self.device)
        if self.fit:
            self.fit.resume(scene, state["fit"])
        self._scene = None if self.fit else scene

    @torch.no_grad()
    def get_outputs_for_camera(
        self, camera: Cameras, obb_box: OrientedBox | None = None
    ) -> MutableMapping[str, Tensor]:
        from splat4d.render.outputs import Outputs

        pinhole, look, own = from_nerfstudio(camera).to(self.device), None, camera.metadata or {}
        options = {"backdrop": renderers.BACKGROUND_COLOR_OVERRIDE, "within": obb_box and obb_box.within}
        if self.viewer_panel.is_shown and SOURCE_FRAME not in own:
            return self.viewer_panel.view(pinhole, lambda edited, frame: Outputs(edited, pinhole, frame, **options))
        start, stop = (scene := self.current_scene()).span
        frame = start + max(stop - start, 1) * (0 if camera.times is None else float(camera.times))
        if SOURCE_FRAME in own:
            frame = float(own[SOURCE_FRAME])
            if (key := int(own[CORRECTION])) >= 0:
                pinhole, look = scene.corrections.apply(pinhole, key)
        return Outputs(self.edited_scene(), pinhole, frame, look, **options)

    def get_outputs(self, ray_bundle: RayBundle | Cameras) -> MutableMapping[str, Tensor]:
        """`ns-render --render-nearest-camera` asks for the depth along single rays."""
        if isinstance(ray_bundle, Cameras):
            return self.get_outputs_for_camera(ray_bundle)
        scene = self.current_scene()
        ray = along_ray(ray_bundle.origins.flatten().tolist(), ray_bundle.directions.flatten().nan_to_num().tolist())
        return {"depth": draw(scene.layers(scene.span[0]), clipped(ray, scene.near)).depth[0]}

    def get_rgba_image(self, outputs: "Outputs", output_name: str = "rgb") -> Tensor:
        return outputs.matte()

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, Tensor]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        rgb, truth = outputs["rgb"], batch["image"].to(self.device)
        scores = {"psnr": metrics.psnr(rgb, truth), "ssim": metrics.ssim(rgb, truth)}
        if not self.fit and (lpips := metrics.lpips(rgb, truth)) is not None:  # training downloads nothing
            scores["lpips"] = lpips
        if "scored" in batch:
            scores |= metrics.masked_scores(rgb, truth, batch["scored"].to(self.device), "lpips" in scores)
        return scores, {"img": torch.cat([truth, rgb], 1)}
