"""The export command's options. It imports nothing slow, as every nerfstudio command loads it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from splat4d.edit.edit import EditFlags

Format = Literal["ply", "splatv", "html", "gltf"]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


@dataclass
class ExportScene:
    """Export a splat4d run, with edits. It needs no recording."""

    load_config: Path
    """The run's config.yml, or its folder."""
    output_dir: Path
    """Where to write."""
    format: Format = "ply"
    """A splat for each frame; one file for splaTV; a web page; or the cameras and handles, for Blender."""
    frames: tuple[float, float] | None = None
    """Output frames from the first number up to, but not including, the second. They may pass the recording's end."""
    step: float = 1
    """Between output frames."""
    up: Axis | None = None
    """Turn the scene so that this axis is up, as in --up=-y. By default it keeps the recording's axes."""
    sh_degree: Literal[0, 1, 2, 3] | None = None
    """Pad or cut a PLY's harmonics to this degree. Some programs insist on 3."""
    edit: EditFlags = field(default_factory=EditFlags)

    def main(self) -> None:
        from splat4d.api import load
        from splat4d.edit.file import edits_of

        run = load(self.load_config, "cpu").edit(*edits_of(self.edit))
        frames = self.frames or (None if self.edit.start is None else (self.edit.start, run.span[1] + 1))
        files = run.export(self.output_dir, self.format, frames, self.step, self.up, self.sh_degree)
        print(f"Wrote {files[0]}" + (f" and {len(files) - 1} more" if files[1:] else ""))
