"""Times every feature on generated inputs, small and large, on one thread and on all, with AVX-512 and without.

It prints a Markdown table, a row at a time. Each section runs in a process of its own for each column.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.command import empty_cache
from benchmarks.everything.timing import Timing

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
COLUMNS = {"small": ("small", {}), "one-thread": ("small", ONE_THREAD), "avx2": ("small", AVX2), "large": ("large", {})}
SECTIONS = {
    "startup": ("commands:startup", ["small"]),
    "readers": ("readers:measure", ["small", "large"]),
    "preparation": ("methods:preparation", [*COLUMNS]),
    "minute4d": ("methods:minute4d", [*COLUMNS]),
    "motionsplicer": ("methods:motionsplicer", [*COLUMNS]),
    "kernels": ("kernels:measure", [*COLUMNS]),
    "api": ("api:measure", [*COLUMNS]),
    "commands": ("commands:measure", ["small", "large"]),
}
"""Their functions and columns. Start-up is most of a command's time, and neither threads nor vectors change that."""
HEADER = "feature", "small", "large", "growth", "peak GB: small", "large", "small on one thread", "small with AVX2"


def timings(function: str, column: str, folder: Path) -> Iterator[Timing]:
    (size, settings), own = COLUMNS[column], folder / column
    own.mkdir(parents=True)
    environment = os.environ | settings | empty_cache(own)
    words = [sys.executable, "-m", "benchmarks.everything.worker", function, size, own]
    with (
        (own / "log").open("w") as log,
        subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as worker,
    ):
        yield from (Timing(*json.loads(line)) for line in worker.stdout)
    if worker.returncode:
        print(f"{function}, {column}, failed:\n{(own / 'log').read_text()[-2000:]}", file=sys.stderr)


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def cells(found: dict[str, Timing]) -> list[str]:
    def against_small(column: str) -> str:
        return f"{found[column].seconds / found['small'].seconds:.2f}x" if {column, "small"} <= found.keys() else ""

    times = [found[size].text if size in found else "" for size in ("small", "large")]
    peaks = [f"{found[size].gigabytes:.2f}" if size in found else "" for size in ("small", "large")]
    return [*times, against_small("large"), *peaks, against_small("one-thread"), against_small("avx2")]


def print_section(section: str, columns: list[str], folder: Path) -> None:
    rows: dict[str, dict[str, Timing]] = defaultdict(dict)
    for column in columns:
        for timing in timings(SECTIONS[section][0], column, folder / section):
            rows[timing.name][column] = timing
            if column == columns[-1]:
                print_row(f"{section}: {timing.name}", *cells(rows.pop(timing.name)))
    for name, found in rows.items():
        print_row(f"{section}: {name}", *cells(found))


def plot(folder: Path, file: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(layout="constrained").subplots()
    for curve in sorted(folder.glob("*/*/curve.json")):
        axes.plot(*zip(*json.loads(curve.read_text()), strict=True), label=", ".join(curve.parts[-3:-1]))
    if axes.lines:
        axes.set(xlabel="seconds, preparation included", ylabel="held-out PSNR (dB)", xlim=(0, None))
        axes.legend()
        axes.figure.savefig(file)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--sections", nargs="*", choices=SECTIONS, default=[*SECTIONS])
    options.add_argument("--columns", nargs="+", choices=COLUMNS, default=[*COLUMNS])
    options.add_argument("--baseline", type=Path, help="simd_raster.py, for the ratios of benchmarks.step")
    options.add_argument("--plot", type=Path, default=Path("psnr_against_time.png"))
    given = options.parse_args()
    print_row(*HEADER)
    print_row(*["---"] * len(HEADER))
    with tempfile.TemporaryDirectory() as name:
        for column in {"small", "avx2"} & {"small", *given.columns}:
            list(timings("methods:compile_kernels", column, Path(name, "compile")))
        for section in given.sections:
            print_section(section, [column for column in SECTIONS[section][1] if column in given.columns], Path(name))
        plot(Path(name), given.plot)
    if given.baseline:
        print(flush=True)
        subprocess.run([sys.executable, "-m", "benchmarks.step", "--baseline", given.baseline], check=True)


if __name__ == "__main__":
    main()
