"""The first frame's Gaussians, from its pictures alone; and background for where none has been seen yet."""

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from motionsplicer_ns import calibration, change
from motionsplicer_ns.footage import RigFootage
from motionsplicer_ns.hull import hull_surfels
from splat4d.camera import Camera
from splat4d.fit.surfels import Surfels, voxel_gaussians
from splat4d.priors import stereo
from splat4d.priors.inpaint import inpaint
from splat4d.priors.normals import grid_normals
from splat4d.priors.room import Room, find_room
from splat4d.render.picture import render
from splat4d.scene.gaussians import FOREVER, Gaussians4D, joined
from splat4d.scene.harmonics import Harmonics

SIDE = 160
VOTES = 3
"""The other cameras that must agree on a point."""
UNEXPLAINED = 0.06
"""The difference in colour from the room at which a pixel shows something else."""
ROOM_OPACITY_LOGIT, MARGIN = 1.5, 25
"""The margin is in points of the room."""
FAR = 2.5
"""Where background goes of which nothing is known."""


def first_gaussians(
    footage: RigFootage, silhouettes: list[Bool[np.ndarray, "H W"]], harmonics: Harmonics
) -> Gaussians4D:
    """The room; what stands in it, where cameras agree on its depth; and the hull of what moves."""
    small, large = ([camera.to("cpu").within(side) for camera in footage.cameras] for side in (SIDE, change.SIDE))
    pictures, large_pictures = footage.shrunk(0, small), footage.shrunk(0, large)
    depths = stereo.sweep(small, pictures)
    sure = [votes >= VOTES for votes in stereo.agreement(small, depths)]
    surfels = [_surfels(*view) for view in zip(small, depths, pictures, strict=True)]
    points = [own[..., :3].where(known[..., None], torch.nan) for own, known in zip(surfels, sure, strict=True)]
    calibration.check_textures(footage.source, footage.names, calibration.likenesses(small, pictures, points))
    calibration.check_silhouettes(footage.source, footage.names, large, silhouettes)

    room = _room_gaussians(find_room(large, large_pictures, silhouettes, points), harmonics)
    found = [hull_surfels(large, large_pictures, silhouettes)]
    for camera, picture, own, known in zip(small, pictures, surfels, sure, strict=True):
        behind = render(room, camera, 0)
        difference = change.difference((behind.rgb / behind.accumulation.clamp(min=0.01)).numpy(), picture)
        found.append(own[known & torch.from_numpy(cv2.blur(difference, (3, 3)) > UNEXPLAINED)])
    return joined([room, lasting_gaussians(torch.cat(found), harmonics)])


def _room_gaussians(room: Room, harmonics: Harmonics) -> Gaussians4D:
    """A margin of larger ones continues the room a little past what the cameras saw."""
    margin = torch.from_numpy(cv2.distanceTransform((~room.seen).numpy().astype(np.uint8), cv2.DIST_L2, 3))
    normals = grid_normals(torch.from_numpy(cv2.blur(room.points.numpy(), (7, 7))))
    gaps = room.points.diff(dim=0, prepend=room.points[:1]).norm(dim=-1).clamp(room.spacing, 3 * room.spacing)
    sizes = gaps * torch.where(margin < 3, 0.9, 3)
    surfels = torch.cat([room.points, normals, room.colours, sizes[..., None]], -1)
    gaussians = lasting_gaussians(surfels[margin < MARGIN], harmonics)
    gaussians.opacity_logits[:] = ROOM_OPACITY_LOGIT
    return gaussians


def missing_background(
    background: Gaussians4D,
    cameras: list[Camera],
    pictures: list[Float[np.ndarray, "h w 3"]],
    covered: list[Bool[np.ndarray, "h w"]],
) -> Gaussians4D:
    """For each camera's holes, at the depth of what surrounds them. Behind movers the colour is a guess too."""
    added: list[Gaussians4D] = []
    for camera, picture, hidden in zip(cameras, pictures, covered, strict=True):
        seen = render(joined([background, *added]), camera, 0)
        filled, depth = seen.accumulation[..., 0].cpu().numpy(), seen.depth[..., 0].cpu().numpy()
        nearness = inpaint(1 / depth.clip(min=0.05), filled > 0.5, 1 / FAR)
        surfels = _surfels(camera.to("cpu"), torch.from_numpy(1 / nearness), inpaint(picture, ~hidden, 0.5))
        surfels[..., 9] *= 1.5
        added.append(
            lasting_gaussians(surfels[torch.from_numpy(filled < 0.3)], background.harmonics).to(background.table.device)
        )
    return joined(added)


def _surfels(
    camera: Camera, depth: Float[Tensor, "h w"], picture: Float[np.ndarray, "h w 3"]
) -> Float[Tensor, "h w 10"]:
    points, pixel_sizes = camera.unproject(camera.pixel_centres(), depth), depth / camera.intrinsics[0, 0]
    smooth = camera.unproject(camera.pixel_centres(), torch.from_numpy(cv2.blur(depth.numpy(), (5, 5))))
    return torch.cat([points, grid_normals(smooth), torch.from_numpy(picture), pixel_sizes[..., None]], -1)


def lasting_gaussians(surfels: Surfels, harmonics: Harmonics) -> Gaussians4D:
    gaussians = voxel_gaussians(surfels, harmonics)
    gaussians.log_durations[:] = FOREVER
    return gaussians
