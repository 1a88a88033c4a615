import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can put right. The message is one line: the file, the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))  # it may quote names from a file


def first_sentence(error: Exception) -> str:
    """Of a library's message, on one line."""
    return " ".join(str(error).split()).split(". ")[0]


def require_within(settings: object, **limits: tuple[float, float]) -> None:
    for name, (low, high) in limits.items():
        if not low <= getattr(settings, name) <= high:
            raise InputError(f"--pipeline.model.{name.replace('_', '-')} must lie between {low} and {high}.")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """For commands: ends with the message, and no traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
