"""Starting and stopping the service."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Thread

import uvicorn

from windowshop.pipelines.config.project import allow_plugins
from windowshop.pipelines.serving.app import Service
from windowshop.pipelines.serving.metrics import Metrics
from windowshop.pipelines.serving.published import Published
from windowshop.pipelines.serving.shown import ShownLog
from windowshop.pipelines.serving.web.access import KEY_VARIABLE, Key, Origins
from windowshop.pipelines.serving.web.asgi import Application, BoundedHeaders
from windowshop.pipelines.serving.web.workers import SHUTDOWN_SECONDS, Workers, listen, on_stop
from windowshop.storage.store.layout import Layout

POLL_SECONDS = 1.0
# While a model loads, an answer waits this long for the interpreter lock after each array operation. Python's is 5 ms.
SWITCH_SECONDS = 0.0001
KEEP_ALIVE_SECONDS = 75  # longer than proxies keep a connection, so that none is closed as a request sets out

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """What all workers share."""

    project: Path
    datasets: Collection[str]
    metrics: Metrics
    origins: Origins
    shown: ShownLog | None
    key: Key = field(default_factory=lambda: Key(os.environ.get(KEY_VARIABLE, "")))

    def load(self) -> Service:
        allow_plugins(self.project)
        published = {name: Published(Layout(self.project, name)) for name in self.datasets}
        service = Service(self.project, published, self.key, self.metrics, self.shown)
        # OpenMP's threads end with the thread that used them. Left alive, they would hang a forked worker.
        loading = Thread(target=service.refresh, daemon=True)
        loading.start()
        loading.join()
        return service


class Server(uvicorn.Server):
    """One worker."""

    def __init__(self, service: Service, setup: Setup) -> None:
        config = uvicorn.Config(
            Application(service.routes(), setup.origins, setup.metrics.count_request),
            http=BoundedHeaders,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._service = service
        self._shown = setup.shown

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._chores = [asyncio.create_task(_repeat(lambda: asyncio.to_thread(self._service.refresh)))]
        if self._shown:
            self._chores.append(asyncio.create_task(_repeat(self._shown.flush)))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        for chore in self._chores:
            chore.cancel()
        if self._shown:
            await self._shown.flush()


def run(
    project: Path,
    datasets: Collection[str],
    host: str,
    port: int,
    *,
    workers: int,
    origins: Collection[str],
    shown: Path | None,
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    setup = Setup(project, datasets, Metrics(datasets, workers), Origins(origins), ShownLog(shown) if shown else None)
    listeners = listen(host, port, workers)

    @cache
    def loaded() -> Service:
        service = setup.load()
        gc.freeze()  # or each collection would pass over them, and copy the pages that the workers share
        gc.enable()
        return service

    def work(number: int) -> None:
        setup.metrics.start_worker(number)
        sys.setswitchinterval(SWITCH_SECONDS)
        Server(loaded(), setup).run([listeners[number]])

    with suppress(KeyboardInterrupt):  # uvicorn raises its signal again once it has shut down
        on_stop(signal.default_int_handler)
        log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, listeners[0].getsockname()[1])
        if workers == 1:
            work(0)
            return
        loaded()
        forked = Workers(listeners, work)
        loaded.cache_clear()  # these models would outlast a swap here. A worker that replaces another loads its own.
        forked.supervise()


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            await chore()
        except Exception:  # or the worker would go on answering, and never take up another model
            log.exception("A background task failed, and will be tried again.")
