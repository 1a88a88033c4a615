"""Writes H.264 with PyAV in place of mediapy's writer, so that `ns-render` needs no ffmpeg program."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from jaxtyping import Float


class VideoWriter:
    def __init__(self, path: Path, shape: tuple[int, int], fps: float) -> None:
        self._file = av.open(str(path.absolute()), "w")
        self._stream = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1001), options={"crf": "18"})
        self._stream.height, self._stream.width = (side + side % 2 for side in shape)  # players want even sides

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: Any) -> None:
        with self._file:
            self._file.mux(self._stream.encode())

    def add_image(self, image: Float[np.ndarray, "H W C"]) -> None:
        rgb = (255 * image[..., :3].clip(0, 1)).round().astype(np.uint8)
        even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
        self._file.mux(self._stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
