"""Work-arounds inside nerfstudio's own commands, which have no hooks. They act on splat4d's runs alone.

A script imports tyro, then loads the plugins, and only then defines its functions. So the plugin swaps that script's
`tyro` for a stand-in, whose `cli` is called when everything is there to be wrapped.
"""

import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tyro

from splat4d.edit.edit import EditFlags
from splat4d.errors import one_line_errors
from splat4d.export.options import ExportScene
from splat4d.host import paths, viewer
from splat4d.host.edit_flags import with_edit_flags, with_subcommand
from splat4d.host.pipeline import ScenePipeline
from splat4d.host.trainer import SceneTrainerConfig
from splat4d.host.video import VideoWriter

Adapt = Callable[[Any, ScenePipeline], None]
Parse = Callable[..., Callable[[], None]]
"""Takes a script and its commands, reads the command line, and gives what to run."""


class _StandIn(SimpleNamespace):
    """A module with some of its names replaced."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


def install() -> None:
    parsers: dict[str, Parse] = {
        "nerfstudio.scripts.render": parse_render,
        "nerfstudio.scripts.exporter": _parse_export,
        "nerfstudio.scripts.viewer.run_viewer": partial(_parse, adapt=_adapt_viewer),
        "nerfstudio.scripts.eval": partial(_parse, adapt=lambda *_: None),
    }
    main = sys.modules["__main__"]
    for name, parse in parsers.items():
        script = main if getattr(main.__spec__, "name", None) == name else sys.modules.get(name)
        if script is not None:
            _hook(script, parse)
    _skip_stack_inspection()


def _hook(script: Any, parse: Parse) -> None:
    def cli(commands: Any, **options: Any) -> Any:
        return SimpleNamespace(main=one_line_errors()(parse(script, commands, **options)))

    script.tyro = _StandIn(module=tyro, cli=cli)


def _parse(script: Any, commands: Any, adapt: Adapt, **options: Any) -> Callable[[], None]:
    _adapt_on_loading(script, adapt)
    return tyro.cli(commands, **options).main


def _parse_export(_: Any, commands: Any, **options: Any) -> Callable[[], None]:
    return tyro.cli(with_subcommand(commands, "splat4d", ExportScene), **options).main


def parse_render(script: Any, commands: Any, **options: Any) -> Callable[[], None]:
    given = tyro.cli(with_edit_flags(commands), **options)
    _adapt_on_loading(script, partial(_adapt_render, flags=given.edit))
    return given.command.main


def _adapt_on_loading(script: Any, adapt: Adapt) -> None:
    eval_setup = script.eval_setup

    def load(config_path: Path, *args: Any, update_config_callback: Any = None, **kwargs: Any) -> Any:
        def update(config: Any) -> Any:
            if isinstance(config, SceneTrainerConfig):
                config.run_folder = config_path.parent
            return update_config_callback(config) if update_config_callback else config

        loaded = eval_setup(config_path, *args, update_config_callback=update, **kwargs)
        if isinstance(loaded[1], ScenePipeline):
            loaded[1].datamanager.run_folder = config_path.parent
            adapt(script, loaded[1])
        return loaded

    script.eval_setup = load


def _adapt_render(script: Any, pipeline: ScenePipeline, flags: EditFlags) -> None:
    from splat4d.edit.file import edits_of

    pipeline.model.edits, splits = edits_of(flags), pipeline.datamanager.splits
    pipeline.model.edited_scene()  # a bad edit ends the command before it writes anything
    render_path = script._render_trajectory_video

    def from_start(pipeline: ScenePipeline, cameras: Any, *args: Any, seconds: float, **kwargs: Any) -> None:
        paths.play(cameras, seconds, splits, flags.start)
        render_path(pipeline, cameras, *args, seconds=seconds, **kwargs)

    def from_json(description: dict[str, Any]) -> Any:
        script._render_trajectory_video = render_path  # this path may set its own times
        return paths.from_json(description, splits, flags.start)

    script._render_trajectory_video = render_path if flags.start is None else from_start
    script.get_interpolated_camera_path, script.get_path_from_json = paths.interpolated, from_json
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
