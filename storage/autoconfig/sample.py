"""The first rows of a table, for guessing what its columns hold."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from windowshop.storage.errors import DataError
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


@dataclass(frozen=True)
class Sample:
    table: Table
    folder: Path
    rows: int
    values: dict[str, list[str]]  # each column's cells that are not empty

    def filled(self, column: str) -> float:
        return len(self.values[column]) / self.rows

    def named(self, names: str, min_filled: float = 0.0) -> list[str]:
        """The columns with one of these space-separated simplified names, in their order. `a.b` is also named `b`."""
        found = (
            column
            for name in names.split()
            for column, cells in self.values.items()
            if name in (simplified(column), simplified(column.rpartition(".")[2]))
            and cells
            and self.filled(column) >= min_filled
        )
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class TimeSample:
    readable: float  # the share of the cells
    has_clock: bool
    is_ambiguous: bool  # in the order of day and month


def read_sample(path: Path, rows: int) -> Sample:
    """Sample a file, or a few files from all over a folder or glob: one day may be empty, or unlike the rest."""
    settings = TableSettings(path=str(path.absolute()))
    files = settings.files(Path.cwd())
    opened = open_tables(files[:: 1 + len(files) // _SAMPLED_FILES], settings)
    # Of a workbook's sheets, the widest is taken for the table.
    table = max(opened, key=lambda one: len(one.columns))
    tables = [one for one in opened if one.columns == table.columns]
    names = [name for name in table.columns if name and table.columns.count(name) == 1]
    if not names:
        raise DataError(f"{table.name} has no header. Add a first row that names its columns.")
    aliases = {f"cell_{number}": name for number, name in enumerate(names)}
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as connection:
        tally = Tally(Rejects(Path(scratch) / "rejected.csv", max_rejected=1))
        load(connection, "sampled", tables, aliases, tally, enough=rows // len(tables))
        tally.rejects.finish([])
        select = ", ".join(f"{without_null_words(alias)} AS {alias}" for alias in aliases)
        firsts = f"QUALIFY row_number() OVER (PARTITION BY source ORDER BY serial) <= {rows // len(tables)}"
        cells = connection.sql(f"SELECT {select} FROM sampled {firsts} ORDER BY serial").to_arrow_table()
    if not len(cells):
        raise DataError(f"{table.name} has a header but no rows. Export it again.")
    values = {name: cells[alias].drop_null().to_pylist() for alias, name in aliases.items()}
    return Sample(table, files[0].parent, len(cells), values)


def sample_times(texts: list[str]) -> TimeSample:
    """Try the cells as times, the way a run would read them."""
    try:
        return TimeSample(*_try_times(texts, None), is_ambiguous=False)
    except DataError:
        return TimeSample(*max(_try_times(texts, "dmy"), _try_times(texts, "mdy")), is_ambiguous=True)


def _try_times(texts: list[str], order: DateOrder | None) -> tuple[float, bool]:
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as connection:
        connection.register("cells", pa.table({"time_text": pa.array(texts, pa.string())}))
        connection.execute(f"CREATE TABLE stored AS {split_times('FROM cells', 'UTC')}")
        timed, _ = read_times(connection, "stored", "UTC", order, "")
        ((readable, with_clock),) = connection.execute(
            f"SELECT count(*), count(*) FILTER (time <> time::DATE) FROM ({timed}) WHERE {is_plausible('time')}"
        ).fetchall()
    return readable / max(len(texts), 1), with_clock > 0
