from dataclasses import dataclass, field
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import VanillaPipeline, VanillaPipelineConfig

from splat4d.errors import InputError
from splat4d.render.device import usable_device


@dataclass
class ScenePipelineConfig(VanillaPipelineConfig):
    """The data and the model."""

    _target: type = field(default_factory=lambda: ScenePipeline)


class ScenePipeline(VanillaPipeline):
    """Every command builds the pipeline, so this is where the device is settled."""

    def __init__(
        self, config: ScenePipelineConfig, device: torch.device | str, world_size: int = 1, **kwargs: Any
    ) -> None:
        if world_size > 1:
            raise InputError(
                "One scene trains on one device, as each would grow other Gaussians. Drop --machine.num-devices."
            )
        super().__init__(config, usable_device(device), **kwargs)
        splits, panel = self.datamanager.splits, self.model.viewer_panel
        panel.home, panel.span, panel.fps = splits.train.views[0].camera, splits.span, splits.train.fps
