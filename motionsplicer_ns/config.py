"""`ns-train motionsplicer`."""

from dataparsers.rig import RigDataParserConfig
from motionsplicer_ns.model import MotionSplicerModelConfig
from splat4d.host.method import specification

motionsplicer = specification(
    "motionsplicer",
    RigDataParserConfig(),
    MotionSplicerModelConfig(),
    "Gaussians bound to moving parts, from a calibrated rig (splat4d). With no --data, a demo scene.",
)
