"""Opens a finished run for nerfstudio's commands, in place of its `eval_setup`."""

from collections.abc import Callable
from pathlib import Path

from splat4d.errors import InputError
from splat4d.host.config_file import read_config
from splat4d.host.pipeline import ScenePipeline
from splat4d.host.trainer import SceneTrainerConfig
from splat4d.scene.runs import find_checkpoint, read_checkpoint


def open_run(
    config_path: Path,
    eval_num_rays_per_chunk: int | None = None,
    test_mode: str = "test",
    update_config_callback: Callable[[SceneTrainerConfig], SceneTrainerConfig] | None = None,
) -> tuple[SceneTrainerConfig, ScenePipeline, Path, int]:
    """With the checkpoint that lies beside the file, wherever the run was trained."""
    config = read_config(config_path)
    config.run_folder, data = config_path.parent, config.pipeline.datamanager
    if update_config_callback:  # `ns-render dataset` may ask for another size than the checkpoint's
        trained_at = data.dataparser.downscale_factor
        update_config_callback(config)
        if not data.dataparser.downscale_factor >= 1:
            raise InputError("--downscale-factor must be at least 1, which is the recording's own size.")
        data.camera_res_scale_factor = trained_at / data.dataparser.downscale_factor
        data.dataparser.downscale_factor = trained_at
    file = find_checkpoint(config.get_checkpoint_dir())
    checkpoint = read_checkpoint(file)
    pipeline = config.pipeline.setup(device="cuda", test_mode=test_mode).eval()
    pipeline.load_pipeline(checkpoint["pipeline"], checkpoint["step"])
    pipeline.datamanager.run_folder = config.run_folder
    return config, pipeline, file, checkpoint["step"]
