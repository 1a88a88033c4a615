"""The defaults with which both methods register."""

from nerfstudio.configs.base_config import LoggingConfig, ViewerConfig
from nerfstudio.plugins.types import MethodSpecification

from splat4d.host import commands, viewer
from splat4d.host.datamanager import RecordingDataManagerConfig
from splat4d.host.dataparser import RecordingDataParserConfig
from splat4d.host.model import SceneModelConfig
from splat4d.host.pipeline import ScenePipelineConfig
from splat4d.host.trainer import SceneTrainerConfig

commands.install()


def specification(
    name: str, dataparser: RecordingDataParserConfig, model: SceneModelConfig, description: str
) -> MethodSpecification:
    config = SceneTrainerConfig(
        method_name=name,
        pipeline=ScenePipelineConfig(datamanager=RecordingDataManagerConfig(dataparser=dataparser), model=model),
        optimizers={},
        steps_per_save=2000,
        steps_per_eval_batch=0,
        steps_per_eval_image=1000,
        steps_per_eval_all_images=0,
        logging=LoggingConfig(steps_per_log=100, profiler="none"),
        viewer=ViewerConfig(**viewer.DEFAULTS),
        vis="viewer",
    )
    return MethodSpecification(config, description)
