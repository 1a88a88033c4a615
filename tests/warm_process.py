"""Runs a command's own script in a fork of a process that has imported the slow libraries, to save their seconds."""

import multiprocessing
import os
import runpy
import signal
import sys
import threading

FORKS = multiprocessing.get_context("forkserver")
# None of these loads the methods' plugins, which have to find the command's script half imported.
FORKS.set_forkserver_preload(["nerfstudio.engine.trainer", "nerfstudio.models.nerfacto", "mediapy", "numba"])


class WarmProcess:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, words, cwd, env, fault):
        ours, theirs = FORKS.Pipe(duplex=False)
        with ours, theirs:
            self._process = FORKS.Process(target=_run, args=(words, cwd, env, fault, theirs))
            self._process.start()
            self.pid, self.stdout = self._process.pid, os.fdopen(os.dup(ours.fileno()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.join()
        self.stdout.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, timeout):
        watchdog = threading.Timer(timeout, self.kill)
        watchdog.start()
        try:
            output = self.stdout.read()
            self._process.join()
        finally:
            watchdog.cancel()
        return output, None

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(words, cwd, env, fault, output):
    for stream in sys.stdout, sys.stderr:
        os.dup2(output.fileno(), stream.fileno())
        stream.reconfigure(line_buffering=True)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [*map(str, words)]
    if fault:
        fault()
    runpy.run_path(sys.argv[0], run_name="__main__")
