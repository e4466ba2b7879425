"""Whole-or-nothing writes, each stamped with the format version."""

import errno
import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError

FORMAT_VERSION = 1
FORMAT_KEY = "windowshop_format"
ROWS_AT_ONCE = 32_768  # Arrow needs four times the size of the vectors that it reads or writes in one go
_STABLE_JSON = json.JSONEncoder(sort_keys=True, default=str)
_SYNC_ACCESS = os.O_RDWR if os.name == "nt" else os.O_RDONLY  # Windows syncs only what is open for writing
# Windows cannot open a folder, and some network mounts cannot sync one.
_FOLDER_REFUSALS = errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP, errno.ENOSYS


class DamagedError(DataError):
    """A stored file is not as it was written."""


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` if the block succeeds.

    A `durable` file is whole after a power cut too, which costs two waits for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        if durable:
            sync(temporary)
        temporary.replace(path)
        if durable:
            sync(path.parent)
    except OSError as error:
        if error.errno and not error.filename:  # a failed write does not say which disk it was
            error.filename = str(path)
        raise
    finally:
        if temporary.exists():  # a read-only disk refuses even to remove what is not there
            temporary.unlink()


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    try:
        descriptor = os.open(path, _SYNC_ACCESS)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not (error.errno in _FOLDER_REFUSALS and path.is_dir()):
            raise


def set_aside(path: Path) -> None:
    """Take a damaged file out of use, so that its content is made again. `gc` removes it."""
    aside = path.replace(path.with_name(f"{path.name}.damaged"))
    logging.getLogger(__name__).warning("A damaged file was set aside as %s.", aside)


def write_table(table: pa.Table, path: Path) -> None:
    stamped = table.replace_schema_metadata({FORMAT_KEY: str(FORMAT_VERSION)})
    with replacing(path) as temporary:
        pq.write_table(stamped, temporary, row_group_size=ROWS_AT_ONCE, compression="zstd", write_page_checksum=True)


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    with _reading(path), pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
        _check_version(path, int((file.metadata.metadata or {}).get(FORMAT_KEY.encode(), FORMAT_VERSION)))
        if file.metadata.num_rows <= ROWS_AT_ONCE:
            return file.read(columns)
        return pa.Table.from_batches(file.iter_batches(ROWS_AT_ONCE, columns=columns))


def write_json(content: dict[str, Any], path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({FORMAT_KEY: FORMAT_VERSION, **content}, indent=1), encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    with _reading(path):
        content: dict[str, Any] = json.loads(path.read_bytes())
        _check_version(path, content.pop(FORMAT_KEY))
    return content


def digest(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    return hashlib.sha256(_STABLE_JSON.encode(parts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with _reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(
            f"{path} has not been made yet. Materialise what comes before, or use `windowshop run`."
        ) from error
    except (ValueError, KeyError, NotImplementedError, OSError) as error:
        if getattr(error, "errno", None):  # the system's refusal; Arrow's complaints about content have no number
            raise
        raise DamagedError(f"{path} is damaged ({error}). Delete it and run again.") from error


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise DataError(f"{path} was written by a newer Windowshop (format {version}). Upgrade to read it.")
