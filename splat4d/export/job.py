"""What every exporter is given."""

from dataclasses import dataclass

from splat4d.camera import Camera
from splat4d.edit.edited import EditedScene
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

    def placed(self, camera: Camera) -> Similarity:
        """From a camera's own axes to the output's, with no scale."""
        pose = self.output_from_model @ camera.camera_from_world.double().inverse()
        pose[:3, :3] = scale_and_rotation(pose)[1]
        return pose
