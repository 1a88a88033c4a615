"""The cameras, and the parts and handles, as named and animated glTF nodes."""

import base64
import json
import math
from pathlib import Path
from typing import Any

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from splat4d.camera import Camera, flip_axes
from splat4d.edit.actor import Actor
from splat4d.export.job import Job
from splat4d.scene.similarity import Similarity, scale_and_rotation, similarity
from splat4d.scene.skin import continuous

FLOAT = 5126


def write(job: Job, folder: Path) -> list[Path]:
    scene, document = job.edited.scene, _Document((torch.tensor(job.frames) - job.frames[0]) / job.edited.scene.fps)
    cameras = scene.cameras()
    if scene.skin:
        for name, camera in cameras.items():
            document.add_camera(f"camera {name}", camera, job.placed(camera)[None])
    else:
        numbers, rows = torch.tensor([int(name) for name in cameras]), [*cameras.values()]
        path = [rows[row] for row in torch.bucketize(torch.tensor(job.frames), (numbers[1:] + numbers[:-1]) / 2)]
        document.add_camera("camera", path[0], torch.stack([job.placed(camera) for camera in path]))
    for actor in job.edited.actors:
        if actor.opacity == 1:  # not an echo
            _add_parts(document, job, actor)
    (file := folder / "scene.gltf").write_text(document.text())
    return [file]


def _add_parts(document: "_Document", job: Job, actor: Actor) -> None:
    """A part's origin is its pivot, and a handle's its centre. In the first frame their axes are the output's."""

    def nodes_at(motions: Similarity, origins: Float[Tensor, "P 3"]) -> Similarity:
        rest = similarity(job.output_from_model[:3, :3].inverse().expand(len(origins), 3, 3), origins.double())
        return job.output_from_model @ motions.double() @ rest

    scene, objects, nodes = actor.scene, dict[int, int](), dict[int, int]()
    pivots = scene.hierarchy.pivots if scene.skin else actor.skeleton().bodies.centres
    parts = nodes_at(torch.stack([actor.part_motions(frame) for frame in job.frames]), pivots)
    for part, parent in [*enumerate(actor.parents)][1:]:
        number = actor.roles[part].number
        if (owner := job.edited.object_of_part[number]) not in objects:
            objects[owner] = document.add(f"object {owner}", torch.eye(4)[None])
        local = parts[:, parent].inverse() @ parts[:, part] if parent else parts[:, part]
        nodes[part] = document.add(f"part {number}", local, nodes[parent] if parent else objects[owner])
    if scene.skin:
        handles = nodes_at(
            torch.stack([actor.handle_motions(frame) for frame in job.frames]), scene.skin.motion.centres
        )
        for handle, part in enumerate(scene.hierarchy.part_of_handle.tolist()):
            if part:
                name = f"part {actor.roles[part].number} handle {handle}"
                document.add(name, parts[:, part].inverse() @ handles[:, handle], nodes[part])


class _Document:
    def __init__(self, seconds: Float[Tensor, "T"]) -> None:
        self._data = bytearray()
        self._roots: list[int] = []
        self._lists: dict[str, list[dict[str, Any]]] = {
            key: [] for key in ("nodes", "cameras", "accessors", "bufferViews", "samplers", "channels")
        }
        self._times = self._accessor(seconds[:, None])

    def _append(self, key: str, **item: Any) -> int:
        self._lists[key].append(item)
        return len(self._lists[key]) - 1

    def _accessor(self, values: Float[Tensor, "T K"]) -> int:
        values = values.float()
        view = self._append("bufferViews", buffer=0, byteOffset=len(self._data), byteLength=4 * values.numel())
        self._data += values.numpy().astype("<f4").tobytes()
        kind, limits = ("SCALAR", "VEC2", "VEC3", "VEC4")[values.shape[1] - 1], values.aminmax(dim=0)
        bounds = {"min": limits.min.tolist(), "max": limits.max.tolist()}
        return self._append("accessors", bufferView=view, componentType=FLOAT, count=len(values), type=kind, **bounds)

    def add(self, name: str, poses: Similarity, parent: int | None = None, **more: Any) -> int:
        """With a pose for each time, or one for all."""
        scales, rotations = scale_and_rotation(poses)
        quaternions = continuous(roma.rotmat_to_unitquat(rotations))
        paths = {"translation": poses[:, :3, 3], "rotation": quaternions, "scale": scales[:, None].expand(-1, 3)}
        node = self._append("nodes", name=name, **{path: values[0].tolist() for path, values in paths.items()}, **more)
        (self._roots if parent is None else self._lists["nodes"][parent].setdefault("children", [])).append(node)
        for path in ("translation", "rotation") * (len(poses) > 1):  # no edit changes a scale over time
            sampler = self._append("samplers", input=self._times, output=self._accessor(paths[path]))
            self._append("channels", sampler=sampler, target={"node": node, "path": path})
        return node

    def add_camera(self, name: str, camera: Camera, poses: Similarity) -> None:
        """glTF has no principal point, so the whole calibration goes in `extras`."""
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.tolist()
        lens = {"yfov": 2 * math.atan(camera.height / 2 / fy), "aspectRatio": camera.width * fy / (camera.height * fx)}
        extras = {"width": camera.width, "height": camera.height, "fx": fx, "fy": fy, "cx": cx, "cy": cy}
        index = self._append(
            "cameras", name=name, type="perspective", perspective=lens | {"znear": 0.01}, extras=extras
        )
        self.add(name, flip_axes(poses), camera=index)

    def text(self) -> str:
        lists = dict(self._lists)
        animation = {"name": "motion", "samplers": lists.pop("samplers"), "channels": lists.pop("channels")}
        uri = "data:application/octet-stream;base64," + base64.b64encode(self._data).decode()
        return json.dumps(
            {
                "asset": {"version": "2.0", "generator": "splat4d"},
                "scene": 0,
                "scenes": [{"nodes": self._roots}],
                "buffers": [{"byteLength": len(self._data), "uri": uri}],
                **({"animations": [animation]} if animation["channels"] else {}),
                **lists,
            }
        )
