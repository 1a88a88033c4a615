"""The same model and starting Gaussians, trained as usual: autograd, torch's Adam and gsplat's default strategy."""

from dataclasses import replace

import gsplat
import torch

from minute4d_ns.fit import Fit
from splat4d.fit.loss import PictureLoss
from splat4d.scene.gaussians import Gaussians4D
from splat4d.scene.look import Look
from splat4d.scene.scene import Scene

# gsplat's names, in the table's order, with each one's rows and usual rate.
FIELDS = {
    "means": (3, 1.6e-4), "scales": (3, 5e-3), "quats": (4, 1e-3), "opacities": (1, 5e-2), "velocities": (3, 1.6e-4),
    "times": (1, 1e-2), "durations": (1, 5e-3), "colours": (3, 2.5e-3),
}  # fmt: skip


class PlainGsplat:
    def __init__(self, untrained: Fit) -> None:
        self._start, self._footage, self.steps = untrained.scene, untrained.footage, untrained.steps
        columns = untrained.gaussians.table.T.split([rows for rows, _ in FIELDS.values()], 1)
        self._params = {
            name: torch.nn.Parameter(column.squeeze(1).contiguous())
            for name, column in zip(FIELDS, columns, strict=True)
        }
        self._optimizers = {
            name: torch.optim.Adam([self._params[name]], rate, eps=1e-15) for name, (_, rate) in FIELDS.items()
        }
        self._strategy = gsplat.DefaultStrategy(refine_stop_iter=self.steps // 2)
        self._state = self._strategy.initialize_state()
        self._loss = PictureLoss(untrained.settings.ssim_weight, untrained.settings.depth_weight)

    def _gaussians(self) -> Gaussians4D:
        table = torch.column_stack([self._params[name] for name in FIELDS]).T.contiguous()
        return replace(self._start.gaussians, table=table, parts=torch.zeros_like(table[0], dtype=torch.int32))

    @property
    @torch.no_grad()
    def scene(self) -> Scene:
        return replace(self._start, gaussians=self._gaussians())

    def step(self, step: int) -> None:
        index = int(torch.randint(len(self._footage), ()))
        camera, moment = self._footage.cameras[index], self._gaussians().at(self._footage.frames[index])
        blended, accumulation, info = gsplat.rasterization(
            moment.means,
            moment.quaternions,
            moment.scales,
            moment.opacities,
            moment.colours(camera.position),
            camera.camera_from_world[None],
            camera.intrinsics[None],
            camera.width,
            camera.height,
            packed=False,
            render_mode="RGB+D",
        )
        planes, control = (
            torch.cat([blended[0], accumulation[0]], -1).permute(2, 0, 1),
            (self._params, self._optimizers, self._state),
        )
        self._strategy.step_pre_backward(*control, step + 1, info)  # at step 0 it would wipe the starting opacities
        planes.backward(
            self._loss.with_torch(planes, self._footage.target(index), Look(planes.new_ones(3))).plane_grads
        )
        for optimizer in self._optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        self._strategy.step_post_backward(*control, step + 1, info)
