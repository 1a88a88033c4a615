"""splat4d from Python: load a run, edit, render and export. It needs neither nerfstudio nor the recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from splat4d.camera import Camera
from splat4d.edit.edit import Edit
from splat4d.edit.edited import EditedScene
from splat4d.edit.file import load_edits, save_edits
from splat4d.errors import InputError
from splat4d.export import formats
from splat4d.export.options import Axis, Format
from splat4d.render.device import usable_device
from splat4d.render.outputs import Outputs
from splat4d.scene.runs import load_scene

__all__ = ["Camera", "Edit", "InputError", "Run", "load", "load_edits", "save_edits"]


def load(run: Path | str, device: torch.device | str = "cuda") -> "Run":
    """From a run's folder or its `config.yml`. With no usable GPU, it is on the CPU."""
    return Run(EditedScene.of(load_scene(run).to(usable_device(device))))


@dataclass(frozen=True)
class Run:
    """Cameras and lengths are in the recording's own frame and units."""

    edited: EditedScene
    edits: tuple[Edit, ...] = ()

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last source frame."""
        return self.edited.scene.span

    @property
    def object_of_part(self) -> tuple[int, ...]:
        return self.edited.object_of_part

    @property
    def cameras(self) -> dict[str, Camera]:
        """A rig's by name, and a video's by frame number."""
        scene = self.edited.scene
        return {name: camera.moved(scene.from_source.inverse()) for name, camera in scene.cameras().items()}

    def edit(self, *edits: Edit) -> "Run":
        """A new run. This one stays as it is."""
        edited = self.edited
        for edit in edits:
            edited = edited.edit(edit)
        return Run(edited, self.edits + edits)

    def render(self, camera: Camera, frame: float) -> Mapping[str, Tensor]:
        """The outputs of `ns-render`, each [H, W, C]."""
        scene = self.edited.scene
        outputs = Outputs(self.edited, camera.moved(scene.from_source), frame)
        outputs["depth"], outputs["rgba"] = outputs["depth"] / scene.scale, Outputs.matte
        return outputs

    def export(
        self,
        folder: Path | str,
        format: Format = "ply",
        frames: tuple[float, float] | None = None,
        step: float = 1,
        up: Axis | None = None,
        sh_degree: int | None = None,
    ) -> list[Path]:
        """As `splat4d export`. Gives the files."""
        edited = self.edited
        if edited.scene.gaussians.table.device.type != "cpu":
            edited = EditedScene.of(edited.scene.to("cpu"), self.edits)
        return formats.export(edited, Path(folder), format, frames, step, up, sh_degree)
