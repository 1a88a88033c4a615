"""An order that puts Gaussians seen together side by side, so that the CPU kernels' vectors are full."""

import torch
from jaxtyping import Int
from torch import Tensor

from splat4d.scene.gaussians import Gaussians4D

BITS = 8


def order_keys(gaussians: Gaussians4D) -> Int[Tensor, "N"]:
    """They sort by octave of duration, then by time in steps of that octave, then along a Morton curve."""
    octave = (gaussians.log_durations[:, 0] / 0.693).floor().clamp(-2, 12)
    start, stop = gaussians.harmonics.start, gaussians.harmonics.stop
    slot = ((gaussians.times[:, 0].clamp(start, stop) - start) / octave.exp2()).long()
    key = (octave.long() + 2) << 32 | slot
    cells = ((gaussians.means.T.atan() / torch.pi + 0.5) * (2**BITS - 1)).long()  # finest near the subject
    values = torch.arange(2**BITS, device=cells.device)
    spread = torch.stack([(values >> bit & 1) << 3 * bit for bit in range(BITS)]).sum(0)
    return key << 3 * BITS | spread[cells[0]] << 2 | spread[cells[1]] << 1 | spread[cells[2]]


def in_order(gaussians: Gaussians4D) -> Gaussians4D:
    return gaussians[order_keys(gaussians).argsort(stable=True)]
