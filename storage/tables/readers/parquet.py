"""Parquet. A nested field is the column `outer.inner`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.tables.readers.parquet_size import bounded_batches
from windowshop.storage.tables.table import Reject, Table


@dataclass
class ParquetTable(Table):
    path: Path

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        names = [self.columns[index] for index in indexes]
        position = 1
        with _opened(self.path) as file:
            for batch in bounded_batches(self.path, file, names):
                flat = _flattened(pa.Table.from_batches([batch]))
                columns = {str(index): _plain(flat[name]) for index, name in zip(indexes, names, strict=True)}
                yield pa.table({"position": np.arange(position, position + len(batch)), **columns})
                position += len(batch)


def open_parquet(path: Path, name: str) -> list[Table]:
    with _opened(path) as file:
        fields = _flattened(file.schema_arrow.empty_table()).schema
        return [ParquetTable(name, [field.name for field in fields if not _holds_records(field.type)], path)]


def read_columns(path: Path, names: Sequence[str]) -> pa.Table:
    """Those columns as they are stored. A file that lacks one gives all its columns and no rows."""
    with _opened(path) as file:
        empty = file.schema_arrow.empty_table()
        has_all = all(empty.column_names.count(name) == 1 for name in names)
        batches = list(bounded_batches(path, file, names)) if has_all else []
        return pa.Table.from_batches(batches) if batches else empty


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path.name} is not a readable Parquet file ({error}). Export or copy it again.") from error


def _flattened(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _holds_records(kind: pa.DataType) -> bool:
    return bool(pa.types.is_map(kind) or (pa.types.is_nested(kind) and pa.types.is_nested(kind.value_type)))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    if pa.types.is_fixed_size_binary(column.type):
        return column.cast(pa.binary())
    if pa.types.is_decimal256(column.type):  # BigQuery's BIGNUMERIC, which DuckDB does not take
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column
