"""Runs tasks on a Ray cluster. Ray starts one again elsewhere if its worker is lost."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from splat4d import progress
from splat4d.errors import InputError, first_sentence
from splat4d.long.workshop import Task
from splat4d.render.device import usable_device

RETRIES = 3
MOST_THREADS = 8
"""A task on a CPU gains little from more, so a large machine takes several."""


class Cluster:
    def __init__(self, address: str, folder: Path) -> None:
        if not find_spec("ray"):
            raise InputError("--ray-address needs Ray. In a clone of splat4d, run: pip install '.[ray]'")
        import ray

        try:
            ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(
                f"--ray-address {address}: no cluster can be joined there ({first_sentence(error)}). "
                "Start one with ray start, and give the address that it prints."
            ) from error
        self._ray: Any = ray
        self._folder = folder
        self._remote = self._ray.remote(max_retries=RETRIES, **share_of(ray.nodes()))(_run)

    def start(self, task: Task[Any]) -> Any:
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._remote.remote(task, self._folder)

    def finished(self, started: Sequence[Any]) -> list[Any]:
        return self._ray.wait(list(started), num_returns=len(started), timeout=0)[0]

    def result(self, started: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(started)
        except errors.RayTaskError as error:
            if isinstance(error.cause, InputError | OSError):
                raise error.cause from None
            raise
        except (errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError) as error:
            raise InputError(
                f"A task lost its worker {RETRIES + 1} times ({first_sentence(error)}). "
                "If memory ran out, give a lower --pipeline.model.window-frames."
            ) from error

    def run[Result](self, tasks: Sequence[Task[Result]], description: str) -> list[Result]:
        return [self.result(started) for started in progress.shown([*map(self.start, tasks)], description)]


def share_of(nodes: list[dict[str, Any]]) -> dict[str, int]:
    """What one task asks for: a GPU, if there are any, and as many cores as every machine can spare for it."""
    machines = [node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU")]
    if not machines:
        raise InputError(
            "--ray-address: the cluster has no cores to work with. Add a machine with ray start --address."
        )
    cores = [each["CPU"] / each["GPU"] for each in machines if each.get("GPU")]
    return {
        "num_gpus": int(bool(cores)),
        "num_cpus": int(max(min([*(cores or (each["CPU"] for each in machines)), MOST_THREADS]), 1)),
    }


def _run[Result](task: Task[Result], folder: Path) -> Result:
    import ray

    if not folder.is_dir():
        raise InputError(
            f"{folder}: the machine {ray.util.get_node_ip_address()} does not see this folder. "
            "Give an --output-dir on storage that all machines have at the same path."
        )
    progress.hide()  # what a task prints reaches the terminal of the run, which should get only its warnings
    granted = ray.get_runtime_context().get_assigned_resources()
    torch.set_num_threads(int(granted["CPU"]))
    return task(usable_device("cuda" if granted.get("GPU") else "cpu"))
