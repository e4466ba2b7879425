"""The process that serves."""

import gc
import logging
import pkgutil
import socket
import sys
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from windowshop.models import recommenders
from windowshop.pipelines.serving.app import create_app
from windowshop.pipelines.serving.reading import BoundedHeaders
from windowshop.storage.errors import DataError

# While a model loads, an answer waits this long for the interpreter lock after each array operation. Python's is 5 ms.
SWITCH_SECONDS = 0.0001
KEEP_ALIVE_SECONDS = 75  # longer than proxies keep a connection, so that none is closed as a request sets out
SHUTDOWN_SECONDS = 30

log = logging.getLogger(__name__)


def run(project: Path, datasets: Collection[str], host: str, port: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with listen(host, port) as listener:
        log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        server = create_server(create_app(project, datasets))
        _settle()
        with suppress(KeyboardInterrupt):  # uvicorn raises it again once it has shut down
            server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise DataError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=BoundedHeaders,
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def _settle() -> None:
    """Do before the first request what would later hold the interpreter lock for long."""
    # Any model may be published next, and importing torch takes seconds.
    for module in pkgutil.walk_packages(recommenders.__path__, f"{recommenders.__name__}."):
        import_module(module.name)
    # Later collections then pass over the libraries. No model is loaded yet, so each can still be freed.
    gc.freeze()
    sys.setswitchinterval(SWITCH_SECONDS)
