"""The first rows of a table, for guessing what its columns hold."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.platforms import header_hints, recognise
from windowshop.storage.sources.shop.platforms.base import Platform
from windowshop.storage.store.database import connect
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.settings import TableSettings
from windowshop.storage.tables.table import Table, simplified
from windowshop.storage.tables.values.dates import DateOrder
from windowshop.storage.tables.values.nulls import without_null_words
from windowshop.storage.tables.values.times import is_plausible, read_times, split_times

_SAMPLED_FILES = 12
_MOST_ROWS = 5_000_000  # that are read beyond the sample


@dataclass(frozen=True)
class Sample:
    files: list[Path]
    table: Table
    platform: Platform | None
    cells: dict[str, list[str | None]]  # by column

    @property
    def folder(self) -> Path:
        return self.files[0].parent

    @property
    def rows(self) -> int:
        return len(next(iter(self.cells.values())))

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """Each column's cells that are not empty."""
        return {column: list(filter(None, cells)) for column, cells in self.cells.items()}

    def filled(self, column: str) -> float:
        return len(self.values[column]) / self.rows

    def named(self, names: str, min_filled: float = 0.0) -> list[str]:
        """The columns with one of these space-separated simplified names, in their order."""
        found = (column for name in names.split() for column in self.cells if name in _names_of(column))
        return self._filled_enough(found, min_filled)

    def known(self, key: str, min_filled: float = 0.0) -> list[str]:
        """The columns that the platform's layout has for a key of the config."""
        return self._filled_enough(self.platform.found(self.table, key) if self.platform else (), min_filled)

    def of_all_rows(self, value: str, group: str, *columns: str) -> list[Any]:
        """A `value` for each `group`, beyond the sample. Both are SQL, which calls the columns `cell_0` and on."""
        tables = open_tables(self.files, TableSettings(path="."), columns)
        tables = [table for table in tables if all(map(table.has, columns))]
        query = f"SELECT {value} FROM sampled WHERE {group} IS NOT NULL GROUP BY {group} ORDER BY 1"
        return list(_query(tables, columns, _MOST_ROWS, query)[0].to_pylist())

    def _filled_enough(self, columns: Iterable[str], share: float) -> list[str]:
        return [column for column in dict.fromkeys(columns) if self.values.get(column) and self.filled(column) >= share]


@dataclass(frozen=True)
class TimeSample:
    readable: float  # the share of the cells
    has_clock: bool
    order: DateOrder | None = None  # of day and month, where the dates need one and tell it
    is_ambiguous: bool = False


def read_sample(path: Path, rows: int, platforms: Sequence[Platform]) -> Sample:
    """Sample a file, or a few files from all over a folder or glob: one day may be empty, or unlike the rest."""
    settings = TableSettings(path=str(path.absolute()))
    files = settings.files(Path.cwd())
    some = files[:: 1 + len(files) // _SAMPLED_FILES]
    opened = open_tables(some, settings)
    if all(name.startswith("#") for name in opened[0].columns):  # a template's instructions may stand above its header
        opened = open_tables(some, settings, header_hints(platforms))
    # Of a workbook's sheets, the widest is taken for the table.
    table = max(opened, key=lambda one: len(one.columns))
    names = [name for name in table.columns if name and table.columns.count(name) == 1]
    if not names:
        raise DataError(f"{table.name} has no header. Add a first row that names its columns.")
    platform = recognise(platforms, table)
    cells = _first_rows(opened, names, rows)
    if not len(cells):
        raise DataError(f"{table.name} has a header but no rows. Export it again.")
    if platform and platform.found(table, "type") and (items := platform.found(table, "item")):
        # Most of what an analytics tool logs is about no product, and its export may be sorted by type.
        rare = sum(cells[name].null_count for name in items) > (len(items) - 0.5) * len(cells)
        known = list(
            dict.fromkeys([*items, *(name for key in platform.columns for name in platform.found(table, key))])
        )
        if rare and len(found := _first_rows(open_tables(some, settings, known), known, rows, needed=len(items))):
            cells = found
    return Sample(files, table, platform, cells.to_pydict())


def _first_rows(tables: list[Table], names: list[str], rows: int, needed: int = 0) -> pa.Table:
    """With `needed`, only rows that fill one of so many first columns."""
    tables = [table for table in tables if set(names) <= set(table.columns)]
    filled = " OR ".join(f"cell_{number} IS NOT NULL" for number in range(needed)) or "true"
    firsts = f"QUALIFY row_number() OVER (PARTITION BY source ORDER BY serial) <= {rows // len(tables)}"
    query = f"SELECT COLUMNS('^cell_') FROM sampled WHERE {filled} {firsts} ORDER BY serial"
    return _query(tables, names, _MOST_ROWS if needed else rows, query).rename_columns(names)


def _query(tables: list[Table], columns: Sequence[str], rows: int, query: str) -> pa.Table:
    """Run `query` on the view `sampled`, to which each table gives its share of the `rows`, or a little more."""
    aliases = {f"cell_{number}": name for number, name in enumerate(columns)}
    stored = f"SELECT position, {', '.join(f'{without_null_words(alias)} AS {alias}' for alias in aliases)} FROM cells"
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as connection:
        tally = Tally(Rejects(Path(scratch) / "rejected.csv", max_rejected=1))
        load(connection, "sampled", tables, aliases, tally, enough=rows // len(tables), query=stored)
        tally.rejects.finish([])
        return connection.sql(query).to_arrow_table()


@cache
def _names_of(column: str) -> set[str]:
    """`items.sku` and RecBole's `sku:token` are also named `sku`."""
    return {simplified(column), simplified(column.rpartition(".")[2]), simplified(column.partition(":")[0])}


def sample_times(texts: list[str]) -> TimeSample:
    """Try the cells as times, the way a run would read them."""
    try:
        times, needs_order = _try_times(texts, None)
    except DataError:
        times = max(_try_times(texts, "dmy")[0], _try_times(texts, "mdy")[0], key=len)
        return TimeSample(len(times) / len(texts), _has_clock(times), is_ambiguous=True)
    fitting = [order for order in get_args(DateOrder) if needs_order and _try_times(texts, order)[0] == times]
    order = fitting[0] if len(fitting) == 1 else None  # 01/01/2024 fits two
    return TimeSample(len(times) / max(len(texts), 1), _has_clock(times), order)


def _has_clock(times: list[int]) -> bool:
    return any(time % 86_400 for time in times)


def _try_times(texts: list[str], order: DateOrder | None) -> tuple[list[int], bool]:
    """The times that can be read, as sorted seconds, and whether an order of day and month had to be found."""
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as connection:
        connection.register("cells", pa.table({"time_text": pa.array(texts, pa.string())}))
        connection.execute(f"CREATE TABLE stored AS {split_times('FROM cells', 'UTC')}")
        timed, notes = read_times(connection, "stored", "UTC", order, "")
        query = f"SELECT epoch(time)::BIGINT FROM ({timed}) WHERE {is_plausible('time')} ORDER BY 1"
        return connection.sql(query).to_arrow_table()[0].to_pylist(), bool(notes)
