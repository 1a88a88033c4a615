"""The options of `video-data` for what a recording lacks."""

from dataclasses import dataclass


@dataclass
class GeometrySettings:
    max_size: int = 960
    """A video that comes without poses is scaled down to at most this many pixels on its longer side."""
