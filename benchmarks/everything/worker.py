"""Runs one section at one size, in a folder: `worker MODULE:FUNCTION SIZE FOLDER`. Each timing is a line of JSON."""

import json
import os
import sys
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.everything.inputs import SIZES

if __name__ == "__main__":
    section, size, folder = sys.argv[1:]
    with os.fdopen(os.dup(1), "w") as results:
        os.dup2(2, 1)  # whatever else is printed goes to the log
        for timing in resolve_name(f"benchmarks.everything.{section}")(SIZES[size], Path(folder)):
            print(json.dumps(timing), file=results, flush=True)
