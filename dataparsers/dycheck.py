"""DyCheck's iPhone scenes, Nerfies and HyperNeRF: `dataset.json`, `camera/` and `rgb/<factor>x/`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dataparsers.arrays import read_npy
from dataparsers.calibration import Calibration, pose_matrix
from dataparsers.checks import numbers, read_json, reading, require_one_camera
from dataparsers.limits import require_frames
from dataparsers.listing import folders_in
from dataparsers.pictures import picture_size, read_mask, read_picture
from splat4d.errors import InputError
from splat4d.recording import USUAL_FPS, Recording, View


def recognises(path: Path) -> bool:
    return (path / "dataset.json").is_file() and (path / "camera").is_dir()


def read(path: Path) -> Recording:
    extra = read_json(path / "extra.json") if (path / "extra.json").exists() else {}
    field = partial(numbers, path / "extra.json", extra)
    up = torch.from_numpy(field("up", 3)) if "up" in extra else None
    if up is not None and not 0.5 < up.norm() < 2:
        raise InputError(f"{path / 'extra.json'}: `up` must be a direction of length 1. Correct it, or take it out.")
    factor = f"{field('factor'):g}x" if "factor" in extra else "1x"
    rgb, depth, covisible = (_scaled(path / kind, factor) for kind in ("rgb", "depth", "covisible"))
    covisible = next(filter(Path.is_dir, (covisible / "val", covisible / "val_intl")), covisible / "val")
    train, validation = _ids(path, "train"), _ids(path, "val")
    frames, cameras = _frames_and_cameras(path / "metadata.json", train + validation)
    require_one_camera(path / "metadata.json", [frames[name] for name in train])
    # One camera's frames between those that train take their neighbours' corrections, and so go unnamed.
    between = len(set(cameras.values())) == 1 and len(set(frames.values())) == len(frames)

    def view(name: str, **fields: Any) -> View:
        file = rgb / f"{name}.png"
        calibration = _calibration(path / f"camera/{name}.json").fitted(file, name, *picture_size(file))
        return calibration.view(frames[name], partial(read_picture, file, backdrop=None), name=name, **fields)

    def train_view(name: str) -> View:
        return view(name, **({"read_depth": partial(_depth, depth / f"{name}.npy")} if depth.is_dir() else {}))

    def test_view(name: str) -> View:
        scored = partial(read_mask, covisible / f"{name}.png") if covisible.is_dir() else None
        return view(name, camera_name="" if between else f"cam{cameras[name]}", read_scored=scored)

    return Recording(
        str(path),
        tuple(map(train_view, sorted(train, key=frames.__getitem__))),
        float(field("fps")) if "fps" in extra else USUAL_FPS,
        up,
        test_views=tuple(map(test_view, validation)),
    )


def _scaled(folder: Path, factor: str) -> Path:
    """Its subfolder of that factor, or else the one with the largest pictures."""
    return folder / factor if (folder / factor).is_dir() else next(iter(folders_in(folder)), folder / factor)


def _ids(path: Path, split: str) -> list[str]:
    own = path / f"splits/{split}.json"
    file, key = (own, "frame_names") if own.exists() else (path / "dataset.json", f"{split}_ids")
    ids = read_json(file).get(key)
    if not (isinstance(ids, list) and all(isinstance(name, str) for name in ids) and (ids or split == "val")):
        raise InputError(f"{file}: `{key}` must list the names of frames. Export the recording again.")
    return ids


def _frames_and_cameras(file: Path, ids: list[str]) -> tuple[dict[str, int], dict[str, int]]:
    metadata = read_json(file)
    with reading(file, "a `warp_id` and a `camera_id` for each frame", KeyError):
        frames, cameras = ({name: int(metadata[name][key]) for name in ids} for key in ("warp_id", "camera_id"))
        if min(frames.values()) < 0:
            raise ValueError("one is negative")
    require_frames(file, max(frames.values()))
    return frames, cameras


def _calibration(file: Path) -> Calibration:
    table = read_json(file)
    field = partial(numbers, file, table)
    rotation, focal = field("orientation", 3, 3), float(field("focal_length"))
    lens = focal, focal * float(field("pixel_aspect_ratio")), *field("principal_point", 2)
    tangential = field("tangential" if "tangential" in table else "tangential_distortion", 2)
    distortion = np.insert(field("radial_distortion", 3), 2, tangential)
    pose = pose_matrix(rotation, -rotation @ field("position", 3))
    return Calibration.checked(file, pose, lens, field("image_size", 2), distortion)


def _depth(file: Path) -> np.ndarray:
    return read_npy(file, "H", "W", 1)[..., 0].astype(np.float32)
