"""A real Ray cluster of two nodes, on loopback alone."""

import os
import time
from contextlib import contextmanager
from unittest import mock

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"}
QUICK_TO_MISS_A_NODE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}


@contextmanager
def two_nodes():
    """Gives the address, and a function that kills the second node without warning. Each node has one core."""
    with mock.patch.dict(os.environ, LOOPBACK | {"RAY_AUTH_TOKEN": os.urandom(16).hex()}):
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
        cluster = Cluster()
        try:
            cluster.add_node(**node, include_dashboard=False, _system_config=QUICK_TO_MISS_A_NODE)
            second = cluster.add_node(**node)
            yield cluster.address, lambda: cluster.remove_node(second, allow_graceful=False)
        finally:
            cluster.shutdown()


def wait_until(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def in_training(windows):
    """The numbers of those that have started, but not finished."""
    return sorted({file.stem for file in windows.glob("*.png")} - {file.stem for file in windows.glob("*.pt")})
