"""One message for a store that is full, is read-only, or has a damaged Dagster database, whichever library met it."""

import errno
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, cast

import click

from windowshop.models.errors import ModelError
from windowshop.storage.errors import DataError

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_REFUSED = errno.EROFS, errno.EACCES, errno.EPERM
_PROBE_BYTES = 1 << 20
_SHARED_DATABASES = "history/runs.db", "history/runs/index.db", "schedules/schedules.db"  # below store/dagster


class StoreError(DataError):
    """A fault of the whole store, which every data set would meet."""


@contextmanager
def explaining_store_faults(store: Path) -> Iterator[None]:
    try:
        with redirect_stderr(cast(TextIO, _WithoutDagstersNotice(sys.stderr))):
            yield
    except (StoreError, BrokenPipeError):
        raise
    except Exception as error:
        if explained := _explain(store, _chain(error)):
            raise explained from error
        raise


def check_dagster_storage(store: Path) -> None:
    """For Dagster's own programs, which would meet a fault in another process and print a traceback."""
    if fault := _probe(store) or _probe_dagster(store):
        raise fault
    if damaged := _damaged_database(store):
        raise damaged


@dataclass(frozen=True)
class _WithoutDagstersNotice:
    """Dagster prints the SQL of each event that it cannot store, and then raises the error too."""

    stream: TextIO

    def write(self, text: str) -> int:
        unwanted = str(text).startswith("Exception while writing logger call to event log")
        return len(text) if unwanted else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _chain(error: BaseException | None) -> list[BaseException]:
    """An error and its causes. Where Dagster raises a step's error again, they form a cycle."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _explain(store: Path, chain: list[BaseException]) -> StoreError | None:
    if all(isinstance(error, DataError | ModelError | click.ClickException) for error in chain):
        return None  # no library has failed
    for error in chain:
        # DuckDB and Arrow quote the system's words in errors of their own.
        text = str(error)
        in_store = any(f"{folder}{end}" in text for folder in (store, store.resolve()) for end in (os.sep, "'"))
        elsewhere = isinstance(error, OSError) and error.filename and not in_store
        if (words := _quoted(_NO_ROOM, text)) and not elsewhere:
            return _full(store, words)
        if in_store and (words := _quoted(_REFUSED, text)):
            return _read_only(store, words, getattr(error, "filename", None))
    # SQLite, below Dagster, may say only that a file would not open.
    from_sqlite = any(isinstance(error, sqlite3.Error) for error in chain)
    fault = _probe(store) or (_probe_dagster(store) if from_sqlite else None)
    if fault and fault.errno in _NO_ROOM:
        return _full(store, os.strerror(fault.errno))
    if fault and fault.errno in _REFUSED and from_sqlite:
        return _read_only(store, os.strerror(fault.errno), fault.filename)
    return _damaged_database(store) if from_sqlite else None


def _quoted(numbers: tuple[int, ...], text: str) -> str | None:
    return next((words for words in map(os.strerror, numbers) if words in text), None)


def _full(store: Path, cause: str) -> StoreError:
    return StoreError(
        f"A file could not be written: the disk of {store} is full, or a quota is reached ({cause}). What was "
        "stored before is whole. Make room, which `windowshop gc` may do, and run again."
    )


def _read_only(store: Path, cause: str, path: str | None) -> StoreError:
    place = f": {path}" if path and Path(path) != store else ""
    return StoreError(
        f"The store {store} is read-only, or closed to this user ({cause}{place}). This command needs to write "
        "there. `recommend`, `serve` and `status` need only to read."
    )


def _probe(folder: Path) -> OSError | None:
    """What the system says to a new file in `folder`."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return OSError(error.errno, error.strerror, str(folder)) if error.errno in _NO_ROOM + _REFUSED else None
    return None


def _probe_dagster(store: Path) -> OSError | None:
    """A run by another user leaves single files or folders that this one may not write."""
    for name in _SHARED_DATABASES:
        database = store / "dagster" / name
        if fault := _probe(database.parent):
            return fault
        # Not by opening it: closing a file drops the locks that SQLite holds on it in this process.
        if database.exists() and not os.access(database, os.W_OK):
            return OSError(errno.EACCES, os.strerror(errno.EACCES), str(database))
    return None


def _damaged_database(store: Path) -> StoreError | None:
    for name in _SHARED_DATABASES:
        database = store / "dagster" / name
        if database.exists() and not _is_whole(database):
            return StoreError(
                f"Dagster's database {database} is damaged. Stop `windowshop ui` and `daemon`, delete the folder "
                f"{store / 'dagster' / Path(name).parts[0]}, and run again. That loses only what Dagster's UI shows "
                "of the past: no data, model or decision."
            )
    return None


def _is_whole(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute("pragma quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        return not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
