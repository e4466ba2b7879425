"""How often the sensor may query a database. Only running the query shows an UPDATE, and that costs the server."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from windowshop.pipelines.config.dataset import Dataset
from windowshop.storage.remote.connection import database_url
from windowshop.storage.store.disk import DamagedError, read_json, write_json

TICK_SECONDS = 30
PAUSE_FACTOR = 100  # the pause after a look, as a multiple of the time that it took
LONG_PAUSE_SECONDS = 3600
UNMETERED = {"postgresql", "mysql", "mariadb", "sqlite"}  # any other may be a warehouse that charges for each query
# A file and not the sensor's cursor, which is lost when a tick times out.
_NAME = "next_look"


def seconds_until_next_look(data: Dataset) -> float:
    if _backends(data) and (path := data.layout.metadata(_NAME)).exists():
        with suppress(DamagedError):
            return float(read_json(path)["time"]) - time.time() - TICK_SECONDS
    return 0


@contextmanager
def pacing(data: Dataset) -> Iterator[None]:
    """Time a look at the data set's inputs, and note when the next is due."""
    if not (backends := _backends(data)):
        yield
        return
    path = data.layout.metadata(_NAME)
    write_json({"time": time.time() + LONG_PAUSE_SECONDS}, path)  # so that no tick starts a look beside a slow one
    started = time.monotonic()
    try:
        yield
    finally:
        pause = max(PAUSE_FACTOR * (time.monotonic() - started), LONG_PAUSE_SECONDS if backends - UNMETERED else 0)
        write_json({"time": time.time() + pause}, path)


def _backends(data: Dataset) -> set[str]:
    databases = [table.database for table in data.source.remote_tables.values() if table.database]
    return {database_url(database, data.layout.project).get_backend_name() for database in databases}
