"""One message for a full disk, whichever library met it."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, cast

from windowshop.storage.errors import DataError

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_PROBE_BYTES = 1 << 20


@contextmanager
def explaining_full_disk(store: Path) -> Iterator[None]:
    try:
        with redirect_stderr(cast(TextIO, _WithoutDagstersNotice(sys.stderr))):
            yield
    except Exception as error:
        if not (cause := _named_cause(error) or _probe(store)):
            raise
        raise DataError(
            f"A file could not be written: the disk of {store} is full, or a quota is reached ({cause}). What was "
            "stored before is whole. Make room, which `windowshop gc` may do, and run again."
        ) from error


@dataclass(frozen=True)
class _WithoutDagstersNotice:
    """Dagster prints the SQL of each event that it cannot store, and then raises the error too."""

    stream: TextIO

    def write(self, text: str) -> int:
        unwanted = str(text).startswith("Exception while writing logger call to event log")
        return len(text) if unwanted else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _named_cause(error: BaseException | None) -> str | None:
    """DuckDB and Arrow quote the system's words in errors of their own."""
    if error is None:
        return None
    named = (words for words in map(os.strerror, _NO_ROOM) if words in str(error))
    return next(named, None) or _named_cause(error.__cause__ or error.__context__)


def _probe(store: Path) -> str | None:
    """SQLite, below Dagster, may say only that a file would not open."""
    try:
        with tempfile.TemporaryFile(dir=store) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error.strerror if error.errno in _NO_ROOM else None
    return None
