"""Chooses between CUDA and the CPU, and says why when a GPU goes unused."""

import shutil

import torch
from rich.console import Console

from splat4d.render.gsplat_build import BuildError, load_gsplat


def usable_device(wanted: torch.device | str = "cuda") -> torch.device:
    """`wanted`, if that is a GPU on which gsplat runs. Otherwise the CPU."""
    if torch.device(wanted).type != "cuda":
        return torch.device("cpu")
    if torch.cuda.is_available():
        try:
            load_gsplat()
        except BuildError as error:
            _explain(f"gsplat cannot be built: {error}")
        else:
            return torch.device(wanted)
    elif shutil.which("nvidia-smi"):
        _explain(
            f"There is an NVIDIA driver, but torch {torch.__version__} finds no GPU. "
            "To fix it, install a CUDA build of torch and a driver for CUDA 13 (580 or later)."
        )
    return torch.device("cpu")


def _explain(problem: str) -> None:
    Console(stderr=True).print(f"{problem} Going on with the CPU.", style="yellow", markup=False, soft_wrap=True)
