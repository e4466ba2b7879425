"""JSON Lines. Numbers keep their spelling, and a nested field is the column `outer.inner`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.tables.decoding import read_blocks
from windowshop.storage.tables.limits import MAX_NESTING, too_deep
from windowshop.storage.tables.table import Number, Reject, Table, header_names, simplified

_SAMPLE_RECORDS = 1000
_DECODER = json.JSONDecoder(parse_int=str, parse_float=Number, parse_constant=lambda _: None, strict=False)


@dataclass
class JsonTable(Table):
    path: Path
    encoding: str

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        keys = [self.columns[index] for index in indexes]
        rows = ((line, [record.get(key, "") for key in keys]) for line, record in self.records(reject))
        return self._batched(rows, indexes)

    def records(self, reject: Reject) -> Iterator[tuple[int, dict[str, str]]]:
        for block in read_blocks(self.path, self.encoding):
            for line, text in enumerate(block.text.split("\n"), start=block.first_line):
                # An array written with one object on each line differs only by its brackets and commas.
                text = text.strip().removesuffix(",")
                if text in ("", "[", "]", "[]"):
                    continue
                if too_deep(text.encode()):
                    reject(line, f"nested more than {MAX_NESTING} deep", text)
                    continue
                try:
                    record = _DECODER.decode(text)
                except ValueError:
                    record = None
                if isinstance(record, dict):
                    yield line, _flattened(record)
                else:
                    reject(line, "not a JSON object", text)


def open_jsonlines(path: Path, name: str, encoding: str, wanted: Sequence[str]) -> list[Table]:
    table = JsonTable(name, [], path, encoding)
    keys: dict[str, None] = {}
    missing = {simplified(column) for column in wanted}
    faults: dict[str, int] = {}

    def note_fault(line: int, reason: str, _: object) -> None:
        faults.setdefault(reason, line)

    # A field may first appear far down, so read on until every wanted one has.
    for count, (_, record) in enumerate(table.records(note_fault)):
        if new := [key for key in record if key not in keys]:
            keys |= dict.fromkeys(new)
            missing -= {simplified(key) for key in new}
            header_names(name, list(keys))
        if count >= _SAMPLE_RECORDS and not missing:
            break
    if not keys and faults:
        reason, line = next(iter(faults.items()))
        raise DataError(
            f"{name} is not JSON Lines: line {line} is {reason}. Write one object on each line; "
            "`jq -c '.[]'` converts an array."
        )
    table.columns = list(keys)
    return [table] if keys else []


def share_fields(tables: Sequence[Table], wanted: Sequence[str]) -> None:
    """Writers leave out null fields, so a small file may lack one that the others have. Its cells are then empty."""
    known = [column for column in dict.fromkeys(wanted) if any(table.has(column) for table in tables)]
    for table in tables:
        for column in known:
            if isinstance(table, JsonTable) and not table.has(column):
                table.columns.append(column)
                table.notes.append(f'No record of {table.name} has "{column}".')


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
            cells |= _flattened(value[0], f"{prefix}{key}.")
        else:
            cells[prefix + key] = _cell(value)
    return cells


def _cell(value: object) -> str:
    if isinstance(value, str):
        # An escape can spell half of a surrogate pair, which is not text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list):
        return ", ".join(filter(None, map(_cell, value)))
    return str(value).lower() if isinstance(value, bool) else ""
