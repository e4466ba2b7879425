"""The UI and the daemon, each until it is interrupted."""

import asyncio
import errno
import logging
import socket
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from aiohttp import web
from yarl import URL

from windowshop.pipelines.interrupts import interruptible
from windowshop.pipelines.orchestration.hosting.front import application
from windowshop.pipelines.orchestration.hosting.processes import daemon_lock, running
from windowshop.storage.errors import DataError

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.2


def serve_ui(project: Path, host: str, port: int, allowed_hosts: Iterable[str], *, with_daemon: bool) -> None:
    with interruptible(), suppress(KeyboardInterrupt), ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if with_daemon and not stack.enter_context(daemon_lock(project)):
            log.info("This project's daemon is running already, and is left to run the schedules and sensors.")
            with_daemon = False
        with _listen(LOOPBACK, 0) as probe:
            inner = URL.build(scheme="http", host=LOOPBACK, port=probe.getsockname()[1])
        # At the level `info`, Dagster would announce its own port.
        program = ["dagster", "dev", "--log-level"] if with_daemon else ["dagster-webserver", "--dagster-log-level"]
        options = ["warning", "--code-server-log-level", "warning", "--host", LOOPBACK, "--port", str(inner.port)]
        log.info("Starting Dagster.")
        dagster = stack.enter_context(running(project, *program, *options))
        outer = URL.build(scheme="http", host=host, port=listener.getsockname()[1])
        asyncio.run(_serve(application(project, inner, [host, *allowed_hosts]), listener, dagster, inner, outer))
        raise _ended(dagster)


def serve_daemon(project: Path) -> None:
    with interruptible(), suppress(KeyboardInterrupt), daemon_lock(project) as is_free:
        if not is_free:
            raise DataError(
                "This project's daemon is running already, in `windowshop daemon` or in `windowshop ui`. Stop that "
                "first, or start the UI with --no-daemon."
            )
        with running(project, "dagster-daemon", "run") as dagster:
            dagster.wait()
            raise _ended(dagster)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise DataError(
                f"Port {port} of {host} is in use. Stop what uses it, or choose another with --port."
            ) from None
        raise DataError(f"Cannot listen on port {port} of {host}: {error.strerror}.") from None


async def _serve(
    app: web.Application, listener: socket.socket, dagster: subprocess.Popen[bytes], inner: URL, outer: URL
) -> None:
    """Until Dagster ends. A browser that comes before it is up waits in the listener's queue."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=POLL_SECONDS)
    await runner.setup()
    try:
        while dagster.poll() is None:
            if not runner.sites and _answers(inner):
                await web.SockSite(runner, listener).start()
                log.info(f"Serving Dagster's UI on {outer}. Open Lineage there. Ctrl-C stops it.")
            await asyncio.sleep(POLL_SECONDS)
    finally:
        await runner.cleanup()


def _answers(url: URL) -> bool:
    with socket.socket() as client:
        return client.connect_ex((url.host, url.port)) == 0


def _ended(dagster: subprocess.Popen[bytes]) -> DataError:
    return DataError(f"Dagster has ended with status {dagster.returncode}. Its messages are above.")
