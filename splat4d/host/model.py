"""What nerfstudio asks of a model, answered from a Scene."""

import sys
from abc import abstractmethod
from collections import UserDict
from collections.abc import MutableMapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import roma
import torch
import tyro
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import Model, ModelConfig
from torch import Tensor

from splat4d import metrics
from splat4d.camera import Camera
from splat4d.host.cameras import CORRECTION, SOURCE_FRAME, from_nerfstudio
from splat4d.host.viewer import ViewerPanel
from splat4d.render.labels import painted, part_ids
from splat4d.render.picture import clipped, render
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.scene import Scene

if TYPE_CHECKING:
    from splat4d.splits import Splits


class Fitting(Protocol):
    """A method at work, as the trainer sees it."""

    steps: int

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


class Outputs(UserDict):
    """An output given as a function is rendered only if it is asked for."""

    def __getitem__(self, name: str) -> Tensor:
        value = super().__getitem__(name)
        return value() if callable(value) else value


@dataclass
class SceneModelConfig(ModelConfig):
    enable_collider: tyro.conf.Suppress[bool] = False


class SceneModel(Model):
    def populate_modules(self) -> None:
        self.fit: Fitting | None = None
        self.viewer_panel = ViewerPanel()
        self._scene: Scene | None = None

    @abstractmethod
    def start_fit(self, splits: "Splits", steps: int | None) -> Fitting:
        """With no number of steps, the method chooses."""

    def _current_scene(self) -> Scene:
        scene = self.fit.scene if self.fit else self._scene
        assert scene is not None, "the checkpoint holds no scene"
        return scene

    def get_param_groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return {}

    def get_extra_state(self) -> dict[str, Any]:
        assert self.fit
        return {"scene": self.fit.scene.state_dict(), "fit": self.fit.state_dict()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        scene = Scene.from_state_dict(state["scene"]).to(self.device)
        if self.fit:
            self.fit.resume(scene, state["fit"])
        else:
            self._scene = scene

    @torch.no_grad()
    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> Outputs:
        if self.viewer_panel.is_shown:
            sys.settrace(None)  # the viewer cancels a render by raising at any line, which could leave a lock held
        scene, pinhole, gain = self._current_scene(), from_nerfstudio(camera).to(self.device), torch.ones(())
        start, stop = scene.span
        frame = start + (stop - start) * (0 if camera.times is None else float(camera.times.clamp(0, 1)))
        if camera.metadata and SOURCE_FRAME in camera.metadata:
            frame = float(camera.metadata[SOURCE_FRAME])
            if (key := int(camera.metadata[CORRECTION])) >= 0:
                pinhole, gain = scene.corrections.apply(pinhole, key)
        gaussians, pinhole = scene.posed(frame), clipped(pinhole, scene)
        if obb_box is not None:
            gaussians = gaussians[obb_box.within(gaussians.at(frame).means).nonzero()[:, 0]]
        picture = render(gaussians, pinhole, frame)

        backdrop, depth = renderers.BACKGROUND_COLOR_OVERRIDE, picture.depth
        if backdrop is None:
            backdrop = depth.new_tensor(scene.backdrop) * gain
        rgb = (picture.rgb * gain + (1 - picture.accumulation) * backdrop).clamp(0, 1)
        if self.viewer_panel.is_shown:  # it takes depth as the distance along the ray
            rays = pinhole.unproject(pinhole.pixel_centres(), depth[..., 0]) - pinhole.position
            depth = rays.norm(dim=-1, keepdim=True)
        outputs = Outputs(rgb=rgb, depth=depth, accumulation=picture.accumulation)
        if skin := scene.skin:
            ids = cache(lambda: part_ids(gaussians, pinhole, frame))
            outputs["part_id"] = lambda: ids()[..., None].float()  # nerfstudio's colour maps take no integers
            outputs["object_id"] = lambda: skin.hierarchy.object_of_part[ids()][..., None].float()
            outputs["parts"] = lambda: painted(rgb, ids())
        return outputs

    def get_outputs(self, ray_bundle: RayBundle | Cameras) -> MutableMapping[str, Tensor]:
        """`ns-render --render-nearest-camera` asks for the depth along single rays."""
        if isinstance(ray_bundle, Cameras):
            return self.get_outputs_for_camera(ray_bundle)
        scene, pose = self._current_scene(), torch.eye(4, device=self.device)
        pose[:3, :3] = roma.rigid_vectors_registration(ray_bundle.directions.reshape(1, 3).nan_to_num(), pose[2:3, :3])
        pose[:3, 3] = -pose[:3, :3] @ ray_bundle.origins.reshape(3)
        one_pixel = Camera(pose, torch.tensor([[100, 0, 0.5], [0, 100, 0.5], [0, 0, 1]]), 1, 1)
        return {"depth": render(scene.gaussians, one_pixel, scene.span[0]).depth[0]}

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        alpha = outputs["accumulation"]
        own = outputs[output_name] - (1 - alpha) * alpha.new_tensor(self._current_scene().backdrop)
        return torch.cat([(own / alpha.clamp(min=1e-6)).clamp(0, 1), alpha], -1)

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, Tensor]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        rgb, truth = outputs["rgb"], batch["image"].to(self.device)
        scores = {"psnr": metrics.psnr(rgb, truth), "ssim": metrics.ssim(rgb, truth)}
        if not self.fit and (lpips := metrics.lpips(rgb, truth)) is not None:  # training downloads nothing
            scores["lpips"] = lpips
        return scores, {"img": torch.cat([truth, rgb], 1)}
