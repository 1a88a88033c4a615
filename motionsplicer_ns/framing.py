"""What one step fits: a whole picture, the same at half size, or only the movers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from motionsplicer_ns.footage import HALVED_FROM, RigFootage
from motionsplicer_ns.plates import Plates
from motionsplicer_ns.rigging import Rigging
from motionsplicer_ns.schedule import TRACKED, Phase, Schedule
from splat4d.camera import Camera
from splat4d.fit.footage import halved

MARGIN, LEAST_MARGIN = 0.02, 6
"""Round the movers: in widths of the picture, and in pixels."""
THINNING = 4


@dataclass(frozen=True)
class Photograph:
    frame: int
    index: int
    """Of its camera in the rig."""
    camera: Camera
    picture: UInt8[Tensor, "3 H W"]
    plate: Float[Tensor, "4 H W"] | None = None
    """The colour and depth of the background, which then is neither drawn nor fitted."""

    def halved(self) -> "Photograph":
        return replace(self, camera=self.camera.halved(), picture=halved(self.picture))

    def cropped(self, box: list[int], plate: Float[Tensor, "4 H W"]) -> "Photograph":
        left, top, right, bottom = box
        picture, plate = (image[:, top:bottom, left:right] for image in (self.picture, plate))
        return replace(self, camera=self.camera.cropped(*box), picture=picture.contiguous(), plate=plate)


class Framer:
    def __init__(self, footage: RigFootage, rigging: Rigging, plates: Plates, replay: bool) -> None:
        self._footage, self._rigging, self._plates, self._replay = footage, rigging, plates, replay
        self._cameras = [camera.to("cpu") for camera in footage.cameras]
        self._boxes = torch.zeros(footage.frames, len(footage.cameras), 4, dtype=torch.int16)

    def choose(self, schedule: Schedule, step: int) -> tuple[Photograph, bool]:
        """What this step fits, and whether it moves that frame's handles."""
        footage, effort, visit = self._footage, schedule.effort, schedule.visits[schedule.index(step)]
        is_tracked = visit.phase in TRACKED
        alternating = self._replay and is_tracked
        turn = step // 2 if alternating else step
        if is_replayed := step % 2 == 1 if alternating else self._replay and visit.phase is Phase.FINISH:
            frame, index, picture = footage.replay(step)
        else:
            lap, place = divmod(turn, len(footage.cameras))
            frame, index = visit.frame, int(np.random.default_rng(lap).permutation(len(footage.cameras))[place])
            picture = footage.picture(frame, index)
        photograph = Photograph(frame, index, footage.cameras[index], picture)
        if step < effort.coarse * len(schedule.visits[0].steps) and max(picture.shape) >= HALVED_FROM:
            photograph = photograph.halved()
        if is_tracked and step % effort.whole_every < effort.whole_every - 1:
            photograph = self.of_movers(photograph)
        return photograph, is_tracked and not is_replayed

    def of_movers(self, photograph: Photograph) -> Photograph:
        """Or the whole, if it shows none."""
        left, top, right, bottom = box = self._boxes[photograph.frame, photograph.index].tolist()
        if left == right or top == bottom or not self._rigging.handles.numel():
            return photograph
        return photograph.cropped(box, self._plates[photograph.index])

    def find_movers(self, frame: int) -> None:
        """Notes their box in each camera."""
        points = self._rigging.probes(frame).posed(self._rigging.motion.at(frame).cpu())[::THINNING]
        for box, camera in zip(self._boxes[frame].zero_().numpy(), self._cameras, strict=True):
            cells, inside, _ = camera.pixel_indices(points)
            if inside.any():
                pixels = np.stack(np.divmod(cells[inside].numpy(), camera.width)[::-1])
                margin, size = max(int(MARGIN * camera.width), LEAST_MARGIN), (camera.width, camera.height)
                box[:2], box[2:] = np.maximum(pixels.min(1) - margin, 0), np.minimum(pixels.max(1) + margin + 1, size)

    def state_dict(self) -> dict[str, Any]:
        return {"boxes": self._boxes}

    def resume(self, state: dict[str, Any]) -> None:
        self._boxes = state.get("boxes", self._boxes.new_zeros(self._footage.frames, len(self._cameras), 4)).cpu()
