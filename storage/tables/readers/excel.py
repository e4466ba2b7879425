"""Excel workbooks."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_SHEET_CELLS, check_decompressed_size
from windowshop.storage.tables.settings import TableSettings
from windowshop.storage.tables.table import (
    HEADER_SEARCH_ROWS,
    Number,
    Reject,
    Row,
    Table,
    count_named,
    find_header,
    header_names,
    is_blank,
    listed,
)

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>(?!</)""")
_EXACT_INTEGERS = 2**53


@dataclass
class SheetTable(Table):
    sheet: CalamineSheet
    header_row: int

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        rows = (
            (number, [cells[index] if index < len(cells) else "" for index in indexes])
            for number, cells in _rows(self.sheet)
            if number > self.header_row
        )
        return self._batched(rows, indexes)


def open_workbook(path: Path, name: str, settings: TableSettings, wanted: Sequence[str]) -> list[Table]:
    """Open the sheet named in the settings, or every visible one that has the wanted columns."""
    try:
        _check_limits(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            titles = _titles(workbook, name, settings.sheet)
            sheets = [workbook.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(
            f"{name} is not a readable xlsx workbook ({error}). If it is a zip archive, unpack it; "
            "otherwise save it again as xlsx or CSV."
        ) from error
    tables = [table for sheet in sheets if (table := _open_sheet(sheet, name, settings, wanted))]
    most = max((count_named(table.columns, wanted) for table in tables), default=0)
    chosen = [table for table in tables if count_named(table.columns, wanted) == most]
    if len(tables) > 1:
        read = listed([table.sheet.name for table in chosen])
        chosen[0].notes.append(f"Of the sheets of {name}, these were read: {read}. `sheet` chooses one.")
    if len(chosen) > 1:
        for table in chosen:
            table.name = f"{name} [{table.sheet.name}]"
    return list(chosen)


def _titles(workbook: CalamineWorkbook, name: str, chosen: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if chosen is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    titles = [sheet.name for sheet in sheets]
    if chosen not in titles:
        raise DataError(f'{name} has no sheet "{chosen}". Set `sheet` to one of: {listed(titles)}.')
    return [chosen]


def _open_sheet(sheet: CalamineSheet, name: str, settings: TableSettings, wanted: Sequence[str]) -> SheetTable | None:
    rows = list(islice(_rows(sheet), HEADER_SEARCH_ROWS))
    if not rows:
        return None
    number, header = (0, settings.columns) if settings.columns else find_header(rows, wanted)
    table = SheetTable(name, header_names(name, header), sheet, number)
    if number > rows[0][0]:
        table.notes.append(f"The header of {name} is in row {number}; what is above it was skipped.")
    return table


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.end is None:
        return
    for number, values in enumerate(sheet.iter_rows(), start=1):
        cells = [_cell(value) for value in values]
        if not is_blank(cells):
            yield number, cells


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < _EXACT_INTEGERS else f"{value:.14e}"
    if isinstance(value, float):
        return Number(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return str(value)


def _check_limits(path: Path) -> None:
    """The reader holds a sheet's whole rectangle in memory, so one far-off cell could exhaust it."""
    with zipfile.ZipFile(path) as archive:
        check_decompressed_size(path, sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            letters: set[bytes] = set()
            height = 0
            tail = b""
            with archive.open(member) as file:
                while chunk := file.read(1 << 22):
                    cells = _FILLED_CELL.findall(tail + chunk)
                    letters |= {column for column, _ in cells}
                    height = max([height, *(int(row) for _, row in cells)])
                    tail = chunk[-1000:]
            if height * max(map(_column_number, letters), default=0) > MAX_SHEET_CELLS:
                raise DataError(
                    f"A sheet of {path.name} spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
                    "Delete stray cells far from the table, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))
