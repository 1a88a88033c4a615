"""One window of a long video, over the shared background.

That never changes. Where the window's frames contradict it, or need more detail, the window gets Gaussians of its own.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from minute4d_ns import density
from minute4d_ns.fit import Fit
from minute4d_ns.initialisation import Seeds, last_throughout
from minute4d_ns.settings import Minute4DSettings
from splat4d.fit.density import Verdict
from splat4d.fit.footage import Footage, spread
from splat4d.priors.motion import SEE_THROUGH, WITNESSES
from splat4d.scene.gaussians import Gaussians4D, joined
from splat4d.scene.scene import Scene
from splat4d.scene.windows import Piece
from splat4d.splits import Splits

DISSENT = 0.25
"""A Gaussian of the background goes if this share of the frames that should show it see through it, or see a mover."""
OWN = -1


@dataclass(frozen=True)
class Sparing:
    """It prunes none of the background, which other windows and other views need."""

    strategy: density.Strategy
    shared: Bool[Tensor, "N"]

    def judge(self, gaussians: Gaussians4D, tally: Float[Tensor, "5 N"]) -> Verdict:
        verdict = self.strategy.judge(gaussians, tally)
        return replace(verdict, keep=verdict.keep | self.shared)


class WindowFit(Fit):
    anchored = True
    effort, min_frames = 0.8, 30

    def __init__(
        self,
        splits: Splits,
        settings: Minute4DSettings,
        device: torch.device,
        steps: int | None,
        background: Gaussians4D,
    ) -> None:
        self._background = background.to(device)
        super().__init__(splits, settings, device, steps, background.harmonics)

    def _seed(self, footage: Footage, device: torch.device) -> Seeds:
        kept = self._uncontradicted(footage).to(device)
        seeds = self._seed_beside(shared := self._background[kept], footage, device)
        self._origins = torch.cat([kept, kept.new_full((len(seeds.gaussians),), OWN)])
        return replace(seeds, gaussians=joined([shared.to("cpu"), seeds.gaussians]))

    def _uncontradicted(self, footage: Footage) -> Int[Tensor, "K"]:
        means = self._background.means.cpu()
        against, votes = torch.zeros(2, len(means))
        for index in spread(len(footage), WITNESSES):
            pixels, inside, depths = footage.cameras[index].pixel_indices(means)
            nearest = -torch.nn.functional.max_pool2d(-footage.depths[index, None].float(), 5, 1, 2).flatten()[pixels]
            found, labels = footage.depths[index].flatten()[pixels].float(), self._splits.train.views[index].labels()
            shown = inside & (SEE_THROUGH * found > depths)
            on_mover = labels is not None and torch.from_numpy(labels).flatten()[pixels] > 0
            against += shown & ((nearest > SEE_THROUGH * depths) | on_mover & (found > 0.99 * depths))
            votes += shown
        return (against <= DISSENT * votes).nonzero()[:, 0]

    def _regroup(self, gaussians: Gaussians4D, parents: Int[Tensor, "M"]) -> None:
        """The halves of a split Gaussian are the window's own, and so is all that is added."""
        origins = self._origins[parents]
        copied = (parents.bincount()[parents] > 1) & (origins != OWN)
        self._origins = origins.masked_fill(copied, OWN)
        shared = (self._origins != OWN).nonzero()[:, 0]
        gaussians.table[:, shared] = self._background.table[:, self._origins[shared]]
        last_throughout(gaussians, self.footage, copied)
        super()._regroup(gaussians, parents)

    def _extend(self, gaussians: Gaussians4D) -> None:
        self._origins = torch.nn.functional.pad(self._origins, (0, len(gaussians) - len(self._origins)), value=OWN)
        super()._extend(gaussians)

    def _adopt(self, gaussians: Gaussians4D) -> None:
        super()._adopt(gaussians)
        self._own = self._origins == OWN
        self._strategy = Sparing(density.STRATEGIES[self.settings.density], ~self._own)

    def _descend(self, gradients: Float[Tensor, "D N"], chosen: Bool[Tensor, "N"], progress: float) -> None:
        super()._descend(gradients, chosen & self._own, progress)

    @property
    def piece(self) -> Piece:
        own = self._own | (self.gaussians.parts > 0)
        replaced = own.new_ones(len(self._background)).index_fill_(0, self._origins[~own], False).nonzero()[:, 0]
        gaussians = self.gaussians[own.nonzero()[:, 0]].to("cpu")
        return Piece(gaussians.table, gaussians.parts, replaced.cpu(), self._aligner.corrections.to("cpu"))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"origins": self._origins}

    def resume(self, scene: Scene, state: dict[str, Any]) -> None:
        self._origins = state["origins"].to(self._origins.device)
        super().resume(scene, state)
