"""Each export of a run, read back by other code and rendered, against our own render; and its time and size."""

import argparse
import base64
import io
import json
import shutil
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import gsply
import numpy as np
import torch
from PIL import Image

from splat4d.api import Camera, Run, load, load_edits
from splat4d.metrics import psnr
from splat4d.render.picture import render
from splat4d.scene.harmonics import DC
from splat4d.scene.static import static_gaussians


def drawn(camera: Camera, *fields: np.ndarray) -> torch.Tensor:
    return render(static_gaussians(*map(torch.tensor, fields)), camera, 0).rgb.clamp(0, 1)


def ply_picture(file: Path, camera: Camera) -> torch.Tensor:
    data = gsply.plyread(file)
    coefficients = np.hstack([data.sh0, data.shN.reshape(len(data), -1)])
    return drawn(camera, data.means, data.scales, data.quats, data.opacities, coefficients)


def splatv_picture(file: Path, camera: Camera, time: float) -> torch.Tensor:
    """By the rules of splaTV's shader."""
    content = file.read_bytes()
    magic, length = struct.unpack_from("<II", content)
    (header,) = json.loads(content[8 : 8 + length])
    raw = np.frombuffer(content, np.uint8, offset=8 + length).reshape(-1, 64)
    assert magic == 0x674B and raw.size == header["size"] == header["texwidth"] * header["texheight"] * 16
    halves = raw[:, 12:].copy().view("<f2")
    raw, halves = (
        rows[np.abs(time - halves[:, 24].astype("f")) < 1.978 * halves[:, 25].astype("f")] for rows in (raw, halves)
    )
    halves, (position, rgba) = halves.astype("f"), (raw[:, :12].copy().view("<f4"), raw[:, 28:32] / 255)
    d = time - halves[:, 24:25]
    means = position + halves[:, 10:13] * d + halves[:, 13:16] * d**2 + halves[:, 16:19] * d**3
    opacities = torch.from_numpy(rgba[:, 3] * np.exp(-((d[:, 0] / halves[:, 25]) ** 2)))
    scales, quaternions = np.log(halves[:, 4:7] + 1e-12), halves[:, :4] + halves[:, 20:24] * d
    return drawn(camera, means, scales, quaternions, opacities.logit(1e-6).numpy(), (rgba[:, :3] - 0.5) / DC)


@contextmanager
def browser_page(**options: Any) -> Iterator[Any]:
    """In the system's Chromium, which can reach no other machine."""
    from playwright.sync_api import sync_playwright

    flags = [
        "--enable-unsafe-swiftshader",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_page(**options)
        browser.close()


def html_picture(page: Any, file: Path, camera: str, frame: float) -> torch.Tensor:
    page.goto("about:blank")
    page.goto(f"{file.absolute().as_uri()}#exact&camera={camera}&frame={frame}")
    page.get_by_text(f"Frame {frame:g}").wait_for(timeout=120_000)
    encoded = page.evaluate("document.querySelector('canvas').toDataURL()").split(",")[1]
    return torch.tensor(np.array(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"))) / 255


def measure(run: Run, folder: Path, page: Any) -> None:
    (start, stop), names, scene = run.span, [*run.cameras], run.edited.scene
    frames = np.linspace(start, stop, 5)[1:4].round().astype(int).tolist()
    views = list(zip(names[-3:] if scene.skin else map(str, frames), frames, strict=True))
    near = {name: replace(camera, near=max(scene.near, 0.01) / scene.scale) for name, camera in run.cameras.items()}
    readers = {
        "ply": lambda files, name, frame: ply_picture(files[frame - start], near[name]),
        "splatv": lambda files, name, frame: splatv_picture(files[0], near[name], (frame - start) / (stop - start)),
        "html": lambda files, name, frame: html_picture(page, files[0], name, frame),
        "gltf": None,
    }
    for kind, read in readers.items():
        began = time.perf_counter()
        files = run.export(folder / kind, kind)
        line = f"{kind}: {time.perf_counter() - began:.1f} s, {sum(file.stat().st_size for file in files) / 1e6:.1f} MB"
        if read:
            scores = [
                psnr(read(files, name, frame), run.render(run.cameras[name], frame)["rgb"]) for name, frame in views
            ]
            line += f", {min(scores):.1f} dB at worst"
        print(line, flush=True)
        shutil.rmtree(folder / kind)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("run", type=Path)
    options.add_argument("--edits", type=load_edits, default=[])
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name, browser_page() as page:
        measure(load(given.run, "cpu").edit(*given.edits), Path(name), page)
