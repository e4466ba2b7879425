"""Several processes on one port."""

import ctypes
import logging
import math
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from windowshop.storage.errors import DataError

MAX_DEFAULT_WORKERS = 4  # each takes memory, and four answer more than most shops ask
SHUTDOWN_SECONDS = 30
RESTART_SECONDS = 1.0  # between two starts of one worker, which may crash at once

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_PR_SET_PDEATHSIG = 1

log = logging.getLogger(__name__)


def default_workers() -> int:
    """One for each core that this process may use."""
    if sys.platform != "linux":
        return 1
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # outside a container, or in one without a limit
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return min(cores, MAX_DEFAULT_WORKERS)


def listen(host: str, port: int, workers: int = 1) -> list[socket.socket]:
    """A socket for each worker, so that Linux spreads connections evenly. From a shared one, the first takes most."""
    if workers > 1 and sys.platform != "linux":
        raise DataError("Several workers need Linux. Leave --workers out, and start a service on each of some ports.")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listeners = [socket.create_server(address, family=family)]
        if workers > 1:  # the first has shown that the port is free, where these would join another service
            with listeners[0] as first:
                address = first.getsockname()
            listeners = [socket.create_server(address, family=family, reuse_port=True) for _ in range(workers)]
    except (OSError, UnicodeError) as error:
        raise DataError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    for listener in listeners:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listeners


def on_stop(handler: Any) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, handler)


class Workers:
    """A process for each listener. The listeners stay open here, so connections wait while a worker is replaced."""

    def __init__(self, listeners: list[socket.socket], work: Callable[[int], None]) -> None:
        self._listeners = listeners
        self._work = work
        self._stopping = False
        on_stop(self._ask_to_stop)
        self._started = [0.0] * len(listeners)
        self._processes = [self._start(number) for number in range(len(listeners))]

    def supervise(self) -> None:
        """Replace each worker that ends, until a signal stops them all."""
        try:
            while not self._stopping:
                for number, process in enumerate(self._processes):
                    if not process.is_alive() and time.monotonic() > self._started[number] + RESTART_SECONDS:
                        log.warning("Worker %d ended with status %s, and is replaced.", process.pid, process.exitcode)
                        self._processes[number] = self._start(number)
                time.sleep(0.1)
        finally:
            self._stop()

    def _ask_to_stop(self, *_: object) -> None:
        self._stopping = True

    def _start(self, number: int) -> BaseProcess:
        process = multiprocessing.get_context("fork").Process(target=self._run, args=(number, os.getpid()), daemon=True)
        process.start()
        self._started[number] = time.monotonic()
        return process

    def _run(self, number: int, parent: int) -> None:
        with suppress(KeyboardInterrupt):
            on_stop(signal.default_int_handler)
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            for listener in set(self._listeners) - {self._listeners[number]}:
                listener.close()
            if os.getppid() == parent and not self._stopping:  # either may have changed since the fork
                self._work(number)
        on_stop(signal.SIG_IGN)  # a terminal or systemd signals every process, and then the parent does too

    def _stop(self) -> None:
        for listener in self._listeners:
            listener.close()
        for process in self._processes:
            process.terminate()
        deadline = time.monotonic() + SHUTDOWN_SECONDS + 5
        for process in self._processes:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
