"""nerfstudio's render commands, each with `--edit.*` flags."""

from dataclasses import field, make_dataclass
from typing import Annotated, Any, Union, get_args

import tyro

from splat4d.edit.edit import EditFlags

_VALUED: Any = tyro.conf.FlagConversionOff


def with_edit_flags(commands: Any) -> Any:
    """Each subcommand of the union becomes a `command` and an `edit`. Only the command's booleans take a value."""
    wrapped = []
    for member in get_args(get_args(commands)[0]):
        stock, *markers = get_args(member)
        own = Annotated[_VALUED[stock], tyro.conf.arg(name="")]
        both = make_dataclass(stock.__name__, [("command", own), ("edit", EditFlags, field(default_factory=EditFlags))])
        both.__doc__ = stock.__doc__
        wrapped.append(Annotated[(both, *markers)])
    return Union[tuple(wrapped)]  # noqa: UP007


def with_subcommand(commands: Any, name: str, command: type) -> Any:
    stock = (_VALUED[member] for member in get_args(get_args(commands)[0]))
    return Union[(*stock, Annotated[command, tyro.conf.subcommand(name)])]
