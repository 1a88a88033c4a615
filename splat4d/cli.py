"""`splat4d render` and `splat4d export`."""

import sys

import tyro

from splat4d.errors import one_line_errors
from splat4d.export.options import ExportScene

USAGE = """usage: splat4d {render,export} ...

  render   as ns-render: camera-path, interpolate, spiral or dataset
  export   as ns-export splat4d, but without nerfstudio and the system libraries of its exporter

Both take the --edit.* flags. Add --help for the options."""


@one_line_errors()
def main() -> None:
    command, arguments = sys.argv[1:2], sys.argv[2:]
    if command == ["export"]:
        tyro.cli(ExportScene, prog="splat4d export", args=arguments).main()
    elif command == ["render"]:
        from nerfstudio.scripts import render

        from splat4d.host.commands import parse_render

        parse_render(render, render.Commands, ours_alone=True, prog="splat4d render", args=arguments)()
    else:
        print(USAGE)
        sys.exit(0 if command in (["-h"], ["--help"]) else 2)
