"""Work-arounds inside nerfstudio's own commands, which have no hooks. They act on splat4d's runs alone.

A script imports tyro, then loads the plugins, and only then defines its functions. So the plugin swaps that script's
`tyro` for a stand-in, whose `cli` is called when everything is there to be wrapped.
"""

import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tyro

from splat4d.errors import one_line_errors
from splat4d.host import paths, viewer
from splat4d.host.pipeline import ScenePipeline
from splat4d.host.trainer import SceneTrainerConfig
from splat4d.host.video import VideoWriter

Adapt = Callable[[Any, ScenePipeline], None]


class _StandIn(SimpleNamespace):
    """A module with some of its names replaced."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


def install() -> None:
    adapters: dict[str, Adapt] = {
        "nerfstudio.scripts.render": _adapt_render,
        "nerfstudio.scripts.viewer.run_viewer": _adapt_viewer,
        "nerfstudio.scripts.eval": lambda *_: None,
    }
    main = sys.modules["__main__"]
    for name, adapt in adapters.items():
        script = main if getattr(main.__spec__, "name", None) == name else sys.modules.get(name)
        if script is not None:
            _hook(script, adapt)
    _skip_stack_inspection()


def _hook(script: Any, adapt: Adapt) -> None:
    def cli(*args: Any, **kwargs: Any) -> Any:
        script.eval_setup = _load_with(script.eval_setup, lambda pipeline: adapt(script, pipeline))
        return _StandIn(module=(command := tyro.cli(*args, **kwargs)), main=one_line_errors()(command.main))

    script.tyro = _StandIn(module=tyro, cli=cli)


def _load_with(eval_setup: Callable[..., Any], adapt: Callable[[ScenePipeline], None]) -> Callable[..., Any]:
    def load(config_path: Path, *args: Any, update_config_callback: Any = None, **kwargs: Any) -> Any:
        def update(config: Any) -> Any:
            if isinstance(config, SceneTrainerConfig):
                config.run_folder = config_path.parent
            return update_config_callback(config) if update_config_callback else config

        loaded = eval_setup(config_path, *args, update_config_callback=update, **kwargs)
        if isinstance(loaded[1], ScenePipeline):
            adapt(loaded[1])
        return loaded

    return load


def _adapt_render(script: Any, pipeline: ScenePipeline) -> None:
    script.get_interpolated_camera_path = paths.interpolated
    script.get_path_from_json = lambda path: paths.from_json(path, pipeline.datamanager.splits.seconds)
    script.media = _StandIn(module=script.media, VideoWriter=VideoWriter)
    script.install_checks = _StandIn(module=script.install_checks, check_ffmpeg_installed=lambda: None)


def _adapt_viewer(script: Any, _: ScenePipeline) -> None:
    """`ns-viewer` discards the method's defaults."""
    start, given = script._start_viewer, {word.split("=")[0].replace("-", "_") for word in sys.argv}

    def start_with_defaults(config: SceneTrainerConfig, *args: Any) -> None:
        for name, value in viewer.DEFAULTS.items():
            if f"__viewer.{name}" not in given:
                setattr(config.viewer, name, value)
        start(config, *args)

    script._start_viewer = start_with_defaults


def _skip_stack_inspection() -> None:
    """Each command spends seconds in `inspect.stack()`, only to learn the name of a caller."""

    def stack() -> list[SimpleNamespace]:
        frames = traceback.walk_stack(sys._getframe(1))
        return [SimpleNamespace(function=frame.f_code.co_name) for frame, _ in frames]

    module: Any = sys.modules.get("nerfstudio.configs.external_methods")
    if module is not None:
        module.inspect = _StandIn(module=module.inspect, stack=stack)
