"""Work on every frame, in threads, with a progress bar."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from rich import get_console
from rich.progress import track

_hidden = threading.Event()


def hide() -> None:
    """All further bars of this process."""
    _hidden.set()


def shown[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """In a terminal the bar goes once it is full. A log keeps a line for it."""
    return track(items, description, total, transient=get_console().is_terminal, disable=_hidden.is_set())


def map_in_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """In order. One frame is too small to share among cores, so each thread keeps torch to itself."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from shown(pool.map(work, items), description, len(items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
