import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can put right. The message is one line: the file, the cause and the remedy."""


@contextmanager
def one_line_errors() -> Iterator[None]:
    """For commands: ends with the message, and no traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
