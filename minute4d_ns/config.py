"""`ns-train minute4d`."""

from dataparsers.video import VideoDataParserConfig
from minute4d_ns.model import Minute4DModelConfig
from splat4d.host.method import specification

minute4d = specification(
    "minute4d",
    VideoDataParserConfig(),
    Minute4DModelConfig(),
    "4D Gaussians from one video (splat4d). With no --data, a demo scene.",
)
