"""The stated limits on input, far above what real exports need, and readers that keep to them."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from windowshop.storage.errors import DataError

MAX_LINE_BYTES = 16 << 20
MAX_NESTING = 64  # brackets within brackets, in one JSON or Python-literal record
MAX_COLUMNS = 16_384  # as in Excel
MAX_SHEET_CELLS = 40_000_000  # rows times columns, of one sheet of a workbook
# A compressed file may grow to the larger of these two. Text tables shrink 5 to 30 times; a bomb, 1,000 times.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_STRING_OR_BRACKET = re.compile(rb""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[][(){}]""", re.DOTALL)


def decompressed_limit(path: Path) -> int:
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)


def check_decompressed_size(path: Path, size: int) -> None:
    """Refuse an archive that unpacks, or has so far unpacked, to `size` bytes."""
    limit = decompressed_limit(path)
    if size > limit:
        raise DataError(
            f"{path.name} unpacks to more than {limit >> 20:,} MB, over the limit of {MAX_EXPANSION} times its own "
            "size. If it is a real export, give it unpacked, or as plain CSV."
        )


def too_deep(record: bytes) -> bool:
    """Whether a JSON or Python-literal record is nested beyond `MAX_NESTING`. Ask before parsing it."""
    if record.count(b"[") + record.count(b"{") + record.count(b"(") <= MAX_NESTING:
        return False
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(record):
        first = record[token.start()]
        depth += (first in b"[({") - (first in b"])}")
        if depth > MAX_NESTING:
            return True
    return False


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP_MAGIC


def open_bounded(path: Path) -> BinaryIO:
    """Open a plain or gzip file, whatever its name. Reading a damaged or oversized one is a `DataError`."""
    return io.BufferedReader(_BoundedGzip(path), 1 << 20) if is_gzip(path) else path.open("rb")


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each line of a plain or gzip file with its number, from 1, and without its end. Blank lines are skipped."""
    with open_bounded(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
            if len(line) > MAX_LINE_BYTES:
                raise line_too_long(path, number)
            if not line.isspace():
                yield number, line.rstrip(b"\r\n")


def line_too_long(path: Path, number: int) -> DataError:
    return DataError(
        f"Line {number:,} of {path.name} is longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
        "Check that the file has one record on each line."
    )


class _BoundedGzip(io.RawIOBase):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = gzip.GzipFile(path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        try:
            size = self._file.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{self._path} is cut short or damaged ({error}). Copy or download it again.") from error
        check_decompressed_size(self._path, self._file.tell())
        return size

    def close(self) -> None:
        self._file.close()
        super().close()
