"""What every format's reader offers, and what they share."""

import re
import statistics
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.redaction import escape, redact_url
from windowshop.storage.tables.limits import MAX_COLUMNS

Reject = Callable[[int, str, object], None]  # position, reason, value
Row = tuple[int, Sequence[str]]  # position, cells

HEADER_SEARCH_ROWS = 100
BATCH_ROWS = 250_000
BATCH_BYTES = 32 << 20
LIST_SEPARATOR = "\x1f"  # between the members of a cell that holds a list, where the caller must tell them apart
_LISTED_COLUMNS = 60
_NUMBER_OR_DATE = re.compile(r"[-+$€£]?\d[\d.,:/\-+TZ ]*")
# Of an epoch, a date, a clock time, an email address or a URL.
_PART_OF_A_VALUE = re.compile(r"\d{8}|\d[-/.:]\d+[-/.:]\d|\d:\d\d|\d\W[A-Za-z]{3,9}\W\d|\d, \d{4}|\w@\w|://")


@dataclass
class Table(ABC):
    """One file, or one sheet of a workbook."""

    name: str
    columns: list[str]
    notes: list[str] = field(default_factory=list, kw_only=True)
    numeric: set[int] = field(default_factory=set, kw_only=True)  # the indexes of columns that are read as numbers
    encoding: str | None = field(default=None, kw_only=True)  # None where the file is binary, or names its own

    joins_lists: ClassVar[bool] = False  # whether a list of values comes as one text, joined by `LIST_SEPARATOR`

    @abstractmethod
    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        """Yield `position` and the chosen columns, named by index. Blank rows are skipped; damaged ones rejected."""

    @property
    def listed_columns(self) -> str:
        """For a message. In a file without a header, the "names" are somebody's row, and are not shown."""
        if any(_NUMBER_OR_DATE.fullmatch(name) or _PART_OF_A_VALUE.search(name) for name in self.columns):
            return f"{len(self.columns):,} without names, since the first row holds values"
        return listed(self.columns)

    def has_rows(self) -> bool:
        rejected: list[int] = []
        batches = self.batches([0], lambda position, *_: rejected.append(position)) if self.columns else ()
        return any(len(batch) or rejected for batch in batches)

    def add_empty(self, column: str) -> bool:
        """Add a column of empty cells, if this format leaves out one like it where no record fills it."""
        return False

    def has(self, column: str) -> bool:
        return bool(_matches(self.columns, column))

    def index(self, column: str) -> int:
        """Find a column by name, forgiving case, spacing and punctuation."""
        found = _matches(self.columns, column)
        if len(found) == 1:
            return found[0]
        if found:
            raise DataError(f'{self.name} has {len(found)} columns named "{column}". Rename all but the one you mean.')
        raise DataError(
            f'{self.name} has no column "{column}". Its columns are: {self.listed_columns}. '
            "Name one of them in the config; for a file without a header, give the names in `columns`."
        )

    def _batched(self, rows: Iterator[Row], indexes: Sequence[int]) -> Iterator[pa.Table]:
        """Batches from rows of chosen cells, some of which may be `Number`s."""
        numeric = [at for at, index in enumerate(indexes) if index in self.numeric]
        while some := list(_first_rows(rows)):
            for _, cells in some:
                for at in numeric:
                    # 1.2340 cannot be taken for a thousand.
                    if isinstance(cells[at], Number) and cells[at][-4:-3] == "." and cells[at][-3:].isdigit():
                        cells[at] += "0"
            yield to_batch(some, indexes)


def simplified(name: str) -> str:
    """`Customer ID`, `customer_id` and `CustomerId` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def listed(columns: Sequence[str]) -> str:
    names = [f'"{escape(redact_url(name)[:60])}"' for name in columns if name]
    more = f" and {len(names) - _LISTED_COLUMNS} more" if len(names) > _LISTED_COLUMNS else ""
    return ", ".join(names[:_LISTED_COLUMNS]) + more


def count_named(cells: Iterable[str], wanted: Iterable[str]) -> int:
    return len({simplified(cell) for cell in cells} & {simplified(name) for name in wanted})


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Row:
    """Pick the header from a table's first rows, none of them blank. Titles may stand above it."""
    best = max(rows, key=lambda row: count_named(row[1], wanted))
    if count_named(best[1], wanted):
        return best
    usual = statistics.median_high(sum(map(bool, cells)) for _, cells in rows)
    for row in rows:
        names = [cell.strip() for cell in row[1] if cell.strip()]
        unnamed_index = not row[1][0] and len(names) > 1
        if len(names) + unnamed_index >= usual:
            return row if not all(map(_NUMBER_OR_DATE.fullmatch, names)) else rows[0]
    return rows[0]


def header_names(table: str, cells: Sequence[str]) -> list[str]:
    if len(cells) > MAX_COLUMNS:
        raise DataError(f"{table} has more than the limit of {MAX_COLUMNS:,} columns. Check `delimiter`.")
    return [" ".join(cell.split()) for cell in cells]


def is_blank(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def to_batch(rows: Sequence[Row], indexes: Sequence[int]) -> pa.Table:
    """Rows whose cells are already the chosen ones, as a batch."""
    columns = {str(index): pa.array([row[1][at] for row in rows], pa.string()) for at, index in enumerate(indexes)}
    return pa.table({"position": pa.array([row[0] for row in rows], pa.int64()), **columns})


class Number(str):
    """A cell that its file stores as a number, so that its full stop is a decimal mark for certain."""

    __slots__ = ()


def _first_rows(rows: Iterator[Row]) -> Iterator[tuple[int, list[str]]]:
    characters = 0
    for position, cells in islice(rows, BATCH_ROWS // 10):
        yield position, list(cells)
        characters += sum(map(len, cells))
        if characters > BATCH_BYTES:
            return


def _matches(columns: Sequence[str], column: str) -> list[int]:
    exact = [index for index, name in enumerate(columns) if name == column]
    simple = simplified(column)
    return exact or [index for index, name in enumerate(columns) if simple and simplified(name) == simple]
