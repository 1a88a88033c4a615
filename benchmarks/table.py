"""The headline figures: quality, time and memory in each layout, the step ratio, and the off-path demo."""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import parser

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument(
        "--megasam",
        type=Path,
        nargs="*",
        default=[],
        help="the same recording in MegaSaM's layouts, already downscaled",
    )
    options.add_argument("--baseline", type=Path, help="simd_raster.py")
    given = options.parse_args()
    recording = ["--downscale-factor", given.downscale_factor, *(["--data", given.data] if given.data else [])]
    rows = [
        ["command", *recording],
        *(["command", "--data", path] for path in given.megasam),
        *([["step", *recording, "--baseline", given.baseline]] if given.baseline else []),
        ["off_path"],
    ]
    for name, *arguments in rows:
        print(name, *arguments, flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)], check=True)
