"""Work-arounds inside nerfstudio's own commands, which have no hooks. They act on splat4d's runs alone.

A script imports tyro, then loads the plugins, and only then defines its functions. So the plugin swaps that script's
`tyro` for a stand-in, whose `cli` is called when everything is there to be wrapped.
"""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tyro
from nerfstudio.utils.rich_utils import CONSOLE

from splat4d.edit.edit import EditFlags
from splat4d.errors import InputError, one_line_errors
from splat4d.export.options import ExportScene
from splat4d.host import paths, viewer
from splat4d.host.config_file import is_ours, read_config
from splat4d.host.edit_flags import with_edit_flags, with_subcommand
from splat4d.host.opening import open_run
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
        "render": parse_render,
        "exporter": _parse_export,
        "viewer.run_viewer": partial(_parse, adapt=_adapt_viewer),
        "eval": partial(_parse, adapt=lambda *_: None),
    }
    for name, parse in parsers.items():
        if script := _script(name):
            script.tyro = _StandIn(module=tyro, cli=partial(_command, parse, script))
    if script := _script("train"):
        script.tyro = _StandIn(module=tyro, cli=_parse_train)
    _skip_stack_inspection()


def _script(name: str) -> Any:
    main, name = sys.modules["__main__"], f"nerfstudio.scripts.{name}"
    return main if getattr(main.__spec__, "name", None) == name else sys.modules.get(name)


def _command(parse: Parse, script: Any, commands: Any, **options: Any) -> Any:
    return SimpleNamespace(main=one_line_errors()(parse(script, commands, **options)))


@one_line_errors()
def _parse_train(configs: Any, **options: Any) -> Any:
    config = tyro.cli(configs, **options)
    if config.load_config and (isinstance(config, SceneTrainerConfig) or is_ours(config.load_config)):
        return read_config(config.load_config)
    return config


def _parse(script: Any, commands: Any, adapt: Adapt, **options: Any) -> Callable[[], None]:
    _adapt_on_loading(script, adapt)
    return tyro.cli(commands, **options).main


def _parse_export(script: Any, commands: Any, **options: Any) -> Callable[[], None]:
    command = tyro.cli(with_subcommand(commands, "splat4d", ExportScene), **options)
    _adapt_on_loading(script, partial(_adapt_export, command=command))
    return command.main


def parse_render(script: Any, commands: Any, ours_alone: bool = False, **options: Any) -> Callable[[], None]:
    given = tyro.cli(with_edit_flags(commands), **options)
    _adapt_on_loading(script, partial(_adapt_render, command=given.command, flags=given.edit), ours_alone)
    return given.command.main


def _adapt_on_loading(script: Any, adapt: Adapt, ours_alone: bool = False) -> None:
    eval_setup = script.eval_setup

    def load(config_path: Path, *args: Any, **kwargs: Any) -> Any:
        if not (ours_alone or is_ours(config_path)):
            return eval_setup(config_path, *args, **kwargs)
        opened = open_run(config_path, *args, **kwargs)
        adapt(script, opened[1])
        return opened

    script.eval_setup = load


def _adapt_export(script: Any, _: ScenePipeline, command: Any) -> None:
    if not isinstance(command, script.ExportCameraPoses):
        raise InputError(f"{command.load_config}: this exporter takes static models. Use ns-export splat4d.")


def _choose_pictures(pipeline: ScenePipeline, command: Any) -> None:
    """A render opens the recording only to show its pictures."""
    data, names = pipeline.datamanager, command.rendered_output_names
    if names is None and data.dataparser.is_recording_gone():
        CONSOLE.print(f"{data.dataparser.config.data} is gone, so gt-rgb is left out.", markup=False, soft_wrap=True)
        names = command.rendered_output_names = [*pipeline.model.get_outputs_for_camera(data.eval_dataset.cameras[:1])]
    if names is None or any("gt-" in name for name in names) or command.render_nearest_camera:
        data.eval_dataset.get_numpy_image(0)  # without it, the command ends before it writes anything
    else:
        data.config.stored.pictures = "unused"


def _adapt_render(script: Any, pipeline: ScenePipeline, command: Any, flags: EditFlags) -> None:
    from splat4d.edit.file import edits_of

    pipeline.model.edits, splits = edits_of(flags), pipeline.datamanager.splits
    pipeline.model.edited_scene()  # a bad edit ends the command before it writes anything
    _choose_pictures(pipeline, command)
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


def _adapt_viewer(script: Any, pipeline: ScenePipeline) -> None:
    """`ns-viewer` discards the method's defaults."""
    start, given = script._start_viewer, {word.split("=")[0].replace("-", "_") for word in sys.argv}

    def start_with_defaults(config: SceneTrainerConfig, *args: Any) -> None:
        for name, value in viewer.DEFAULTS.items():
            if f"__viewer.{name}" not in given:
                setattr(config.viewer, name, value)
        viewer.prepare(config.vis)
        with suppress(KeyboardInterrupt):
            start(config, *args)

    pipeline.datamanager.config.stored.pictures = "wanted"  # as thumbnails
    script._start_viewer = start_with_defaults


def _skip_stack_inspection() -> None:
    """Each command spends seconds in `inspect.stack()`, only to learn the name of a caller."""

    def stack() -> list[SimpleNamespace]:
        frames = traceback.walk_stack(sys._getframe(1))
        return [SimpleNamespace(function=frame.f_code.co_name) for frame, _ in frames]

    module: Any = sys.modules.get("nerfstudio.configs.external_methods")
    if module is not None:
        module.inspect = _StandIn(module=module.inspect, stack=stack)
