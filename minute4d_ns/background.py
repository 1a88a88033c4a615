"""The background that a long video's windows share: Gaussians that never move or fade, from frames all over it."""

import cv2
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from minute4d_ns.fit import Fit
from minute4d_ns.initialisation import Seeds, grid, grown, static_gaussians
from splat4d.fit.footage import Footage, spread
from splat4d.fit.loss import Loss
from splat4d.fit.surfels import surfels_of, within_budget
from splat4d.priors.flow import grey, sample
from splat4d.priors.motion import MOTION_PROBABILITY, WITNESSES, Witnesses
from splat4d.progress import map_in_threads
from splat4d.scene.gaussians import FOREVER, LOG_DURATION, VELOCITY
from splat4d.scene.order import in_order
from splat4d.scene.windows import Piece


class BackgroundFit(Fit):
    """Its frames are too far apart for optical flow. What moves is left out of the loss."""

    effort, min_frames = 0.5, 30

    def _seed(self, footage: Footage, device: torch.device) -> Seeds:
        views, witnesses = self._splits.train.views, _witnesses(footage)

        def seed_frame(index: int) -> tuple[Tensor, Tensor]:
            camera, pixels, image = footage.cameras[index], grid(*views[index].size, index), footage.images[index]
            depths = sample(footage.depths[index].float().numpy(), pixels, nearest=True)
            points = camera.unproject(pixels, depths)
            moving = witnesses.see_through(points, sample(grey(image), pixels)) & (depths > 0)
            if (labels := views[index].labels()) is not None:
                moving |= sample(labels, pixels, nearest=True) > 0
            if (probability := views[index].motion()) is not None:
                moving |= sample(probability, pixels) > MOTION_PROBABILITY
            still, colours = ~grown(moving), sample(cv2.merge(list(image.numpy())), pixels) / 255
            return still, surfels_of(camera, points, depths, colours)[still & (depths > 0)]

        still, surfels = zip(*map_in_threads(seed_frame, range(len(footage)), "Seeding the background"), strict=True)
        gaussians = within_budget(static_gaussians(torch.cat(surfels), self.harmonics, footage), self.budget * 3 // 4)
        # A time that means nothing else tells the rates which camera is nearest.
        eyes = torch.stack([camera.position for camera in footage.cameras])
        nearest = torch.cat([torch.cdist(some, eyes).argmin(1) for some in gaussians.means.split(2**14)])
        gaussians.times[:, 0], gaussians.log_durations[:] = torch.tensor(footage.frames)[nearest], FOREVER
        self._still, self._rates[VELOCITY : LOG_DURATION + 1] = torch.stack(still).to(device), 0
        return Seeds(in_order(gaussians), torch.stack(still))

    @property
    def budget(self) -> int:
        return self.settings.max_gaussians // 2

    def _counted(self, loss: Loss, index: int) -> Loss:
        still = interpolate(self._still[index, None, None].float(), loss.error.shape, mode="nearest-exact")[0, 0]
        return Loss(loss.terms, loss.plane_grads.mul_(still), loss.error.mul_(still))

    def _finish(self) -> None:
        """Nothing moves, so there are no parts to settle."""

    @property
    def piece(self) -> Piece:
        gaussians = self.gaussians.to("cpu")
        return Piece(gaussians.table, gaussians.parts, torch.arange(0), self._aligner.corrections.to("cpu"))


def _witnesses(footage: Footage) -> Witnesses:
    return Witnesses(
        (footage.cameras[index], footage.depths[index].float().numpy(), grey(footage.images[index]))
        for index in spread(len(footage), WITNESSES)
    )
