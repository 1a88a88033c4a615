from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig

from splat4d.render.device import usable_device

if TYPE_CHECKING:
    from splat4d.long.workshop import Workshop


@dataclass
class ScenePipelineConfig(VanillaPipelineConfig):
    """The data and the model."""

    _target: type = field(default_factory=lambda: ScenePipeline)


class ScenePipeline(VanillaPipeline):
    """Every command builds the pipeline, so this is where the device is settled.

    It has no views at first. The trainer calls `read_recording`; for all others, the checkpoint brings them.
    """

    def __init__(
        self, config: ScenePipelineConfig, device: torch.device | str, test_mode: str = "val", **_: Any
    ) -> None:
        Pipeline.__init__(self)
        self.config, self.test_mode, self.world_size = config, test_mode, 1
        box = SceneBox(torch.tensor([[-1, -1, -1], [1, 1, 1]]))
        self._model = config.model.setup(scene_box=box, num_train_data=0).to(usable_device(device))

    def read_recording(self, workshop: "Workshop | None") -> None:
        """And computes the poses and depth that it lacks, which can take long."""
        self._serve(self.config.datamanager.setup(device=self.device, test_mode=self.test_mode, workshop=workshop))

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        from splat4d.host.stored_views import StoredViews

        super().load_pipeline(loaded_state, step)
        if not self.model.fit:
            data = self.config.datamanager
            data.stored = StoredViews(self.model.current_scene(), data.parser(), data.camera_res_scale_factor)
            self._serve(data.setup(device=self.device, test_mode=self.test_mode))

    def _serve(self, datamanager: Any) -> None:
        self.datamanager, splits, panel = datamanager, datamanager.splits, self.model.viewer_panel
        panel.home, panel.span, panel.fps = splits.train.views[0].camera, splits.span, splits.train.fps
