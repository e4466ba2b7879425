"""CSV and TSV. Arrow parses blocks that hold one record on each line; Python's `csv` takes the others."""

import csv
import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from windowshop.storage.errors import DataError
from windowshop.storage.tables.decoding import Block, read_blocks
from windowshop.storage.tables.limits import MAX_COLUMNS, MAX_LINE_BYTES, line_too_long
from windowshop.storage.tables.settings import TableSettings
from windowshop.storage.tables.table import (
    HEADER_SEARCH_ROWS,
    Reject,
    Row,
    Table,
    count_named,
    find_header,
    header_names,
    is_blank,
    to_batch,
)

_DELIMITERS = ",;\t|"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_SAMPLE_CHARACTERS = 1 << 18


@dataclass
class DelimitedTable(Table):
    path: Path
    delimiter: str
    header_line: int  # 0 for a file without one
    width: int  # the cells of a usual row: more than the columns where rows end in a delimiter
    padded: int = 0

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        width = len(self.columns)
        unfinished: list[str] = []
        for block in read_blocks(self.path, str(self.encoding)):
            block = _below(self.header_line, block)
            batch = None if unfinished else self._parse_regular(block, indexes, reject)
            if batch is None:
                first_line = block.first_line - len(unfinished)
                lines = unfinished + _lines(block.text)
                records, unfinished = _parse(lines, first_line, self.delimiter, reject, width, more_follows=True)
                if sum(map(len, unfinished)) > MAX_LINE_BYTES:
                    raise line_too_long(self.path, block.first_line + block.lines - len(unfinished))
                batch = self._fit_to_header(records, indexes, reject)
            yield batch
        if unfinished:
            first_line = block.first_line + block.lines - len(unfinished)
            records, _ = _parse(unfinished, first_line, self.delimiter, reject, width)
            yield self._fit_to_header(records, indexes, reject)
        if self.padded:
            self.notes.append(f"Rows of {self.name} that end early ({self.padded:,}) were filled with empty cells.")

    def _parse_regular(self, block: Block, indexes: Sequence[int], reject: Reject) -> pa.Table | None:
        """Parse a block quickly, or return None if a record may span lines."""
        if '"' in block.text and f'{self.delimiter} "' in block.text:
            return None  # Arrow takes a quote after a space for text
        ragged: dict[int, str] = {}

        def collect_ragged(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        names = [str(index) for index in range(self.width)]
        chosen = [names[index] for index in indexes]
        surplus = names[len(self.columns) :]
        # A quote left open on the last line swallows the blank line added here, so the count below fails.
        data = (block.text + "\n").encode()
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, ignore_empty_lines=False, invalid_row_handler=collect_ragged
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, include_columns=chosen + surplus, column_types=dict.fromkeys(names, pa.string())
            ),
        )
        if len(parsed) + len(ragged) != block.lines + 1:
            return None
        offsets = np.delete(np.arange(block.lines), list(ragged))
        parsed = parsed.slice(0, len(offsets))
        batch = parsed.select(chosen).add_column(0, "position", pa.array(offsets + block.first_line))
        # Rows that may be blank or overfull get the same second look as ragged ones.
        suspect = ~_any_filled(parsed, chosen) | _any_filled(parsed, surplus)
        if suspect.any():
            lines = block.text.split("\n")
            ragged |= {offset: lines[offset] for offset in offsets[suspect].tolist()}
            batch = batch.filter(~suspect)
        if not ragged:
            return batch
        records = [(block.first_line + offset, _cells(text, self.delimiter)) for offset, text in ragged.items()]
        return pa.concat_tables([batch, self._fit_to_header(records, indexes, reject)]).sort_by("position")

    def _fit_to_header(self, records: Sequence[Row], indexes: Sequence[int], reject: Reject) -> pa.Table:
        """Choose the records' cells, where they fit the header."""
        width = len(self.columns)
        rows: list[Row] = []
        for line, cells in records:
            if is_blank(cells):
                continue
            if not is_blank(cells[width:]):
                reject(line, "more cells than columns", self.delimiter.join(cells))
            elif len(cells) == 1 and width > 2:
                reject(line, "only one cell", cells[0])
            else:
                self.padded += len(cells) < width
                rows.append((line, [cells[index] if index < len(cells) else "" for index in indexes]))
        return to_batch(rows, indexes)


def open_delimited(path: Path, name: str, encoding: str, settings: TableSettings, wanted: Sequence[str]) -> list[Table]:
    with closing(read_blocks(path, encoding)) as blocks:
        text = next((block.text for block in blocks), "")
    csv.field_size_limit(2 * MAX_LINE_BYTES)
    if len(_CONTROL.findall(text, 0, 1000)) > len(text[:1000]) / 20:
        raise DataError(
            f"{name} is not a table that Windowshop reads: CSV, TSV, Parquet, JSON, XML or xlsx. "
            'If it is text, name its encoding in the config, as in encoding = "utf-16-le".'
        )
    lines = _lines(text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None])
    samples = {delimiter: _sample(lines, delimiter) for delimiter in settings.delimiter or _DELIMITERS}
    samples = {delimiter: rows for delimiter, rows in samples.items() if rows}
    if not samples or not text.strip(_DELIMITERS + ' \n"'):
        return []
    headers = {
        delimiter: (0, settings.columns) if settings.columns else find_header(rows, wanted)
        for delimiter, rows in samples.items()
    }
    delimiter = max(samples, key=lambda one: _plausibility(headers[one], samples[one], wanted))
    header_line, header = headers[delimiter]
    columns = header_names(name, header)
    while len(columns) > 1 and not columns[-1]:
        columns.pop()
    widths = [len(cells) for line, cells in samples[delimiter] if line > header_line]
    width = max(len(columns), len(header_names(name, [""] * statistics.mode(widths or [0]))))
    last_header_line = header_line + "".join(header).count("\n")
    table = DelimitedTable(name, columns, path, delimiter, last_header_line, width, encoding=encoding)
    if header_line > samples[delimiter][0][0]:
        table.notes.append(f"The header of {name} is on line {header_line}; what is above it was skipped.")
    return [table]


def _sample(lines: Sequence[str], delimiter: str) -> list[Row]:
    records, _ = _parse(lines[: 20 * HEADER_SEARCH_ROWS], 1, delimiter, lambda *_: None, MAX_COLUMNS)
    return list(islice((record for record in records if not is_blank(record[1])), HEADER_SEARCH_ROWS))


def _plausibility(header: Row, rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int, int]:
    """The right delimiter finds the wanted names, and splits the rows as it splits the header."""
    width = len(header[1])
    alike = sum(len(cells) >= width and is_blank(cells[width:]) for _, cells in rows) if width > 1 else 0
    return count_named(header[1], wanted), alike, width


def _parse(
    lines: Sequence[str], first_line: int, delimiter: str, reject: Reject, width: int, more_follows: bool = False
) -> tuple[list[Row], list[str]]:
    """Return the records, and the lines of a last one that is unfinished.

    A stray quote would swallow the lines below it, so a record that is badly quoted is given its first line only.
    `width` is the number of columns.
    """
    records: list[Row] = []
    done = 0
    while done < len(lines):
        start = done
        remaining = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
        try:
            for cells in reader:
                end = start + reader.line_num
                if end - done > 1 and _swallows_rows(lines[done:end], cells, delimiter, width):
                    raise csv.Error("two stray quotes")
                records.append((first_line + done, cells))
                done = end
        except csv.Error as error:
            if more_follows and "end of data" in str(error):
                return records, list(lines[done:])
            cells = _cells(lines[done], delimiter)
            if cells[-1].endswith("\n"):
                reject(first_line + done, "a quote is never closed", lines[done].rstrip())
            else:
                records.append((first_line + done, cells))
            done += 1
    return records, []


def _swallows_rows(lines: Sequence[str], cells: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether a record of several lines is really several rows, joined by a stray quote."""
    # The quote that opens a later row's cell closed the stray one, and that cell's text spilled over.
    if not is_blank(cells[width:]) and len(_cells(lines[-1], delimiter)) >= width and '"' in "".join(cells[width:]):
        return True
    # Each line is a whole row. Prose has too many commas and spaces for those to tell.
    return delimiter not in ", " and len(cells) > 2 and all(line.count(delimiter) == len(cells) - 1 for line in lines)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])


def _lines(text: str) -> list[str]:
    # `splitlines` would also split at form feeds and Unicode separators inside cells.
    return [line + "\n" for line in text.split("\n")[:-1]]


def _below(line: int, block: Block) -> Block:
    skipped = min(line - block.first_line + 1, block.lines)
    if skipped <= 0:
        return block
    return Block(block.first_line + skipped, block.lines - skipped, block.text.split("\n", skipped)[-1])


def _any_filled(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    filled = np.zeros(len(table), dtype=bool)
    for name in names:
        if not filled.all():
            filled |= pc.binary_length(pc.ascii_trim_whitespace(table[name])).to_numpy() > 0
    return filled
