"""Nested records, as JSON and XML hold them, turned into rows.

A nested field is the column `outer.inner`, and so is the key `inner` of a list of key-value pairs. A list of records
gives a row for each, if one of its columns is read. Two such lists stand side by side, and one with a single row
repeats it. `nested.py` does the same to Arrow's columns.
"""

from abc import abstractmethod
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from operator import or_
from pathlib import Path
from typing import Any

import pyarrow as pa

from windowshop.storage.tables.limits import check_decompressed_size, decompressed_limit
from windowshop.storage.tables.table import LIST_SEPARATOR, Reject, Row, Table, header_names, simplified

Record = dict[str, Any]

SAMPLE_RECORDS = 1000
_MAX_NAME_CHARACTERS = 500  # a longer key is data, and would be copied into the name of every field below it
_TYPED_VALUES = ("string_value", "int_value", "float_value", "double_value")  # GA4 fills one of these


@dataclass
class RecordTable(Table):
    """A table of which each record names its own fields."""

    path: Path

    joins_lists = True

    @abstractmethod
    def records(self, reject: Reject) -> Iterator[tuple[int, Record]]:
        """Yield each record with its position."""

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        names = [self.columns[index] for index in indexes]
        return self._batched(record_rows(self.path, self.records(reject), names), indexes)

    def add_empty(self, column: str) -> bool:
        self.columns.append(column)
        return True

    def find_columns(self, wanted: Sequence[str], reject: Reject) -> None:
        """Take the fields of the first records. A field may first appear far down, so read on for the `wanted`."""
        filled: dict[str, bool] = {}
        missing = {simplified(column) for column in wanted}
        for count, (_, record) in enumerate(self.records(reject)):
            known = len(filled)
            for name, cell in _all_cells(record, ""):
                if name not in filled:
                    missing.discard(simplified(name))
                filled[name] = filled.get(name) or bool(cell)
            if len(filled) > known:
                header_names(self.name, list(filled))
            if count >= SAMPLE_RECORDS and not missing:
                break
        # An `items` that is null or empty is no column beside `items.id`.
        parents = _prefixes(filled)
        self.columns = [name for name in filled if filled[name] or f"{name}." not in parents or name in wanted]


def record_rows(path: Path, records: Iterable[tuple[int, Record]], names: Sequence[str]) -> Iterator[Row]:
    """The columns `names`. Text that is repeated counts towards the limit on the unpacked size of `path`."""
    read = {*names, *_prefixes(names)}
    limit = decompressed_limit(path)
    repeated = 0
    for position, record in records:
        for number, row in enumerate(_expanded(record, "", read)):
            repeated += sum(map(len, row.values())) if number else 0
            if repeated > limit:
                check_decompressed_size(path, repeated)
            yield position, [row.get(name, "") for name in names]


def key_field(fields: Collection[str]) -> str | None:
    """The field that holds the key, if records with these fields are key-value pairs."""
    if set(fields) in ({"key"}, {"key", "value"}):
        return "key"
    return "name" if set(fields) == {"name", "value"} else None


def typed_values(fields: Collection[str]) -> list[str]:
    """Those of a value's fields that are one value in different types."""
    return [name for name in _TYPED_VALUES if name in fields]


def _prefixes(names: Collection[str]) -> set[str]:
    return {name[: end + 1] for name in names for end, letter in enumerate(name) if letter == "."}


def _expanded(record: Record, prefix: str, read: Container[str]) -> list[dict[str, str]]:
    cells: dict[str, str] = {}
    lists: dict[str, list[Record]] = {}
    _gather(record, prefix, read, cells, lists)
    longer: list[list[dict[str, str]]] = []
    for inner, members in lists.items():
        beside = [row for member in members for row in _expanded(member, inner, read)]
        if len(beside) == 1:
            cells |= beside[0]
        else:
            longer.append(beside)
    if not longer:
        return [cells]
    return [reduce(or_, parts, cells) for parts in zip_longest(*longer, fillvalue={})]


def _all_cells(record: Record, prefix: str) -> Iterator[tuple[str, str]]:
    cells: dict[str, str] = {}
    lists: dict[str, list[Record]] = {}
    _gather(record, prefix, None, cells, lists)
    yield from cells.items()
    for inner, members in lists.items():
        for member in members:
            yield from _all_cells(member, inner)


def _gather(
    record: Record, prefix: str, read: Container[str] | None, cells: dict[str, str], lists: dict[str, list[Record]]
) -> None:
    """Sort the fields that are `read` into `cells` and `lists` of records."""
    for key, value in record.items():
        name = prefix + key
        if len(name) > _MAX_NAME_CHARACTERS:
            continue
        if not isinstance(value, dict) and (read is None or name in read):
            cells[name] = _cell(value)
        if not isinstance(value, dict | list) or (read is not None and f"{name}." not in read):
            continue
        inner = value if isinstance(value, dict) else _contents(value)
        if isinstance(inner, dict):
            _gather(inner, f"{name}.", read, cells, lists)
        elif inner:
            lists[f"{name}."] = inner


def _contents(members: list[Any]) -> Record | list[Record]:
    """A list's key-value pairs as one record, or else the records in it."""
    while any(isinstance(member, list) for member in members):
        members = [one for member in members for one in (member if isinstance(member, list) else [member])]
    records = [member for member in members if isinstance(member, dict)]
    key = key_field({field for record in records for field in record})
    if key is None:
        return records and [member if isinstance(member, dict) else {} for member in members]
    return {name: _value(record.get("value")) for record in records if (name := _cell(record.get(key)))}


def _value(value: object) -> object:
    if isinstance(value, dict) and (types := typed_values(value)):
        return next((value[name] for name in types if value[name] not in (None, "")), None)
    return value


def _cell(value: object) -> str:
    if isinstance(value, str):
        # An escape can spell half of a surrogate pair, which is not text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list):
        return LIST_SEPARATOR.join(filter(None, (_cell(member).strip() for member in value)))
    return str(value).lower() if isinstance(value, bool) else ""
