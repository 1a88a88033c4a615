"""Work on every frame, in threads, with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from rich.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> Iterator[Result]:
    """In order. One frame is too small to share among cores, so each thread keeps torch to itself."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from track(pool.map(work, items), description, total=len(items), transient=True)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
