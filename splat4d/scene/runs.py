"""Opens a run's checkpoint without nerfstudio or its recording, and never runs code that is in it."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch

from splat4d.errors import InputError
from splat4d.scene.scene import Scene
from splat4d.scene.windows import FOLDER

MODEL_STATE = "_model._extra_state"


def checkpoints_in(folder: Path) -> list[Path]:
    """The oldest first. Whatever else a file manager has left there does not count."""
    return sorted(file for file in folder.glob("step-*.ckpt") if re.fullmatch(r"step-\d{9}", file.stem))


def find_checkpoint(run: Path | str) -> Path:
    """The newest, given a run's folder, its `config.yml` or its `nerfstudio_models`. A checkpoint gives itself."""
    path = Path(run)
    folder = path.parent if path.is_file() else path
    found = [path] if path.suffix == ".ckpt" else checkpoints_in(folder / "nerfstudio_models") or checkpoints_in(folder)
    if not (found and found[-1].is_file()):
        raise InputError(f"{run}: there is no checkpoint there. Give a run's folder, or the config.yml in it.")
    return found[-1]


def read_checkpoint(file: Path) -> dict[str, Any]:
    """Its tensors are on the CPU."""
    try:
        checkpoint = torch.load(file, "cpu", weights_only=True)
        if "version" in (scene := checkpoint["pipeline"][MODEL_STATE]["scene"]):
            if scene.get("windows"):  # wherever the run was trained
                scene["windows"]["folder"] = str(file.absolute().parent.parent / FOLDER)
            return checkpoint
    except OSError, RuntimeError, EOFError, LookupError, TypeError, ValueError, pickle.UnpicklingError:
        pass
    raise InputError(f"{file}: this is not a whole checkpoint of splat4d. Copy the run again.")


def load_scene(run: Path | str) -> Scene:
    """From anything that `find_checkpoint` takes. It is on the CPU."""
    return Scene.from_state_dict(read_checkpoint(find_checkpoint(run))["pipeline"][MODEL_STATE]["scene"])
