"""Pretrained models, by their name on Hugging Face or from a folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from splat4d.errors import InputError, first_sentence


class ModelUnavailable(InputError):
    def __init__(self, name: str, cause: str) -> None:
        self.problem = f"{name}: this model cannot be loaded ({cause})."
        super().__init__(f"{self.problem} Give a folder that holds it.")


def load(kind: Any, name: str, **changes: Any) -> Any:
    from huggingface_hub import file_exists
    from transformers import logging  # it takes seconds to import

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with suppress(OSError, ValueError):  # what is here already needs no network
        return kind.from_pretrained(name, local_files_only=True, **changes)
    try:
        if not Path(name).is_dir():
            file_exists(name, "config.json")  # with no network this fails at once, where loading retries for 25 s
        return kind.from_pretrained(name, **changes)
    except Exception as error:  # the hub's HTTP library has errors of its own
        raise ModelUnavailable(name, first_sentence(error)) from error


def load_model(kind: Any, name: str, **changes: Any) -> Any:
    model, report = load(kind, name, output_loading_info=True, **changes)
    if report["missing_keys"]:  # they would be random
        raise ModelUnavailable(name, f"it has no weights for {min(report['missing_keys'])}")
    return model


def identity(name: str) -> object:
    """For a cache: it changes when the files in a model's folder do."""
    return name, sorted((file.name, file.stat().st_mtime_ns) for file in Path(name).glob("*.safetensors"))


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the hardware has it."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(including_emulation=False))
    in_use = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.autocast("cpu", torch.bfloat16, in_use and bool(torch.cpu.get_capabilities().get("avx512_bf16")))
