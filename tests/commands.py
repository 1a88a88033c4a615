"""Runs the real commands, each in its own process, offline."""

import gzip
import io
import os
import re
import subprocess
import sysconfig
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from warm_process import WarmProcess


@contextmanager
def running(command, *arguments, cwd, cold=False, fault=None):
    """Only a `cold` one has to import its libraries. Any other can have a `fault`, which is called before it starts."""
    offline = {"https_proxy": "http://127.0.0.1:9", "no_proxy": "", "TORCH_HOME": str(cwd), "PYTHONUNBUFFERED": "1"}
    offline |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(cwd)}
    words = [Path(sysconfig.get_path("scripts"), command), *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    start = partial(subprocess.Popen, **streams) if cold else partial(WarmProcess, fault=fault)
    with start(words, cwd=cwd, env=os.environ | offline) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*words, cwd, status=0, **options):
    with running(*words, cwd=cwd, **options) as process:
        output = process.communicate(timeout=600)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def wait_for(process, pattern):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if match := re.search(pattern, line):
            return match
    raise AssertionError("".join(lines))


def raw(file):
    return np.load(io.BytesIO(gzip.decompress(file.read_bytes())))
