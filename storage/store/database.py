"""DuckDB, in memory only: a database file would lock other processes out."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb

from windowshop.storage.store.disk import FORMAT_KEY, FORMAT_VERSION, replacing
from windowshop.storage.store.layout import Layout

Connection = duckdb.DuckDBPyConnection

# Larger jobs spill to disk.
MEMORY_LIMIT = "2500MB"


@contextmanager
def connect(folder: Path) -> Iterator[Connection]:
    """Open a connection that spills below `folder` and fetches no extensions."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spill-", dir=folder) as spill:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": spill,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection


def literal(value: object) -> str:
    """`value` as an SQL string, for the places where DuckDB takes no parameter."""
    return "'" + str(value).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def scan(path: Path) -> str:
    """SQL for the rows of one Parquet file. DuckDB would take `[` or `*` for a pattern, and `a=b/` for a column."""
    return f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"


def write_queries(connection: Connection, layout: Layout, **queries: str) -> None:
    """Write each query as the table of its name. None is replaced until all are written."""
    options = f"FORMAT parquet, KV_METADATA {{{FORMAT_KEY}: '{FORMAT_VERSION}'}}"
    with ExitStack() as renames:
        for name, query in queries.items():
            temporary = renames.enter_context(replacing(layout.table(name)))
            connection.execute(f"COPY ({query}) TO {literal(temporary)} ({options})")
