"""A connection to a Ray cluster that someone else has started."""

import logging
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from windowshop.pipelines.cluster import ray_calls
from windowshop.pipelines.cluster.ray_calls import cause_of, nodes, pinned_to, result
from windowshop.pipelines.cluster.ray_node import Site, on_node
from windowshop.pipelines.cluster.ray_workers import Workers
from windowshop.storage.errors import DataError

REACH_SECONDS = 5
JOIN_SECONDS = 20


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            _connect(address)
        except (OSError, RuntimeError, ValueError) as error:
            raise DataError(
                f"The Ray cluster at {address} could not be joined ({cause_of(error)}). It must be running, and this "
                "machine must be one of its nodes. To work on this machine alone, remove `ray_address`."
            ) from error
        self.workers = Workers()
        self._task: Any = ray.remote(on_node)

    def check_nodes(self, site: Site) -> None:
        """Before any work, so that a node which is set up wrongly is named at once."""
        if not (found := nodes()):
            raise ray_calls.no_nodes(site)
        checks = [self._task.options(num_cpus=0, **pinned_to(node)).remote(site) for node in found]
        for check in ray.wait(checks, num_returns=len(checks), timeout=ray_calls.PATIENCE_SECONDS)[0]:
            with suppress(RayError):  # a node that has just died is given no work either
                result(check)

    def close(self) -> None:
        """Ray ends the workers of a driver that leaves, as it does those of one that dies."""
        ray.shutdown()


def _connect(address: str) -> None:
    """Ray's own attempts last minutes. Off the main thread they can be abandoned, and it leaves SIGTERM alone."""
    host, _, port = address.rpartition(":")
    socket.create_connection((host.strip("[]"), int(port)), REACH_SECONDS).close()
    joined: Future[object] = Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(address, logging_level=logging.ERROR, log_to_driver=False))
        except Exception as error:
            joined.set_exception(error)

    (thread := threading.Thread(target=join, daemon=True)).start()
    thread.join(JOIN_SECONDS)
    if not joined.done():
        raise TimeoutError(f"its port is open, but {JOIN_SECONDS} s were not enough")
    joined.result()
