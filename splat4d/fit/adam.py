"""Adam on the visible Gaussians alone, each with its own count of steps."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from splat4d.kernels import helper, kernel, threads
from splat4d.scene.gaussians import columns
from splat4d.simd import WIDTH, bits, exp2, first, larger, load, load_if, sqrt, store, store_if, where

Betas = tuple[float, float]
EPSILON = 1e-15
RUN = 64
"""Groups of sixteen Gaussians in one job. A job goes row by row, which the hardware prefetcher can follow."""


class VisibleAdam(torch.optim.Optimizer):
    """For one table [D, N]. Entry (d, n) steps at `rates[d] * units[unit_of_row[d], n]`."""

    def __init__(self, table: Float[Tensor, "D N"], betas: Betas = (0.9, 0.99)) -> None:
        super().__init__([table], {})
        self._betas = betas
        moments = {"exp_avg": torch.zeros_like(table), "exp_avg_sq": torch.zeros_like(table)}
        self.state[table] = {"step": table.new_zeros(table.shape[1]), **moments}

    @property
    def table(self) -> Float[Tensor, "D N"]:
        return self.param_groups[0]["params"][0]

    def step(  # type: ignore[override]
        self,
        grads: Float[Tensor, "D N"],
        visible: Bool[Tensor, "N"],
        rates: Float[Tensor, "D"],
        units: Float[Tensor, "U N"],
        unit_of_row: Int[Tensor, "D"],
    ) -> None:
        state = self.state[self.table]
        tensors = (
            self.table,
            state["exp_avg"],
            state["exp_avg_sq"],
            state["step"],
            grads,
            visible,
            rates,
            units,
            unit_of_row,
        )
        (step_numba if self.table.device.type == "cpu" else step_torch)(self._betas, *tensors)

    step.hooked = True  # type: ignore[attr-defined]  # or torch wraps it in a profiler's hook, at every step

    def regroup(self, table: Float[Tensor, "D M"], sources: Int[Tensor, "M"]) -> None:
        """Go on with a new table, whose column m takes the state of the old column `sources[m]`."""
        state = self.state.pop(self.table)
        self.param_groups[0]["params"] = [table]
        self.state[table] = {key: columns(state.pop(key), sources) for key in list(state)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        state = self.state[self.table]
        state["step"] = state["step"].to(self.table.device)  # torch leaves this key on the CPU


def step_torch(
    betas: Betas,
    table: Tensor,
    mean: Tensor,
    square: Tensor,
    steps: Tensor,
    grads: Tensor,
    visible: Tensor,
    rates: Tensor,
    units: Tensor,
    unit_of_row: Tensor,
) -> None:
    grads, seen = torch.where(visible, grads, 0), visible.float()
    steps += seen
    mean.lerp_(grads, (1 - betas[0]) * seen)
    square.lerp_(grads * grads, (1 - betas[1]) * seen)
    correction = seen * (1 - betas[1] ** steps).sqrt() / (1 - betas[0] ** steps.clamp(min=1))
    table.addcdiv_(mean * rates[:, None] * (units * correction)[unit_of_row], square.sqrt() + EPSILON, value=-1)


def step_numba(betas: Betas, *tensors: Tensor) -> None:
    """Takes the arguments of `step_torch`."""
    arrays = (array.view(np.uint8) if array.dtype == bool else array for array in map(Tensor.numpy, tensors))
    scratch = np.empty((threads(), RUN * WIDTH), np.float32), np.empty((threads(), RUN), np.int64)
    _step(-(-tensors[0].shape[1] // (RUN * WIDTH)), np.array(betas, np.float32), *arrays, *scratch)


@helper
def _count_steps(
    betas: np.ndarray, start: int, steps: np.ndarray, visible: np.ndarray, corrections: np.ndarray, live: np.ndarray
) -> int:
    """Lists the run's groups with a visible Gaussian, and their bias corrections (0 for the hidden ones)."""
    groups, log1, log2 = 0, np.log2(betas[0]), np.log2(betas[1])
    for at in range(start, min(start + RUN * WIDTH, len(steps)), WIDTH):
        mask = load_if(visible, at, first(len(steps) - at)) > 0
        if bits(mask):
            step = load_if(steps, at, mask) + 1.0
            store_if(steps, at, mask, step)
            decay1, decay2 = exp2(larger(step * log1, -60.0)), exp2(larger(step * log2, -60.0))
            store(corrections, groups * WIDTH, where(mask, sqrt(1.0 - decay2) / (1.0 - decay1), 0.0))
            live[groups] = at
            groups += 1
    return groups


@helper
def _step_row(
    betas: np.ndarray,
    table: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    grads: np.ndarray,
    rate: float,
    units: np.ndarray,
    corrections: np.ndarray,
    live: np.ndarray,
) -> None:
    for group in range(len(live)):
        at, correction = live[group], load(corrections, group * WIDTH)
        mask = correction > 0
        grad = load_if(grads, at, mask)
        m = betas[0] * load_if(mean, at, mask) + (1 - betas[0]) * grad
        v = betas[1] * load_if(square, at, mask) + (1 - betas[1]) * grad * grad
        m, v = where(abs(m) < 1e-30, 0.0, m), where(v < 1e-34, 0.0, v)  # subnormal numbers are slow
        store_if(mean, at, mask, m)
        store_if(square, at, mask, v)
        move = m * (correction * rate * load_if(units, at, mask)) / (sqrt(v) + EPSILON)
        store_if(table, at, mask, load_if(table, at, mask) - move)


@kernel
def _step(
    run: int,
    thread: int,
    betas: np.ndarray,
    table: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    steps: np.ndarray,
    grads: np.ndarray,
    visible: np.ndarray,
    rates: np.ndarray,
    units: np.ndarray,
    unit_of_row: np.ndarray,
    corrections: np.ndarray,
    live: np.ndarray,
) -> None:
    start = run * RUN * WIDTH
    groups = live[thread, : _count_steps(betas, start, steps, visible, corrections[thread], live[thread])]
    for row in range(len(rates) if len(groups) else 0):
        if rates[row]:
            _step_row(
                betas,
                table[row],
                mean[row],
                square[row],
                grads[row],
                rates[row],
                units[unit_of_row[row]],
                corrections[thread],
                groups,
            )
