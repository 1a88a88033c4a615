"""What a skinned scene's parts are, for people and programs: `parts.json` and `parts.png`."""

import json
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
from splat4d.scene.scene import Scene

VERSION = 1
SIDE, VIEWS = 800, 4


def write_parts(scene: Scene, folder: Path) -> None:
    (folder / "parts.json").write_text(json.dumps({"version": VERSION, "parts": describe(scene)}, indent=2) + "\n")
    cameras = [*scene.cameras().values()]
    tiles = [_numbered(scene, camera) for camera in cameras[:: -(-len(cameras) // VIEWS)]]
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

    movers = parts.nonzero()[:, 0]
    parts, opacities = parts[movers], scene.gaussians.opacity_logits[movers, 0].sigmoid()
    first = last = in_source(scene.posed(start).means[movers])
    paths, reach = torch.zeros(2, len(hierarchy.parents))
    mass = parts.bincount(opacities, len(paths))
    for frame in range(start + 1, stop + 1):
        points = in_source(scene.posed(frame).means[movers])
        paths += parts.bincount(opacities * (points - last).norm(dim=1), len(paths)) / mass
        reach = reach.maximum(parts.bincount(opacities * (points - first).norm(dim=1), len(paths)) / mass)
        last = points

    def rounded(values: Tensor) -> Any:
        return values.double().round(decimals=5).tolist()

    descriptions = []
    for part in parts.unique().tolist():
        low, high = first[parts == part].quantile(torch.tensor([0.02, 0.98]), 0)
        descriptions.append(
            {
                "part": part,
                "object": int(hierarchy.object_of_part[part]),
                "parent": int(hierarchy.parents[part]),
                "pivot": rounded(in_source(hierarchy.pivots[part])),
                "centre": rounded((low + high) / 2),
                "size": rounded((high - low).norm()),
                "gaussians": int((parts == part).sum()),
                "motion": rounded(paths[part]),
                "reach": rounded(reach[part]),
            }
        )
    return descriptions


def _numbered(scene: Scene, camera: Camera) -> UInt8[np.ndarray, "H W 3"]:
    zoom, frame = SIDE / max(camera.width, camera.height), scene.span[0]
    camera = clipped(camera.resized(round(zoom * camera.width), round(zoom * camera.height)), scene.near)
    ids = part_ids(scene.layers(frame), camera)
    return numbered(cv2.convertScaleAbs(painted(render_scene(scene, camera, frame), ids).cpu().numpy(), alpha=255), ids)
