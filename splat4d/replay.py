"""CUDA graphs. A GPU is done with most torch operations before Python has launched the next."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Results = TypeVar("Results")
RECORDED_ON = "cuda"
PATIENCE = 3
"""Calls in a row with the same shapes, after which recording is likely to pay."""
_ONE_AT_A_TIME = threading.Lock()


class Replay(Generic[Results]):
    """Calls a function, or on a GPU replays its operations in one launch. Results hold until the next call.

    The function takes a tensor first, reads nothing back, and changes only its first `in_place` arguments. A float may
    reach it as a tensor with no dimensions. Any other argument is a constant of the recording.
    """

    def __init__(self, function: Callable[..., Results], in_place: int = 0) -> None:
        self._function, self._in_place = function, in_place
        self._recorded: list[Any] = []
        self._last: list[Any] = []
        self._repeats = 0
        self._graph: Any = None
        self._results: Any = None

    def __call__(self, *arguments: Any) -> Results:
        if arguments[0].device.type != RECORDED_ON:
            return self._function(*arguments)
        own, given = arguments[: self._in_place], arguments[self._in_place :]
        signature = [*(tensor.data_ptr() for tensor in own), *map(_kind, arguments)]
        self._repeats, self._last = self._repeats + 1 if signature == self._last else 1, signature
        if signature != self._recorded:
            if self._repeats < PATIENCE:
                return self._function(*arguments)
            self._record(own, given, arguments[0].device)
            self._recorded = signature
        for slot, value in zip(self._slots, given, strict=True):
            if isinstance(value, Tensor):
                slot.copy_(value)
            elif isinstance(value, float):
                slot.fill_(value)
        self._graph.replay()
        return self._results

    def _record(self, own: tuple[Tensor, ...], given: tuple[Any, ...], device: torch.device) -> None:
        self._own, self._slots = own, [_slot(value, device) for value in given]
        self._results = None  # so that their memory serves again
        self._graph, self._results = _capture(lambda: self._function(*own, *self._slots), device, self._graph)


def _kind(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.dtype
    return float if isinstance(value, float) else value


def _slot(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    return torch.full((), value, device=device) if isinstance(value, float) else value


def _capture(work: Callable[[], Results], device: torch.device, replaced: Any) -> tuple[Any, Results]:
    """Unlike `torch.cuda.graph`, it neither waits for the GPU nor gives all cached memory back."""
    graph = torch.cuda.CUDAGraph()
    with _ONE_AT_A_TIME, torch.cuda.stream(_stream(device)):
        graph.capture_begin(replaced and replaced.pool(), capture_error_mode="relaxed")  # the viewer may be drawing
        try:
            return graph, work()
        finally:
            graph.capture_end()


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
