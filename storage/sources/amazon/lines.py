"""Amazon's files, streamed one line at a time into checked rows."""

import ast
import codecs
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from windowshop.storage.schemas import EVENTS, PRODUCTS
from windowshop.storage.sources.amazon.products import Description, Record, describe
from windowshop.storage.sources.amazon.releases import Release
from windowshop.storage.tables import limits
from windowshop.storage.tables.rejects import Rejects

# Python's parser needs hundreds of times a line's size in memory.
MAX_LITERAL_BYTES = 1 << 20

REVIEW_ROWS = pa.schema(map(EVENTS.field, ("position", "user", "item_id", "time")))
PRODUCT_ROWS = pa.schema([EVENTS.field("position"), *map(PRODUCTS.field, ("item_id", *Description._fields))])

Row = tuple[Any, ...]

_IDENTIFIER = re.compile(r"[!-~]{1,128}")
_DIGITS = re.compile(r"[0-9]{1,18}")
_PLAUSIBLE_SECONDS = range(788_918_400, 4_102_444_800)  # 1995 to 2099


class BadLineError(Exception):
    """Its message is the reason given in the rejects file."""


class AmazonReader:
    def __init__(self, release: Release, rejects: Rejects) -> None:
        self.lines_read: dict[str, int] = {}
        self._release = release
        self._rejects = rejects

    def reviews(self, path: Path) -> Iterator[Row]:
        """Yield REVIEW_ROWS."""
        lines = limits.read_lines(path)
        release = self._release
        parse = _csv_parser(header=next(lines, (0, b""))[1]) if ".csv" in path.suffixes else self._parse

        def review(line: bytes) -> Row:
            record = parse(line)
            return _identifier(record, release.user_key), _identifier(record, release.item_key), _time(record, release)

        return self._rows(path, lines, review)

    def products(self, path: Path, wanted: Collection[str]) -> Iterator[Row]:
        """Yield PRODUCT_ROWS, for the products in `wanted` only."""
        key = self._release.item_key
        mention = re.compile(rf"""{key}["']: ?["'](\w+)["']""".encode())

        def product(line: bytes) -> Row | None:
            # Most products have no review, and looking for the ID is much cheaper than parsing.
            mentioned = mention.findall(line)
            if mentioned and not any(asin.decode() in wanted for asin in mentioned):
                return None
            record = self._parse(line)
            item_id = _identifier(record, key)
            return (item_id, *describe(record)) if item_id in wanted else None

        return self._rows(path, limits.read_lines(path), product)

    def _rows(
        self, path: Path, lines: Iterator[tuple[int, bytes]], convert: Callable[[bytes], Row | None]
    ) -> Iterator[Row]:
        count = 0
        for position, line in tqdm(lines, desc=path.name, unit=" lines", unit_scale=True, disable=None):
            count += 1
            try:
                if row := convert(line):
                    yield position, *row
            except BadLineError as error:
                self._rejects.add(path.name, position, str(error), line[:1000].decode(errors="replace"))
        self.lines_read[path.name] = count

    def _parse(self, line: bytes) -> Record:
        return parse_record(line, python_literals=self._release.python_literals)


def parse_record(line: bytes, *, python_literals: bool) -> Record:
    if limits.too_deep(line):
        raise BadLineError(f"nested more than {limits.MAX_NESTING} deep")
    try:
        record = json.loads(line)
    except ValueError as error:
        if not python_literals:
            raise BadLineError("not JSON") from error
        record = _literal(line)
    if not isinstance(record, dict):
        raise BadLineError("not a record")
    return record


def _literal(line: bytes) -> object:
    if len(line) > MAX_LITERAL_BYTES:
        raise BadLineError(f"a Python literal of more than {MAX_LITERAL_BYTES >> 20} MB")
    try:
        return ast.literal_eval(line.decode("utf-8-sig"))  # builds constants only, and runs nothing
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError) as error:
        raise BadLineError("neither JSON nor a Python literal") from error


def _csv_parser(header: bytes) -> Callable[[bytes], Record]:
    """The ratings file holds IDs and numbers only, so nothing in it is quoted."""
    names = header.removeprefix(codecs.BOM_UTF8).decode(errors="replace").split(",")

    def parse(line: bytes) -> Record:
        cells = line.decode(errors="replace").split(",")
        if len(cells) != len(names):
            raise BadLineError("not as many cells as the header")
        return dict(zip(names, cells, strict=True))

    return parse


def _identifier(record: Record, key: str) -> str:
    value = record.get(key)
    if not (isinstance(value, str) and _IDENTIFIER.fullmatch(value)):
        raise BadLineError(f"no usable {key}")
    return value


def _time(record: Record, release: Release) -> int:
    """In microseconds."""
    ticks = record.get(release.time_key)
    if isinstance(ticks, str) and _DIGITS.fullmatch(ticks):
        ticks = int(ticks)
    if not (isinstance(ticks, int) and ticks // release.ticks_per_second in _PLAUSIBLE_SECONDS):
        raise BadLineError(f"no usable {release.time_key}")
    return ticks * (1_000_000 // release.ticks_per_second)
