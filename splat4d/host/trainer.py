"""nerfstudio's trainer around a method's own step, with safe saves and true resuming."""

import os
import signal
import sys
import webbrowser
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import tyro
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.utils import writer
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from splat4d.errors import InputError, one_line_errors

if TYPE_CHECKING:
    from splat4d.scene.scene import Scene
    from splat4d.splits import Splits

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
STAGE = "Frame"


@dataclass
class SceneTrainerConfig(TrainerConfig):
    _target: type = field(default_factory=lambda: SceneTrainer)
    max_num_iterations: int | None = None
    """Training steps in all. By default they follow from the number of frames."""
    run_folder: tyro.conf.Suppress[Path | None] = None
    """Where this file was loaded from, so that a moved or copied run opens its own checkpoint."""

    @property
    def recording_path(self) -> Path | None:
        return self.pipeline.datamanager.data or self.pipeline.datamanager.dataparser.data

    def set_experiment_name(self) -> None:
        path = self.recording_path
        self.experiment_name: str = self.experiment_name or (path.resolve().stem if path else "demo")

    def get_base_dir(self) -> Path:
        return self.run_folder or super().get_base_dir()

    def print_to_terminal(self) -> None:
        """Two hundred lines would bury what matters, and they are in config.yml."""

    def save_config(self) -> None:
        """The trainer does it, once the input has passed its checks."""


class SceneTrainer(Trainer):
    config: SceneTrainerConfig

    def setup(self, test_mode: str = "val") -> None:
        self.config.data = None  # or the viewer would keep camera paths in the recording
        with one_line_errors():
            super().setup(test_mode)

    def setup_optimizers(self) -> Optimizers:
        """Starts the method, which has its own optimiser."""
        config, model = self.config, self.pipeline.model
        if config.max_num_iterations is not None and config.max_num_iterations < 1:
            raise InputError("--max-num-iterations must be at least 1.")
        splits = self.pipeline.datamanager.splits
        for view in splits.held_out.views:
            view.read_image()  # so that a broken file ends the run now, not when it is first scored
        model.fit = model.start_fit(splits, config.max_num_iterations)
        config.max_num_iterations = model.fit.steps
        if config.recording_path:  # so that the run opens from any folder
            config.pipeline.datamanager.data = config.recording_path.absolute()
        TrainerConfig.save_config(config)
        where = "the GPU" if model.device.type == "cuda" else "the CPU. The first run spends some seconds compiling"
        CONSOLE.print(f"Training for {model.fit.steps:,} steps on {where}.")
        return Optimizers({}, {})

    def train(self) -> None:
        self.config.max_num_iterations = (
            self.pipeline.model.fit.steps - self._start_step
        )  # nerfstudio counts from there
        self.step = self._start_step - 1
        self._handlers = [signal.signal(number, self._stop) for number in STOP_SIGNALS]
        self._show_demo()
        with one_line_errors(), suppress(KeyboardInterrupt):
            super().train()

    def _show_demo(self) -> None:
        """In a browser, for someone at a desktop. Without one, Python would start a text browser in this terminal."""
        at_desktop = sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ)
        if at_desktop and self.config.is_viewer_enabled() and not self.config.recording_path:
            webbrowser.open(f"http://127.0.0.1:{self.viewer_state.viser_server.get_port()}")

    def _stop(self, *_: Any) -> None:
        self.stop_training = self.config.viewer.quit_on_train_completion = True

    def train_iteration(self, step: int) -> tuple[Tensor, dict[str, Tensor], dict[str, float]]:
        fit = self.pipeline.model.fit
        terms = self.pipeline.model.step(step)
        if fit.stage and step % self.config.logging.steps_per_log == 0:
            _show_stage(fit.stage, step)
        return torch.stack(list(terms.values())).sum(), terms, {"gaussians": len(fit.gaussians)}

    def _after_train(self) -> None:
        if not self.stop_training:
            self.save_checkpoint(self.step)  # before anything else can fail
            with self.train_lock:
                self._report(self.pipeline.model.fit.scene, self.pipeline.datamanager.splits)
        super()._after_train()

    def _report(self, scene: "Scene", splits: "Splits") -> None:
        if scene.skin:
            from splat4d.export.parts import write_parts

            write_parts(scene, self.base_dir)
            objects = scene.skin.hierarchy.object_of_part[scene.gaussians.parts.unique()]
            if objects.any():
                found = f"Moving parts: {objects.count_nonzero()}. Objects: {len(objects[objects > 0].unique())}."
                CONSOLE.print(f"{found} See parts.png and parts.json in {self.base_dir}", markup=False, soft_wrap=True)
            else:
                CONSOLE.print("Nothing moves in this recording, so the scene is static.")
        if splits.held_out.views:
            scores = self.pipeline.get_average_eval_image_metrics()
            CONSOLE.print(f"Held-out frames: PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.3f}")

    def _train_complete_viewer(self) -> None:
        for number, handler in zip(STOP_SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)
        super()._train_complete_viewer()

    def save_checkpoint(self, step: int) -> None:
        """Whole or not at all. The draft lies outside the folder, every name in which the loaders parse."""
        table = self.pipeline.model.fit.scene.gaussians.table
        if not table.numel() or not table.sum().isfinite():
            raise InputError(
                f"Training broke down by step {step}: no sound Gaussians are left. Check the poses and depth."
            )
        draft, checkpoint = self.base_dir / "checkpoint.partial", self.checkpoint_dir / f"step-{step:09d}.ckpt"
        self.checkpoint_dir.mkdir(parents=True, exist_ok=True)
        torch.save({"step": step, "pipeline": self.pipeline.state_dict(), "optimizers": {}, "scalers": {}}, draft)
        os.replace(draft, checkpoint)
        if self.config.save_only_latest_checkpoint:
            for older in set(self.checkpoint_dir.glob("*.ckpt")) - {checkpoint}:
                older.unlink()


class _Text(float):
    """nerfstudio's table in the terminal prints numbers alone."""

    text: str

    def __format__(self, _: str) -> str:
        return self.text


def _show_stage(stage: str, step: int) -> None:
    """As a column of that table. A stage starts with the number of its frame."""
    for each in writer.EVENT_WRITERS:
        if isinstance(each, writer.LocalWriter) and STAGE not in each.stats_to_track:
            each.stats_to_track.append(STAGE)
    value = _Text(stage.split("/")[0])
    value.text = stage
    writer.put_scalar(STAGE, value, step)
