"""The skinning field: a multi-resolution hash grid and a two-layer MLP give each handle a logit at any point."""

from importlib.util import find_spec

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

LEVELS, FEATURES, LOG2_ENTRIES, COARSEST = 6, 2, 15, 32
HIDDEN = 32
PRIMES = 1, 2654435761, 805459861


class HashGrid(nn.Module):
    """With tiny-cuda-nn's own layout, so that its kernels and torch read the same `params`."""

    def __init__(self) -> None:
        super().__init__()
        self.params = nn.Parameter(1e-4 * (2 * torch.rand(LEVELS * 2**LOG2_ENTRIES * FEATURES) - 1))
        self._fused: list[nn.Module] = []  # in a list, to stay out of the state

    def forward(self, points: Float[Tensor, "M 3"]) -> Float[Tensor, "M F"]:
        """For points within the unit cube."""
        return self.with_tinycudann(points) if points.is_cuda and find_spec("tinycudann") else self.with_torch(points)

    def with_tinycudann(self, points: Float[Tensor, "M 3"]) -> Float[Tensor, "M F"]:
        import tinycudann

        if not self._fused:
            layout = {"n_levels": LEVELS, "n_features_per_level": FEATURES, "log2_hashmap_size": LOG2_ENTRIES}
            config = {"otype": "HashGrid", "base_resolution": COARSEST, "per_level_scale": 2.0, **layout}
            self._fused.append(tinycudann.Encoding(3, config, dtype=torch.float32))
        return torch.func.functional_call(self._fused[0], {"params": self.params}, points)

    def with_torch(self, points: Float[Tensor, "M 3"]) -> Float[Tensor, "M F"]:
        levels, sides = [], torch.arange(2, device=points.device)[:, None]
        for level, table in enumerate(self.params.view(LEVELS, -1, FEATURES)):
            resolution = COARSEST << level
            places = (points.T * (resolution - 1) + 0.5)[:, None]
            dense = resolution**3 <= len(table)
            strides = (1, resolution, resolution**2) if dense else PRIMES
            i, j, k = ((cell + sides) * stride for cell, stride in zip(places.long(), strides, strict=True))
            rows = i[:, None, None] + j[:, None] + k if dense else i[:, None, None] ^ j[:, None] ^ k
            u, v, w = torch.cat([1 - places.frac(), places.frac()], 1)
            corners = table.index_select(0, rows.flatten() & len(table) - 1).view(8, -1, FEATURES)
            levels.append((corners * (u[:, None, None] * v[:, None] * w).view(8, -1, 1)).sum(0))
        return torch.cat(levels, 1)


class SkinningField(nn.Module):
    def __init__(self, handles: int) -> None:
        super().__init__()
        self.grid, self.hidden = HashGrid(), nn.Linear(LEVELS * FEATURES, HIDDEN)
        self.output = nn.Parameter(torch.zeros(handles, HIDDEN))

    def forward(self, points: Float[Tensor, "M 3"], handles: Int[Tensor, "K M"]) -> Float[Tensor, "K M"]:
        hidden = self.hidden(self.grid(points.atan() / torch.pi + 0.5)).relu()
        return (hidden @ self.output.T).gather(1, handles.long().T).T.contiguous()
