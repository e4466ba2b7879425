"""A table for other programs, written in chunks as CSV or Parquet."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import replacing
from windowshop.storage.tables.rejects import defused

# Such an ID can call no function, even with a sign before it, so it stays as it is.
_HARMLESS = r"^[+\-@]?[\w.\-]*$"


def is_csv(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise DataError(f"The name {path.name} must end in .csv or .parquet, which chooses the format.")
    return path.suffix.lower() == ".csv"


def as_csv_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.match_substring_regex(cells, _HARMLESS), cells, defused(cells))


def write_chunks(chunks: Iterable[pa.Table], path: Path) -> tuple[int, int]:
    """There must be a chunk, which may be empty. Return the number of rows, and of cells that CSV had to change."""
    as_csv = is_csv(path)
    rows = 0
    changed = 0
    with replacing(path) as temporary, ExitStack() as closing:
        writer = None
        for chunk in chunks:
            columns = dict(zip(chunk.column_names, chunk.columns, strict=True))
            for name, cells in columns.items():
                if as_csv and pa.types.is_string(cells.type):
                    columns[name] = as_csv_text(cells)
                    changed += pc.sum(pc.not_equal(columns[name], cells), min_count=0).as_py()
            kind = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
            writer = writer or closing.enter_context(kind(str(temporary), chunk.schema))
            writer.write_table(pa.table(columns))
            rows += len(chunk)
    return rows, changed


def read_chunks(path: Path, texts: Iterable[str]) -> Iterator[pa.Table]:
    """Of a file that `write_chunks` wrote, in which the columns `texts` are text."""
    if is_csv(path):
        options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string()))
        with pyarrow.csv.open_csv(path, convert_options=options) as reader:
            yield reader.schema.empty_table()
            yield from (pa.table(batch) for batch in reader)
    else:
        with pq.ParquetFile(path) as file:
            yield file.schema_arrow.empty_table()
            yield from map(pa.table, file.iter_batches())
