"""What the renderer draws and the exporters write: groups of Gaussians, each at its own moment."""

from dataclasses import dataclass, replace

from jaxtyping import Float, Int
from torch import Tensor

from splat4d.camera import Camera
from splat4d.render.skinning import skinner_for
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.skin import Transforms


@dataclass(frozen=True)
class Layer:
    gaussians: Gaussians4D
    frame: float
    shift: tuple[float, ...] = (0.0, 0.0, 0.0)
    opacity: float = 1.0
    """It multiplies that of each Gaussian. Many overlap, so the layer looks more solid than this."""
    ghost: float = 1.0
    """The picture is this share of the picture with the layer, and the rest of that without it."""
    selected: bool = False
    binding: tuple[Int[Tensor, "K M"], Float[Tensor, "K M"], Transforms] | None = None
    """The handles and weights of the last M Gaussians, and the handles' pose."""
    dissolve: tuple[float, float] = (0.0, 1.0)
    """The picture is a mean over draws from 0 to 1, and the layer is in those of this range."""

    def is_in(self, draw: float) -> bool:
        return self.dissolve[0] <= draw < self.dissolve[1]

    def posed(self) -> "Layer":
        """With no binding."""
        if self.binding is None:
            return self
        table = skinner_for(self.gaussians.table.device).forward(self.gaussians.table, *self.binding)
        return replace(self, gaussians=replace(self.gaussians, table=table), binding=None)

    def seen_from(self, camera: Camera) -> Camera:
        """Moving the camera instead spares moving every Gaussian."""
        if not any(self.shift):
            return camera
        pose = camera.camera_from_world.clone()
        pose[:3, 3] += pose[:3, :3] @ pose.new_tensor(self.shift)
        return replace(camera, camera_from_world=pose)
