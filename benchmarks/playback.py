"""The time of a 640x360 frame with each edit, and the frames a second that the real viewer sends while it plays."""

import argparse
import io
import os
import re
import subprocess
import sysconfig
import time
from pathlib import Path

import msgspec
import numpy as np
import psutil
from PIL import Image
from websockets.sync.client import connect

from splat4d.api import Camera, Edit, load

EDITS = {
    "none": Edit(),
    "speed": Edit(objects=(1,), speed=0.5),
    "freeze a part": Edit(parts=(1,), freeze=20),
    "loop with a blend": Edit(loop=(5, 25), loop_blend=4),
    "ghost": Edit(objects=(1,), ghost=0.5),
    "hide": Edit(objects=(1,), hide=True),
    "move and turn": Edit(objects=(1,), translate=(0.1, 0, 0), rotate=(0, 20, 0)),
    "3 echoes": Edit(objects=(1,), echo=3),
}


def frame_times(path: Path) -> None:
    run = load(path)
    first = next(iter(run.cameras.values()))
    focal = float(first.intrinsics[1, 1]) * 360 / first.height
    camera = Camera(
        first.camera_from_world, first.intrinsics.new_tensor([[focal, 0, 320], [0, focal, 180], [0, 0, 1]]), 640, 360
    )
    runs, seconds = {name: run.edit(edit) for name, edit in EDITS.items()}, {name: [] for name in EDITS}
    for frame in np.linspace(*run.span, 61).tolist():
        for name, edited in runs.items():
            start = time.perf_counter()
            edited.render(camera, frame)["rgb"].cpu()
            seconds[name].append(time.perf_counter() - start)
    means = {name: np.mean(values[1:]) for name, values in seconds.items()}
    for name, mean in means.items():
        print(f"{name}: {1e3 * mean:.1f} ms, {mean / means['none']:.2f} times", flush=True)


def viewer_rate(path: Path, seconds: float = 6) -> tuple[float, np.ndarray, float]:
    """Frames a second, their size, and gigabytes. The client only listens, as a browser would take a core."""
    words = [Path(sysconfig.get_path("scripts"), "ns-viewer"), "--load-config", path / "config.yml"]
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=unbuffered) as viewer:
        try:
            port = next(match[1] for line in viewer.stdout if (match := re.search(r"ws://127.0.0.1:(\d+)", line)))
            time.sleep(2)  # the server is up before its controls are
            with connect(f"ws://127.0.0.1:{port}", max_size=None, proxy=None, compression=None) as socket:
                sizes = _play(socket, seconds)
            gigabytes = psutil.Process(viewer.pid).memory_info().rss / 1e9
        finally:
            viewer.kill()
    return len(sizes) / seconds, np.median(sizes, 0), gigabytes


def _play(socket, seconds: float) -> list[tuple[int, int]]:
    def send(kind: str, **fields: object) -> None:
        socket.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def messages():
        while True:
            yield from msgspec.msgpack.decode(socket.recv(10))

    camera = {"wxyz": [1, 0, 0, 0], "position": [0, 0, 0], "fov": 1, "look_at": [1, 0, 0], "up_direction": [0, 0, 1]}
    send("ViewerCameraMessage", aspect=16 / 9, **camera)
    settings, sizes, start = {"Max res": 640, "Speed": 0.5, "Rotate": [0, 20, 0], "Play": True}, [], None
    for message in messages():
        if message.get("label") in settings and message["type"] != "GuiAddButtonMessage":
            send("GuiUpdateMessage", id=message["id"], updates={"value": settings.pop(message["label"])})
        if message["type"] == "BackgroundImageMessage" and not settings:
            start = start or time.perf_counter() + 3
            if time.perf_counter() > start + seconds:
                break
            if time.perf_counter() > start:
                sizes.append(Image.open(io.BytesIO(message["rgb_bytes"])).size)
    return sizes


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("run", type=Path)
    path = options.parse_args().run
    frame_times(path)
    rate, (width, height), _ = viewer_rate(path)
    print(f"viewer: {rate:.1f} frames a second at {width:.0f}x{height:.0f}")
