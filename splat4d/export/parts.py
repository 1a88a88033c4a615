"""What a skinned scene's parts are, for people and programs: `parts.json` and `parts.png`."""

import json
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor

from splat4d.camera import Camera
from splat4d.render.labels import numbered, painted, part_ids
from splat4d.render.picture import clipped, render_scene
from splat4d.scene.layer import Layer
from splat4d.scene.scene import Scene
from splat4d.scene.skin import carry

VERSION = 1
SIDE, VIEWS = 800, 4
SAMPLE = 300


def write_parts(scene: Scene, folder: Path) -> None:
    parts, cameras = describe(scene), [*scene.cameras().values()]
    (folder / "parts.json").write_text(json.dumps({"version": VERSION, "parts": parts}, indent=2) + "\n")
    start = int(scene.span[0])  # what comes later is shown in the middle of its stay
    frames = cycle(sorted({start, *(sum(part["frames"]) // 2 for part in parts if part["frames"][0] > start)}))
    tiles = [_numbered(scene, camera, next(frames)) for camera in cameras[:: -(-len(cameras) // VIEWS)]]
    height, width = np.max([tile.shape[:2] for tile in tiles], 0).tolist()
    columns = 2 if width > height else len(tiles)
    sheet = Image.new("RGB", (columns * width, -(-len(tiles) // columns) * height))
    for place, tile in enumerate(tiles):
        sheet.paste(Image.fromarray(tile), (place % columns * width, place // columns * height))
    sheet.save(folder / "parts.png")


def describe(scene: Scene) -> list[dict[str, Any]]:
    """In the recording's own axes and units."""
    scene, (start, stop) = scene.to("cpu"), map(int, scene.span)
    hierarchy, parts = scene.hierarchy, scene.gaussians.parts
    source_from_model = scene.from_source.inverse().float()

    def in_source(points: Float[Tensor, "*N 3"]) -> Float[Tensor, "*N 3"]:
        return points @ source_from_model[:3, :3].T + source_from_model[:3, 3]

    skin, count = scene.skin, len(hierarchy.parents)
    assert skin
    movers = scene.gaussians[torch.arange(len(parts) - skin.handles.shape[1], len(parts))]
    parts, first = movers.parts, in_source(scene.posed(start).means[len(parts) - len(movers) :])
    stays = torch.tensor([[start, stop]]).repeat(len(parts), 1) if skin.stays is None else start + skin.stays

    # A sample of each part is enough to follow it through a long recording.
    members = [(parts == part).nonzero()[:, 0] for part in range(count)]
    chosen = torch.cat([own[:: len(own) // SAMPLE + 1] for own in members])
    sample, handles, weights = movers[chosen], skin.handles[:, chosen], skin.weights[:, chosen]
    opacities, last, (paths, reach) = sample.opacity_logits[:, 0].sigmoid(), first[chosen], torch.zeros(2, count)
    shares = opacities / sample.parts.bincount(opacities, count)[sample.parts]
    for row in range(1, stop - start + 1):
        points = in_source(
            Layer(sample, start, binding=(handles, weights, skin.motion.at(row))).posed().gaussians.means
        )
        paths += sample.parts.bincount(shares * (points - last).norm(dim=1), count)
        reach = reach.maximum(sample.parts.bincount(shares * (points - first[chosen]).norm(dim=1), count))
        last = points

    def rounded(values: Tensor) -> Any:
        return values.double().round(decimals=5).tolist()

    descriptions = []
    for part in parts[parts > 0].unique().tolist():
        low, high = first[parts == part].quantile(torch.tensor([0.02, 0.98]), 0)
        nearest = skin.owners[
            members[part][(movers.means[members[part]] - hierarchy.pivots[part]).norm(dim=1).argmin()]
        ]
        descriptions.append(
            {
                "part": part,
                "object": int(hierarchy.object_of_part[part]),
                "parent": int(hierarchy.parents[part]),
                "pivot": rounded(in_source(carry(skin.motion.at(0)[nearest], hierarchy.pivots[part]))),
                "centre": rounded((low + high) / 2),
                "size": rounded((high - low).norm()),
                "frames": stays[members[part]].median(0).values.clamp(start, stop).int().tolist(),
                "gaussians": int((parts == part).sum()),
                "motion": rounded(paths[part]),
                "reach": rounded(reach[part]),
            }
        )
    return descriptions


def _numbered(scene: Scene, camera: Camera, frame: int) -> UInt8[np.ndarray, "H W 3"]:
    zoom = SIDE / max(camera.width, camera.height)
    camera = clipped(camera.resized(round(zoom * camera.width), round(zoom * camera.height)), scene.near)
    ids = part_ids(scene.layers(frame), camera)
    return numbered(cv2.convertScaleAbs(painted(render_scene(scene, camera, frame), ids).cpu().numpy(), alpha=255), ids)
