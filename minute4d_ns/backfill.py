"""A plain guess at the background that the objects hid in every frame, so that no hole opens behind them."""

import numpy as np
import torch
from jaxtyping import UInt8

from splat4d.fit.footage import Footage, spread
from splat4d.fit.surfels import discs, surfels_of
from splat4d.prepare.outlines import grown
from splat4d.priors.inpaint import inpaint
from splat4d.render.picture import Picture, render
from splat4d.scene.gaussians import FOREVER, Gaussians4D, joined

SIDE, FRAMES, WITNESSES = 128, 6, 24
SOLID = 0.9
SETBACK = 1.01
"""It lies a little behind the background round it, so that it covers none of that."""


def backfilled(
    gaussians: Gaussians4D, footage: Footage, labels: UInt8[np.ndarray, "T H W"], budget: int
) -> Gaussians4D:
    for index in spread(len(footage), FRAMES):
        background, camera = gaussians[(gaussians.parts == 0).nonzero()[:, 0]], footage.cameras[index].within(SIDE)
        plate = Picture(*(plane.cpu() for plane in vars(render(background, camera, footage.frames[index])).values()))
        known = (plate.accumulation[..., 0] > SOLID).numpy()
        rows, columns = (
            np.linspace(0, full - 1, side).astype(int) for full, side in zip(labels.shape[1:], known.shape, strict=True)
        )
        holes = torch.from_numpy(grown(~known & (labels[index][rows][:, columns] > 0), 1))
        if not (holes.any() and known.any()):
            continue
        trusted = known & ~holes.numpy() if (known & ~holes.numpy()).any() else known
        colours = torch.from_numpy(inpaint((plate.rgb / plate.accumulation.clamp(min=SOLID)).numpy(), trusted, 0))
        depths = SETBACK / torch.from_numpy(inpaint(1 / plate.depth[..., 0].numpy(), trusted, 1))
        points = camera.unproject(camera.pixel_centres(), depths)
        surfels = surfels_of(camera, points, depths, colours)[holes]
        for other in spread(len(footage), WITNESSES):  # nothing may stand where a frame saw further
            pixels, inside, distances = footage.cameras[other].pixel_indices(surfels[:, :3])
            surfels = surfels[~inside | (footage.depths[other].flatten()[pixels] < 1.02 * distances)]
        fill = discs(
            surfels[: max(budget - len(gaussians), 0)], torch.tensor([[0.0, 0.0, 1.0]]), gaussians.harmonics, part=0
        )
        fill.opacity_logits[:], fill.times[:], fill.log_durations[:] = 2, footage.frames[index], FOREVER
        gaussians = joined([gaussians, fill.to(gaussians.table.device)])
    return gaussians
