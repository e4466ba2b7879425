"""Opens a file as the format that its content shows."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.tables.decoding import read_text
from windowshop.storage.tables.encoding import choose_encoding, marked_encoding
from windowshop.storage.tables.limits import open_bounded
from windowshop.storage.tables.readers.delimited import open_delimited
from windowshop.storage.tables.readers.excel import open_workbook
from windowshop.storage.tables.readers.json import is_json, open_json
from windowshop.storage.tables.readers.parquet import open_parquet
from windowshop.storage.tables.readers.wide import fold_numbered
from windowshop.storage.tables.readers.xml import is_xml, open_xml
from windowshop.storage.tables.settings import TableSettings
from windowshop.storage.tables.table import Table, count_named

_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
_OTHER_COMPRESSIONS = (b"BZh", b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")  # bzip2, xz, Zstandard, 7z


def open_tables(paths: Sequence[Path], settings: TableSettings, wanted: Sequence[str] = ()) -> list[Table]:
    """Read the files' headers. The `wanted` column names help to find the header, the delimiter and the sheet."""
    common = os.path.commonpath([path.absolute().parent for path in paths])
    tables: list[Table] = []
    empty: list[str] = []
    for path in paths:
        name = os.path.relpath(path, common)
        try:
            opened = _open(path, name, settings, wanted)
        except OSError as error:
            raise DataError(f"{path} cannot be read: {error.strerror}. Check its path and permissions.") from error
        if len(paths) > 1:  # on a quiet day, exporters write `[]`, "No rows" or a table without columns
            opened = [table for table in opened if count_named(table.columns, wanted) or table.has_rows()]
        tables += opened
        empty += [] if opened else [name]
    if not tables:
        raise DataError(f"{paths[0]} is empty. Export it again, or correct `path` in the config.")
    _share_fields(tables, wanted)
    tables[0].notes += [f"{name} is empty." for name in empty]
    return tables


def _share_fields(tables: Sequence[Table], wanted: Sequence[str]) -> None:
    """Writers leave out null fields, so a small file may lack one that the others have. Its cells are then empty."""
    known = [column for column in dict.fromkeys(wanted) if any(table.has(column) for table in tables)]
    for table in tables:
        for column in known:
            if not table.has(column) and table.add_empty(column):
                table.notes.append(f'No record of {table.name} has "{column}".')


def _open(path: Path, name: str, settings: TableSettings, wanted: Sequence[str]) -> list[Table]:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return open_parquet(path, name, wanted)
    if magic == b"PK\x03\x04":
        return [fold_numbered(sheet, path, wanted) for sheet in open_workbook(path, name, settings, wanted)]
    if magic == _OLD_OR_LOCKED_WORKBOOK:
        raise DataError(f"{name} is an xls workbook, or has a password. Save it as xlsx without one, or as CSV.")
    if magic.startswith(_OTHER_COMPRESSIONS):
        raise DataError(f"{name} is compressed, but not with gzip. Unpack it, or compress it with gzip.")
    with open_bounded(path) as file:
        head = file.read(1000)
    prologue = head.decode(marked_encoding(head) or "latin-1", "ignore").lstrip("\ufeff")
    if is_xml(prologue):
        return open_xml(path, name, prologue, settings.encoding, wanted)
    encoding = choose_encoding(path, settings.encoding)
    with closing(read_text(path, encoding)) as pieces:
        start = next(pieces, "")
    if is_json(path, start):
        tables = open_json(path, name, encoding, start, wanted)
    else:
        tables = [
            fold_numbered(table, path, wanted) for table in open_delimited(path, name, encoding, settings, wanted)
        ]
    if tables and not encoding.startswith("utf") and encoding != settings.encoding:
        tables[0].notes.append(f"{name} is not UTF-8 and was read as {encoding}. If that is wrong, set `encoding`.")
    return tables
