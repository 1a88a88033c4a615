"""nerfstudio's trainer around a method's own step, with safe saves and true resuming."""

import errno
import os
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import tyro
import yaml
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.utils import writer
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from splat4d.errors import InputError, one_line_errors
from splat4d.files import replacing
from splat4d.host import viewer
from splat4d.render.conventions import MIN_ALPHA
from splat4d.scene.runs import MODEL_STATE, checkpoints_in, find_checkpoint, read_checkpoint

if TYPE_CHECKING:
    from splat4d.long.workshop import Workshop
    from splat4d.scene.scene import Scene
    from splat4d.splits import Splits

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
STAGE = "Frame"
CHECK_EVERY = 100
"""Steps between looks for NaN, each of which has to wait for the GPU."""
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@dataclass
class SceneTrainerConfig(TrainerConfig):
    _target: type = field(default_factory=lambda: SceneTrainer)
    max_num_iterations: int | None = None
    """Training steps in all. By default they follow from the number of frames."""
    ray_address: str | None = None
    """Prepare and train a video's windows on this Ray cluster: HOST:PORT, or auto for one that runs on this machine."""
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

    @one_line_errors()
    def save_config(self) -> None:
        """The trainer does that, once the input has passed its checks. This is the last word before processes start."""
        if self.machine.num_devices * self.machine.num_machines != 1:
            raise InputError(
                "One scene trains on one device, as each would grow other Gaussians. "
                "Drop --machine.num-devices and --machine.num-machines."
            )

    def checkpoint_to_resume(self) -> Path | None:
        if self.load_dir and self.load_step is not None:
            return find_checkpoint(find_checkpoint(self.load_dir).with_name(_checkpoint_name(self.load_step)))
        given = self.load_dir or self.load_checkpoint
        return given and find_checkpoint(given)


class SceneTrainer(Trainer):
    config: SceneTrainerConfig
    _last_step = _saved_step = -1
    """nerfstudio's own `step` is one too high once it is told to stop."""
    _signalled = False

    def setup(self, test_mode: str = "val") -> None:
        self.config.data = None  # or the viewer would keep camera paths in the recording
        try:
            with one_line_errors(), self._explaining_a_full_disk():
                viewer.prepare(self.config.vis)
                super().setup(test_mode)
        except KeyboardInterrupt:
            sys.exit("Stopped before the first step, so there is nothing to save.")

    def setup_optimizers(self) -> Optimizers:
        """Starts or resumes the method, which has its own optimiser."""
        config, model = self.config, self.pipeline.model
        if config.max_num_iterations is not None and config.max_num_iterations < 1:
            raise InputError("--max-num-iterations must be at least 1.")
        model.config.check()
        resumed = config.checkpoint_to_resume()
        checkpoint = resumed and read_checkpoint(resumed)
        workshop = self._workshop(resumed, checkpoint)
        try:
            self.pipeline.read_recording(workshop)
            splits = self.pipeline.datamanager.splits
            for view in splits.held_out.views:
                view.read_image()  # so that a broken file ends the run now, not when it is first scored
            model.prepare_to_train(splits, config.max_num_iterations, workshop)
        except BaseException:
            if workshop:
                workshop.tidy()
            raise
        if checkpoint:
            self.pipeline.load_pipeline(checkpoint["pipeline"], checkpoint["step"])
            self._last_step, self._start_step = checkpoint["step"], checkpoint["step"] + 1
            CONSOLE.print(f"Resuming from {resumed}", markup=False, soft_wrap=True)
        config.max_num_iterations = model.fit.steps
        self._write_config()
        for line in model.describe_start(self.base_dir):
            CONSOLE.print(line, markup=False, soft_wrap=True)
        here = "the GPU" if model.device.type == "cuda" else "the CPU. The first run spends some seconds compiling"
        where = "the cluster" if config.ray_address else here
        CONSOLE.print(f"Training for {model.fit.steps:,} steps on {where}.")
        return Optimizers({}, {})

    def _workshop(self, resumed: Path | None, checkpoint: Any) -> "Workshop | None":
        """A run that started whole goes on whole, whatever its length."""
        from splat4d.long.cluster import Cluster
        from splat4d.long.workshop import Workshop

        frames, address, folder = self.pipeline.model.window_frames(), self.config.ray_address, self.base_dir.absolute()
        if frames and (not resumed or checkpoint["pipeline"][MODEL_STATE]["scene"].get("windows")):
            earlier = resumed.absolute().parent.parent if resumed else None
            return Workshop(folder, frames, Cluster(address, folder) if address else None, earlier)
        if address:
            raise InputError(
                "--ray-address shares out a video's windows. A rig, a run with TAPIP3D, and one that started whole "
                "have none, so drop it."
            )
        return None

    def _load_checkpoint(self) -> None:
        """Done above, so that a checkpoint that does not fit ends the run before anything is written."""

    def _write_config(self) -> None:
        if self.config.recording_path:  # so that the run finds it from any folder
            self.config.pipeline.datamanager.data = self.config.recording_path.absolute()
        self.base_dir.mkdir(parents=True, exist_ok=True)
        with replacing(self.base_dir / "config.yml") as stream:
            yaml.dump(self.config, stream, encoding="utf-8")

    def train(self) -> None:
        self.config.max_num_iterations -= self._start_step  # nerfstudio counts from there
        self.step = self._last_step
        self._handlers = [signal.signal(number, self._stop) for number in STOP_SIGNALS]
        self._show_demo()
        try:
            with one_line_errors(), self._explaining_a_full_disk(), suppress(KeyboardInterrupt):
                super().train()
        finally:
            self._release_signals()

    @contextmanager
    def _explaining_a_full_disk(self) -> Iterator[None]:
        # TensorBoard's thread would print a traceback, and then hand the same error to this one.
        threading.excepthook = lambda raised: _no_room(raised.exc_value) or threading.__excepthook__(raised)
        try:
            yield
        except (OSError, RuntimeError) as error:
            if not (cause := _no_room(error) or _no_room(error.__context__)):  # torch wraps it
                raise
            raise InputError(
                f"{self.base_dir}: cannot be written ({cause}). "
                f"Make room, or give another --output-dir.{self._what_is_kept()}"
            ) from error

    def _what_is_kept(self) -> str:
        kept = checkpoints_in(self.checkpoint_dir)
        return f" {kept[-1].name} is sound, and --load-dir {self.checkpoint_dir} resumes from it." if kept else ""

    def _show_demo(self) -> None:
        """In a browser, for someone at a desktop. Without one, Python would start a text browser in this terminal."""
        at_desktop = sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ)
        if at_desktop and self.config.is_viewer_enabled() and not self.config.recording_path:
            webbrowser.open(f"http://127.0.0.1:{self.viewer_state.viser_server.get_port()}")

    def _stop(self, *_: Any) -> None:
        self._signalled = self.stop_training = self.config.viewer.quit_on_train_completion = True

    def _release_signals(self) -> None:
        for number, handler in zip(STOP_SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)

    def train_iteration(self, step: int) -> tuple[Tensor, dict[str, Tensor], dict[str, float]]:
        fit = self.pipeline.model.fit
        self._wait_for(step)
        try:
            terms = self.pipeline.model.step(step)
        except RuntimeError, ValueError, IndexError:  # as when a solver or a search tree meets the NaN first
            self._require_sound(step)
            raise
        if step % CHECK_EVERY == 0 or not len(fit.gaussians):
            self._require_sound(step)
        self._last_step = step
        self.stop_training |= self._signalled  # nerfstudio clears it as its loop starts
        if fit.stage and step % self.config.logging.steps_per_log == 0:
            _show_stage(fit.stage, step)
        loss = torch.stack(list(terms.values())).sum() if terms else torch.tensor(torch.nan)
        return loss, terms, {"gaussians": len(fit.gaussians)}

    def _wait_for(self, step: int) -> None:
        """While other machines work. The viewer needs the lock meanwhile."""
        while not self.pipeline.model.is_ready(step):
            self.save_checkpoint(step)
            if self._signalled:
                raise KeyboardInterrupt
            self.train_lock.release()
            time.sleep(0.2)
            self.train_lock.acquire()

    def _require_sound(self, step: int) -> None:
        fit = self.pipeline.model.fit
        if (fit.gaussians.opacity_logits.sigmoid() < MIN_ALPHA).all():
            problem = "no visible Gaussians are left"
        elif not fit.scene.is_finite():
            problem = "the scene holds NaN"
        else:
            return
        raise InputError(
            f"{self.pipeline.datamanager.splits.train.source}: training broke down by step {step}, as {problem}. "
            f"Check the poses and depth.{self._what_is_kept()}"
        )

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
        self._release_signals()
        super()._train_complete_viewer()

    def save_checkpoint(self, _: int) -> None:
        """Of the last step, once. The draft lies outside the folder, every name in which nerfstudio's loaders parse."""
        step = self._last_step
        if step == self._saved_step:
            return
        self._require_sound(step)
        checkpoint = self.checkpoint_dir / _checkpoint_name(step)
        self.checkpoint_dir.mkdir(parents=True, exist_ok=True)
        with replacing(checkpoint, self.base_dir / "checkpoint.partial") as stream:
            torch.save({"step": step, "pipeline": self.pipeline.state_dict()}, stream)
        self._saved_step = step
        if self.config.save_only_latest_checkpoint:
            for older in set(checkpoints_in(self.checkpoint_dir)) - {checkpoint}:
                older.unlink()


def _no_room(error: BaseException | None) -> str | None:
    return error.strerror if isinstance(error, OSError) and error.errno in NO_ROOM else None


def _checkpoint_name(step: int) -> str:
    return f"step-{step:09d}.ckpt"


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
