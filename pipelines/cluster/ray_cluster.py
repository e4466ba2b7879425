"""A pool of workers on a Ray cluster that someone else has started. Ray hands out the chunks and retries them."""

import logging
import math
import re
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util import ActorPool
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm import tqdm

from windowshop.models.errors import ModelError
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError

REACH_SECONDS = 5
JOIN_SECONDS = 20
START_SECONDS = 120  # for the workers, whose nodes may be busy with another job
RESTARTS = 2  # of each worker
CHUNKS_PER_WORKER = 4  # at least, so that a slow worker holds up little at the end

_KEPT = "What was finished is kept, and the next run goes on from there."


class Slot(NamedTuple):
    """One worker's share of a node."""

    node: str
    number: int
    cpus: int
    gpus: int


def slots(nodes: Sequence[dict[str, Any]]) -> set[Slot]:
    """A worker for each GPU. Without any, one for each node, which uses all its cores as a local run does."""
    sizes = [
        (node["NodeID"], int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0)))
        for node in nodes
        if node["Alive"]
    ]
    on_gpus = {Slot(node, number, cpus // gpus, 1) for node, cpus, gpus in sizes for number in range(gpus)}
    return on_gpus or {Slot(node, 0, cpus, 0) for node, cpus, _ in sizes if cpus}


@ray.remote  # which sends the class itself, so that a node without this code can still answer and be named
class Worker:
    """An actor, since its process keeps one GPU and the encoders that it has loaded. A task's process need not."""

    def check(self, check: Callable[[], None]) -> None:
        check()

    def run(self, work: Callable[[Any], None], start: int, chunk: Sequence[Any]) -> int:
        work(chunk)
        return start


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            _connect(address)
        except (OSError, RuntimeError, ValueError) as error:
            raise DataError(
                f"The Ray cluster at {address} could not be joined ({_first_line(error)}). It must be running, and "
                "this machine must be one of its nodes. To work on this machine alone, remove `ray_address`."
            ) from error
        self._address = address
        self._workers: dict[Slot, Any] = {}

    def leave(self) -> None:
        """Ray ends the workers of a driver that leaves, as it does those of one that dies."""
        ray.shutdown()

    def run(
        self, check: Callable[[], None], work: Callable[[Any], None], inputs: Sequence[Any], largest: int, label: str
    ) -> None:
        """Call `check` on each worker, and then `work` on each chunk of the inputs."""
        with tqdm(desc=label, total=len(inputs), disable=None) as progress:
            while inputs:  # more than once only where a node was lost
                inputs = self._map(self._ready(check), work, inputs, largest, progress.update)

    def _ready(self, check: Callable[[], None]) -> list[Any]:
        """The workers that have answered. A chunk given to any other might wait for ever."""
        self._workers = {slot: self._workers.get(slot) or _start(slot) for slot in _live_slots()}
        checks = {worker.check.remote(check): worker for worker in self._workers.values()}
        ready = []
        for answer in ray.wait(list(checks), num_returns=len(checks), timeout=START_SECONDS)[0]:
            with suppress(RayError):  # its node has just been lost
                _on_node(ray.get, answer)
                ready.append(checks[answer])
        if not ready:
            raise DataError(
                f"The Ray cluster at {self._address} has no free worker. `ray status` shows whether its nodes are "
                f"gone, have no CPUs, or are busy with another job. {_KEPT}"
            )
        return ready

    def _map(
        self,
        workers: list[Any],
        work: Callable[[Any], None],
        inputs: Sequence[Any],
        largest: int,
        advance: Callable[[int], object],
    ) -> list[Any]:
        """Returns the inputs that lost nodes left undone: Ray retries a chunk only on the worker that had it."""
        size = min(largest, math.ceil(len(inputs) / (CHUNKS_PER_WORKER * len(workers))))
        chunks = {start: inputs[start : start + size] for start in range(0, len(inputs), size)}
        pool = ActorPool(workers)
        for start in chunks:
            pool.submit(lambda worker, start: worker.run.remote(work, start, chunks[start]), start)
        damaged = None
        while pool.has_next():  # type: ignore[no-untyped-call]
            try:
                advance(len(chunks.pop(_on_node(pool.get_next_unordered))))
            except DamagedError as error:  # its step goes on to read the cache, which must be at rest
                damaged = error
            except RayError as error:
                if self._workers.keys() <= _live_slots():
                    raise DataError(
                        f"A Ray worker died {RESTARTS + 1} times ({_first_line(error)}). See whether the nodes run out "
                        f"of memory. {_KEPT}"
                    ) from error
        if damaged:
            raise damaged
        return [entry for chunk in chunks.values() for entry in chunk]


def _live_slots() -> set[Slot]:
    return slots(ray.nodes())  # type: ignore[no-untyped-call]


def _start(slot: Slot) -> Any:
    """Bound to its node, so that it fails when the node is lost. Otherwise it would wait for room on another."""
    return Worker.options(  # type: ignore[attr-defined]
        num_cpus=slot.cpus,
        num_gpus=slot.gpus,
        scheduling_strategy=NodeAffinitySchedulingStrategy(slot.node, soft=False),
        max_restarts=RESTARTS,
        max_task_retries=-1,  # for as long as the worker is restarted
    ).remote()


def _on_node(get: Callable[..., Any], *arguments: Any) -> Any:
    """A call's result. An error that the call raised names the node; `RayError` means that its worker was lost."""
    try:
        return get(*arguments)
    except RayTaskError as error:
        address = re.search(r"ip=([^,)]+)", str(error))  # only its text says where
        where = f"On the Ray node {address[1]}" if address else "On a Ray node"
        if isinstance(error.cause, DataError | ModelError):
            raise type(error.cause)(f"{where}: {error.cause}") from error
        last_line = str(error.cause).strip().rpartition("\n")[2]  # a failed import comes with its whole traceback
        raise DataError(f"{where}: {type(error.cause).__name__}: {last_line}") from error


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

    thread = threading.Thread(target=join, daemon=True)
    thread.start()
    thread.join(JOIN_SECONDS)
    if not joined.done():
        raise TimeoutError(f"its port is open, but {JOIN_SECONDS} s were not enough")
    joined.result()


def _first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
