"""How the CPU kernels are compiled, shared among threads and given memory."""

import math
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba.extending
import numpy as np
from numba import prange

# Helpers allocate nothing, so they skip reference counting, whose atomics would have threads fight over a cache line.
helper: Any = numba.njit(
    forceinline=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
compiled: Any = numba.njit(cache=True, error_model="numpy", nogil=True)
"""For a function that runs on one thread, and calls only its like in its own file."""
intrinsic: Any = numba.extending.intrinsic

# Numba's cache notices a change in a kernel's own file alone. These are the others that get compiled in.
_INCLUDED = (
    "kernels.py",
    "simd.py",
    "scene/gaussians.py",
    "scene/harmonics.py",
    "render/conventions.py",
    "render/cpu/*.py",
)
_VERSION = zlib.crc32(
    b"".join(file.read_bytes() for name in _INCLUDED for file in sorted(Path(__file__).parent.glob(name)))
)
_ONE_AT_A_TIME = threading.Lock()  # without OpenMP or TBB, Numba aborts when two threads launch kernels at once
_COUNTER_PITCH = 16  # so that no two share a cache line
_worker: Any = None


def threads() -> int:
    """The most that a kernel may have. Asking Numba how many it has now would take a lock each time."""
    return numba.config.NUMBA_NUM_THREADS


@intrinsic
def _claim(_: Any, counters: Any, index: Any) -> Any:
    """Adds one to a counter, atomically, and gives what it was."""

    def codegen(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        address = builder.gep(context.make_array(counters)(context, builder, values[0]).data, [values[1]])
        return builder.atomic_rmw("add", address, context.get_constant(numba.int64, 1), "monotonic")

    return numba.int64(counters, numba.int64), codegen


def _share_out(thread_count: int, jobs: int, counters: np.ndarray, arguments: tuple) -> None:
    for thread in prange(thread_count):
        for turn in range(thread_count):
            owner = (np.int64(thread) + turn) % thread_count
            while True:
                job = owner * jobs // thread_count + _claim(counters, owner * _COUNTER_PITCH)
                if job >= (owner + 1) * jobs // thread_count:
                    break
                _worker(job, thread, *arguments)


def kernel(worker: Callable[..., None]) -> Callable[..., None]:
    """Turns `worker(job, thread, *arguments)` into `run(jobs, *arguments)`.

    Each thread has its own stretch of the jobs, whose data the last kernel left in its cache. Then it helps the others.
    """
    # A copy with its own globals and the worker's name, because Numba cannot cache a closure on disk.
    code = _share_out.__code__.replace(co_filename=worker.__code__.co_filename)
    copy = FunctionType(code, globals() | {"__name__": worker.__module__, "_worker": helper(worker)})
    copy.__qualname__ = f"{worker.__name__}_{_VERSION:x}"
    compiled = numba.njit(copy, parallel=True, nogil=True, cache=True, no_cfunc_wrapper=True)

    def run(jobs: int, *arguments: Any) -> None:
        with _ONE_AT_A_TIME:
            compiled(threads(), jobs, np.zeros(threads() * _COUNTER_PITCH, np.int64), arguments)

    return run


class Workspace:
    """Arrays kept between steps: fresh pages cost more than the arithmetic done on them."""

    def __init__(self) -> None:
        self._memory: dict[str, np.ndarray] = {}

    def array(self, name: str, *shape: int, dtype: type = np.float32) -> np.ndarray:
        """Uninitialised, and aligned to a cache line."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in self._memory or len(self._memory[name]) < size:
            memory = np.empty(size + size // 4 + 128, np.uint8)  # unlike torch, NumPy asks for huge pages
            self._memory[name] = memory[-memory.ctypes.data % 64 :]
        return np.ndarray(shape, dtype, self._memory[name])

    def per_thread(self, name: str, size: int, dtype: type = np.float32) -> np.ndarray:
        return self.array(name, threads(), size, dtype=dtype)
