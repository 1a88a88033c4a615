"""Opens a run's scene without nerfstudio, its recording, or the code that its `config.yml` could run."""

import pickle
from pathlib import Path

import torch

from splat4d.errors import InputError
from splat4d.scene.scene import Scene


def load_scene(run: Path | str) -> Scene:
    """From a run's folder, its `config.yml` or a checkpoint. It is on the CPU."""
    path = Path(run)
    folder = path.parent if path.is_file() else path
    found = [path] if path.suffix == ".ckpt" else sorted(folder.glob("nerfstudio_models/step-*.ckpt"))
    if not (found and found[-1].is_file()):
        raise InputError(f"{run}: there is no checkpoint there. Give a run's folder, or the config.yml in it.")
    try:
        state = torch.load(found[-1], "cpu", weights_only=True)["pipeline"]["_model._extra_state"]["scene"]
    except (OSError, RuntimeError, EOFError, KeyError, TypeError, pickle.UnpicklingError) as error:
        raise InputError(f"{found[-1]}: this is not a whole checkpoint of splat4d. Copy the run again.") from error
    return Scene.from_state_dict(state)
