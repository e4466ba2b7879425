"""A Ray cluster of two nodes that listens on 127.0.0.1 and contacts nothing else.

As a script it starts them, prints the address, and stops them when its standard input closes.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# Ray reads these on import, in every process.
ENVIRONMENT = {
    # Despite its name this holds on Linux too: a node is 127.0.0.1, and asks for no route to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_memory_monitor_refresh_ms": "0",  # other tests' memory is no reason to kill a worker
    "RAY_worker_niceness": "0",  # at Ray's 15, the workers starve beside other tests
    "RAY_health_check_initial_delay_ms": "0",  # these two, so that a killed node is missed soon
    "RAY_health_check_period_ms": "300",
    "RAY_enable_metrics_collection": "0",
}


class Running(NamedTuple):
    address: str
    launcher: psutil.Process

    def processes(self):
        return self.launcher.children(recursive=True)


@contextmanager
def started():
    """`ENVIRONMENT` must be in force."""
    with (
        tempfile.TemporaryDirectory(prefix="ray") as folder,  # pytest's folders are too long for a socket's path
        subprocess.Popen([sys.executable, __file__, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script,
    ):
        running = Running(script.stdout.readline().decode().strip(), psutil.Process(script.pid))
        assert running.address, "the cluster did not start"
        first = running.processes()  # a killed node's are nobody's children afterwards
        try:
            yield running
        finally:
            processes = {*first, *running.processes()}
            script.stdin.close()
            script.wait()
            while processes := list(filter(_needed_killing, processes)):
                time.sleep(0.05)


def _needed_killing(process):
    with suppress(psutil.NoSuchProcess):
        if process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False


def _serve(folder):
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class WithoutApiServer(Node):
        def start_api_server(self, **_):
            """Even with the dashboard and usage statistics off, it asks the clouds' metadata addresses and reports."""

    def start(**role):
        settings = RayParams(
            node_ip_address="127.0.0.1",
            num_cpus=1,
            num_gpus=1,  # only a number that Ray hands out
            resources={"TPU": 0},  # of one that it found, Ray would ask a metadata address
            object_store_memory=80 * 2**20,
            min_worker_port=0,
            max_worker_port=0,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            temp_dir=folder,
            **role,
        )
        return WithoutApiServer(settings, head=not role)  # its processes also end if this one is killed

    here = str(Path(__file__).parent)  # so that workers find ray_work.py
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [here, os.getenv("PYTHONPATH")]))
    assert not ray_constants.ENABLE_RAY_CLUSTER and hasattr(Node, "start_api_server")
    head = start()
    other = start(gcs_address=head.gcs_address)
    print(head.gcs_address, flush=True)
    sys.stdin.read()
    for node in other, head:
        node.kill_all_processes(check_alive=False, wait=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
