"""What every exporter is given."""

from dataclasses import dataclass, replace
from itertools import groupby

from splat4d.camera import Camera
from splat4d.edit.edited import EditedScene
from splat4d.scene.layer import Layer
from splat4d.scene.similarity import Similarity, scale_and_rotation


@dataclass(frozen=True)
class Job:
    edited: EditedScene
    """On the CPU."""
    frames: list[float]
    """Output frames, evenly spaced."""
    step: float
    output_from_model: Similarity
    sh_degree: int | None

    def layers(self, frame: float) -> list[Layer]:
        """No format can mix two pictures, so at a seam one window gives way to the next at once."""
        return [layer for layer in self.edited.layers(frame) if layer.is_in(0.5)]

    def by_window(self) -> list["Job"]:
        windows = self.edited.scene.windows
        stretches = groupby(self.frames, lambda frame: windows and windows.index_at(frame))
        return [replace(self, frames=list(frames)) for _, frames in stretches]

    def cameras(self) -> dict[str, Camera]:
        """Of a long video, those of the windows in which these frames lie."""
        scene = self.edited.scene
        if not (windows := scene.windows):
            return scene.cameras()
        first, last = (windows.index_at(frame) for frame in (self.frames[0], self.frames[-1]))
        return {name: each for name, each in scene.cameras().items() if first <= windows.index_at(int(name)) <= last}

    def placed(self, camera: Camera) -> Similarity:
        """From a camera's own axes to the output's, with no scale."""
        pose = self.output_from_model @ camera.camera_from_world.double().inverse()
        pose[:3, :3] = scale_and_rotation(pose)[1]
        return pose
