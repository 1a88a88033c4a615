"""One web page that holds a scene and plays it, offline. It skins and slices as the renderer does."""

import base64
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from splat4d.errors import InputError
from splat4d.export.job import Job
from splat4d.scene.gaussians import LIFETIME
from splat4d.scene.layer import Layer

MOST_CHARACTERS = 500 * 10**6
"""Chromium's longest string is 2**29 - 24."""


def write(job: Job, folder: Path) -> list[Path]:
    edited, frames = job.edited, []
    groups: dict[int, tuple[int, dict[str, Any], Layer]] = {}  # holding the layer keeps its id from being used again
    for frame in job.frames:
        layers = []
        for layer in job.layers(frame):
            if id(layer.gaussians) not in groups:
                groups[id(layer.gaussians)] = len(groups), _group(layer), layer
                if sum(len(text) for _, group, _ in groups.values() for text in group.values()) > MOST_CHARACTERS:
                    raise InputError(
                        f"A page holds {MOST_CHARACTERS // 10**6} MB, which the frames up to {frame:g} exceed. "
                        "Export fewer with --frames."
                    )
            described = {"frame": layer.frame, "shift": layer.shift, "opacity": layer.opacity * layer.ghost}
            pose = {"pose": _packed(layer.binding[2])} if layer.binding else {}
            layers.append({"group": groups[id(layer.gaussians)][0], **described, **pose})
        frames.append({"number": frame, "layers": layers})
    cameras = [
        {
            "name": name,
            "pose": c.camera_from_world[:3].tolist(),
            "lens": c.intrinsics[:2].tolist(),
            "size": (c.width, c.height),
        }
        for name, c in job.cameras().items()
    ]
    content = {
        "groups": [group for _, group, _ in groups.values()],
        "frames": frames,
        "cameras": cameras,
        "fps": edited.scene.fps / job.step,
        "backdrop": edited.backdrop,
        "near": edited.near,
        "lifetime": LIFETIME,
    }
    text = json.dumps(content).replace("<", "\\u003c")  # or a camera's name could end the script
    page = (files("splat4d.export") / "player.html").read_text("utf-8")
    (file := folder / "scene.html").write_text(page.replace("SCENE_JSON", text), "utf-8")
    return [file]


def _group(layer: Layer) -> dict[str, Any]:
    g = layer.gaussians
    rest = (
        g.velocities * 256,  # out of the range in which half floats lose digits
        g.log_durations,
        g.log_scales,
        torch.nn.functional.normalize(g.quaternions, dim=1),
        g.opacity_logits.sigmoid(),
        g.mean_colours.clamp(min=0),
    )
    group = {"places": _packed(torch.cat([g.means, g.times], 1)), "rest": _packed(torch.cat(rest, 1).half())}
    if layer.binding:
        group |= {"handles": _packed(layer.binding[0].T.short()), "weights": _packed(layer.binding[1].T)}
    return group


def _packed(values: Tensor) -> str:
    return base64.b64encode(values.numpy().tobytes()).decode()
