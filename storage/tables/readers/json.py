"""JSON Lines, and JSON arrays of objects. Numbers keep their spelling."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.tables.decoding import read_blocks, read_text
from windowshop.storage.tables.limits import MAX_LINE_BYTES, MAX_NESTING, too_deep
from windowshop.storage.tables.readers.records import Record, RecordTable
from windowshop.storage.tables.table import Number, Reject, Table

_DECODER = json.JSONDecoder(parse_int=str, parse_float=Number, parse_constant=lambda _: None, strict=False)
_BETWEEN_RECORDS = re.compile(r"[\s,[\]]*")
_TOO_DEEP = f"nested more than {MAX_NESTING} deep"
_NO_OBJECT = "not a JSON object"


@dataclass
class JsonLinesTable(RecordTable):
    """A record's position is its line, and a damaged line costs no other."""

    def records(self, reject: Reject) -> Iterator[tuple[int, Record]]:
        for block in read_blocks(self.path, str(self.encoding)):
            for line, text in enumerate(block.text.split("\n"), start=block.first_line):
                if text.strip() in ("", ",", "[", "]", "[]"):
                    continue
                record = _parse_line(text)
                if isinstance(record, dict):
                    yield line, record
                else:
                    reject(line, record, text.strip())


@dataclass
class JsonArrayTable(RecordTable):
    """Objects laid out in any way, read one at a time. A record's position is its number."""

    def records(self, reject: Reject) -> Iterator[tuple[int, Record]]:
        for number, (record, text) in enumerate(self._values(), start=1):
            if too_deep(text.encode()):
                reject(number, _TOO_DEEP, text)
            elif isinstance(record, dict):
                yield number, record
            else:
                reject(number, _NO_OBJECT, text)

    def _values(self) -> Iterator[tuple[object, str]]:
        text = ""
        line = 1  # on which `text` starts
        open_arrays = 0
        fault = None
        for piece in read_text(self.path, str(self.encoding)):
            text += piece
            start = 0
            fault = None
            while between := _BETWEEN_RECORDS.match(text, start):
                open_arrays += between[0].count("[") - between[0].count("]")
                start = between.end()
                if start == len(text):
                    break
                try:
                    value, end = _DECODER.raw_decode(text, start)
                except json.JSONDecodeError as error:
                    fault = line + error.lineno - 1  # unless the next piece completes the record
                    break
                except RecursionError:
                    raise self._broken(line + text.count("\n", 0, start), f"is {_TOO_DEEP}") from None
                yield value, text[start:end]
                start = end
            line += text.count("\n", 0, start)
            text = text[start:]
            if len(text) > MAX_LINE_BYTES:
                raise self._broken(line, f"starts a record that is damaged or over {MAX_LINE_BYTES >> 20} MB long")
        if fault or open_arrays:
            raise self._broken(fault or line, "is damaged, or the file is cut short")

    def _broken(self, line: int, fault: str) -> DataError:
        return DataError(
            f"{self.name} is not readable JSON: line {line:,} {fault}. "
            "Export it again, as an array of objects or with one object on each line."
        )


def is_json(path: Path, start: str) -> bool:
    bare = "".join(start[:1000].split())
    return bare == "[]" or bare.lstrip("[").startswith('{"') or bool({".jsonl", ".ndjson"} & {*path.suffixes})


def open_json(path: Path, name: str, encoding: str, start: str, wanted: Sequence[str]) -> list[Table]:
    """`start` is the beginning of the file."""
    first, second, *_ = (line.strip() for line in f"{start.lstrip()}\n".split("\n", 2))
    if first == "[":
        has_lines = isinstance(_parse_line(second), dict)
    else:
        has_lines = not first.startswith("[") and not first.endswith(("{", "["))
    table = (JsonLinesTable if has_lines else JsonArrayTable)(name, [], path, encoding=encoding)
    faults: dict[str, int] = {}

    def note_fault(position: int, reason: str, _: object) -> None:
        faults.setdefault(reason, position)

    table.find_columns(wanted, note_fault)
    if not table.columns and faults:
        reason, position = next(iter(faults.items()))
        raise DataError(
            f"{name} is not JSON Lines: row {position} is {reason}. Write one object on each line, or an array of them."
        )
    return [table] if table.columns else []


def _parse_line(text: str) -> Record | str:
    """The line's object, or why it has none. In an array with one object on each line, a comma follows it."""
    if too_deep(text.encode()):
        return _TOO_DEEP
    try:
        record = _DECODER.decode(text.strip().removesuffix(","))
    except ValueError:
        return _NO_OBJECT
    return record if isinstance(record, dict) else _NO_OBJECT
