"""`ns-train minute4d`."""

from nerfstudio.configs.base_config import LoggingConfig, ViewerConfig
from nerfstudio.plugins.types import MethodSpecification

from dataparsers.video import VideoDataParserConfig
from minute4d_ns.model import Minute4DModelConfig
from splat4d.host import commands, viewer
from splat4d.host.datamanager import RecordingDataManagerConfig
from splat4d.host.pipeline import ScenePipelineConfig
from splat4d.host.trainer import SceneTrainerConfig

commands.install()

minute4d = MethodSpecification(
    SceneTrainerConfig(
        method_name="minute4d",
        pipeline=ScenePipelineConfig(
            datamanager=RecordingDataManagerConfig(dataparser=VideoDataParserConfig()), model=Minute4DModelConfig()
        ),
        optimizers={},
        steps_per_save=2000,
        steps_per_eval_batch=0,
        steps_per_eval_image=1000,
        steps_per_eval_all_images=0,
        logging=LoggingConfig(steps_per_log=100, profiler="none"),
        viewer=ViewerConfig(**viewer.DEFAULTS),
        vis="viewer",
    ),
    description="4D Gaussians from one video (splat4d). With no --data, a demo scene.",
)
