"""One picture of what training starts from: the cameras' path, and a few frames' masks, depth and tracks."""

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from minute4d_ns.tracking import Objects
from splat4d.fit.footage import Footage, spread
from splat4d.render.labels import numbered, painted

Picture = UInt8[np.ndarray, "h w 3"]
COLUMNS, SIDE = 5, 360
TRACKS, TRAIL = 60, 10
"""In each frame, and their length in frames."""
WHITE, YELLOW = (255, 255, 255), (255, 220, 60)


def overview(footage: Footage, objects: Objects | None) -> Picture:
    shown = spread(len(footage), COLUMNS)
    known = footage.depths[shown].float()[:, ::4, ::4]
    limits = (1 / known[known > 0]).quantile(torch.tensor([0.02, 0.98])) if (known > 0).any() else torch.arange(2.0)
    columns = np.hstack([np.vstack(_column(footage, objects, index, limits)) for index in shown])
    return np.hstack([_from_above(footage, shown, len(columns)), columns])


def _column(footage: Footage, objects: Objects | None, index: int, limits: Float[Tensor, "2"]) -> list[Picture]:
    camera = footage.cameras[index]
    zoom = SIDE / max(camera.width, camera.height)
    camera = camera.resized(round(zoom * camera.width), round(zoom * camera.height))

    def sized(picture: np.ndarray, how: int = cv2.INTER_NEAREST_EXACT) -> np.ndarray:
        return cv2.resize(picture, (camera.width, camera.height), interpolation=how)

    image, depth = (
        sized(footage.images[index].permute(1, 2, 0).numpy(), cv2.INTER_AREA),
        sized(footage.depths[index].float().numpy()),
    )
    ids = (
        torch.from_numpy(sized(objects.labels[index])).long() if objects else torch.zeros(depth.shape, dtype=torch.long)
    )
    masks = cv2.addWeighted(
        image, 0.4, cv2.convertScaleAbs(painted(torch.from_numpy(image) / 255, ids).numpy(), alpha=255), 0.6, 0
    )
    shades = (1 / torch.from_numpy(depth) - limits[0]) / (limits[1] - limits[0] + 1e-6)
    depths = (
        cv2.applyColorMap((255 * shades.clamp(0, 1)).byte().numpy(), cv2.COLORMAP_TURBO)[..., ::-1]
        * (depth > 0)[..., None]
    )
    tracks, on_objects = image // 2, (ids > 0) & torch.from_numpy(depth > 0)
    if objects and on_objects.any():
        chosen = torch.randperm(int(on_objects.sum()), generator=torch.Generator().manual_seed(0))[:TRACKS]
        points = camera.unproject(camera.pixel_centres(), torch.from_numpy(depth))[on_objects][chosen]
        followed = objects.tracker.follow(points, ids[on_objects][chosen], index, -TRAIL if index else TRAIL)
        for trail in camera.project(torch.stack([points, *(later for _, later in followed)], 1))[0]:
            line = trail[(trail.abs() < 10 * SIDE).all(1)].int().numpy()
            cv2.polylines(tracks, [line], False, YELLOW, 1, cv2.LINE_AA)
            cv2.circle(tracks, line[0].tolist(), 2, WHITE, cv2.FILLED)
    titles = f"objects, frame {footage.frames[index]}", "depth", "3D tracks"
    return [_titled(*pair) for pair in zip((numbered(masks, ids), depths, tracks), titles, strict=True)]


def _from_above(footage: Footage, shown: list[int], side: int) -> Picture:
    """The surfaces that the frames see, with the path over them. The first camera looks up the page."""
    eyes, ahead = (
        torch.stack(rows)
        for rows in zip(*((c.position, c.camera_from_world[2, :3]) for c in footage.cameras), strict=True)
    )
    right = torch.nn.functional.normalize(footage.cameras[0].camera_from_world[0, :2] + 1e-6, dim=0)
    page = torch.tensor([[right[0], right[1]], [right[1], -right[0]], [0, 0]])
    points, colours = [], []
    for index in shown:
        camera, depth = footage.cameras[index], footage.depths[index].float()
        near = ((depth > 0) & (depth < 3))[::2, ::2]
        points.append(camera.unproject(camera.pixel_centres(), depth)[::2, ::2][near])
        colours.append(footage.images[index].permute(1, 2, 0)[::2, ::2][near])
    surfaces = torch.cat(points)
    low, high = (torch.cat([surfaces[::20], eyes]) @ page).aminmax(dim=0)

    def placed(world: Float[Tensor, "N 3"]) -> np.ndarray:
        return (
            ((world @ page - (low + high) / 2) * (0.85 * side / ((high - low).max() + 1e-6)) + side / 2)
            .clamp(0, side - 1)
            .int()
            .numpy()
        )

    picture, order = np.full((side, side, 3), 24, np.uint8), surfaces[:, 2].argsort()
    x, y = placed(surfaces[order]).T
    picture[y, x] = torch.cat(colours)[order].numpy()
    cv2.polylines(picture, [placed(eyes)], False, YELLOW, 2, cv2.LINE_AA)
    for start, end in zip(
        placed(eyes[shown]).tolist(), placed(eyes[shown] + 0.12 * ahead[shown]).tolist(), strict=True
    ):
        cv2.arrowedLine(picture, start, end, WHITE, 1, cv2.LINE_AA)
    return _titled(picture, "the camera's path, from above")


def _titled(picture: Picture, title: str) -> Picture:
    banner = np.zeros((20, picture.shape[1], 3), np.uint8)
    cv2.putText(banner, title, (4, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, WHITE, 1, cv2.LINE_AA)
    return np.vstack([banner, picture[20:]])
