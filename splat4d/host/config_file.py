"""Reads a run's `config.yml` as data. nerfstudio's loader would call any function that the file names."""

from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from nerfstudio.configs.base_config import writer  # importing it first is circular

from splat4d.errors import InputError, first_sentence
from splat4d.host.model import SceneModelConfig
from splat4d.host.trainer import SceneTrainerConfig

PYTHON = "tag:yaml.org,2002:python/"
CONFIG_MODULES = "splat4d.", "minute4d_ns.", "motionsplicer_ns.", "dataparsers.", "nerfstudio.configs.base_config."
VALUES = {"pathlib.PosixPath": Path, "pathlib.WindowsPath": Path, f"{writer.__name__}.EventName": writer.EventName}
IGNORED = "_target", "load_config"
"""The first names what to call, and the second another file for nerfstudio's loader."""


def is_ours(file: Path) -> bool:
    """Other methods' files are left to nerfstudio."""
    return SceneTrainerConfig.__module__.encode() in _content(file)


def read_config(file: Path) -> SceneTrainerConfig:
    try:
        config = yaml.load(_content(file), _Loader)
    except (yaml.YAMLError, ImportError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{file}: it cannot be read ({first_sentence(error)}). Copy the run again, or upgrade splat4d."
        ) from error
    if not (isinstance(config, SceneTrainerConfig) and isinstance(config.pipeline.model, SceneModelConfig)):
        raise InputError(f"{file}: this is not the whole config.yml of a minute4d or motionsplicer run. Give one.")
    return config


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: it cannot be read ({error.strerror}). Give the config.yml in a run.") from error


class _Loader(yaml.SafeLoader):
    def config(self, name: str, node: Any) -> Any:
        """Options that the file lacks take their defaults."""
        module, _, class_name = name.rpartition(".")
        kind = name.startswith(CONFIG_MODULES) and getattr(import_module(module), class_name, None)
        if not (isinstance(kind, type) and is_dataclass(kind) and kind.__module__ == module):
            raise ValueError(f"{name} is not one of its configs")
        options = {field.name for field in fields(kind)}.difference(IGNORED)
        return kind(**{key: value for key, value in self.construct_mapping(node, True).items() if key in options})

    def value(self, name: str, node: Any) -> Any:
        if name not in VALUES:
            raise ValueError(f"it would call {name}")
        return VALUES[name](*self.construct_sequence(node))


_Loader.add_multi_constructor(f"{PYTHON}object:", _Loader.config)
_Loader.add_multi_constructor(f"{PYTHON}object/apply:", _Loader.value)
_Loader.add_multi_constructor(f"{PYTHON}name:", lambda *_: None)
_Loader.add_constructor(f"{PYTHON}tuple", lambda loader, node: tuple(loader.construct_sequence(node)))
