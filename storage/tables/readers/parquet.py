"""Parquet. Only the leaves that lead to a chosen column are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import check_decompressed_size
from windowshop.storage.tables.readers.nested import (
    Route,
    Rows,
    expand,
    is_cell,
    is_list,
    member_type,
    members,
    pair_key,
    value_type,
)
from windowshop.storage.tables.readers.parquet_size import bounded_batches, cell_sizes
from windowshop.storage.tables.readers.records import SAMPLE_RECORDS, typed_values
from windowshop.storage.tables.table import BATCH_BYTES, Reject, Table, simplified

_MAX_UNWANTED_KEYS = 200  # of one list of pairs. A map may be keyed by customer or product.


@dataclass(frozen=True)
class _Column:
    route: Route
    leaves: tuple[int, ...]  # the stored columns that it is made from


@dataclass
class ParquetTable(Table):
    path: Path
    stored: list[_Column]  # for each of `columns`, but those that were added as empty
    open_ended: list[str]  # lists of pairs, and columns that are empty and so have no type

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        chosen = {index: self.stored[index] for index in indexes if index < len(self.stored)}
        read = list(chosen.values()) or self.stored[:1]
        routes = [column.route for column in read]
        leaves = sorted({leaf for column in read for leaf in column.leaves})
        position = 1
        unpacked = 0
        with _opened(self.path) as file:
            kind = pa.struct(file.schema_arrow)
            for batch in bounded_batches(self.path, file, leaves):
                rows = expand(batch.to_struct_array(), kind, routes)
                positions = np.arange(position, position + len(batch)).repeat(1 if rows.counts is None else rows.counts)
                position += len(batch)
                sizes = _row_sizes(rows, len(positions)).cumsum()
                unpacked += int(sizes[-1]) if len(sizes) else 0
                check_decompressed_size(self.path, unpacked)
                cuts = np.flatnonzero(np.diff(sizes // BATCH_BYTES)) + 1
                for start, stop in pairwise([0, *cuts.tolist(), len(positions)]):
                    columns = {str(index): pa.nulls(stop - start, pa.string()) for index in indexes}
                    columns |= {str(at): _plain(rows.column(one.route, start, stop)) for at, one in chosen.items()}
                    yield pa.table({"position": positions[start:stop], **columns})

    def add_empty(self, column: str) -> bool:
        if is_inside := "." in column and _is_within(column, self.open_ended):
            self.columns.append(column)
        return is_inside


def open_parquet(path: Path, name: str, wanted: Sequence[str]) -> list[Table]:
    open_ended: list[str] = []

    def columns(kind: pa.DataType, route: Route, first_leaf: int, in_pair: bool = False) -> Iterator[_Column]:
        if is_cell(kind, in_pair):
            if route and pa.types.is_null(member_type(kind) if is_list(kind) else kind):
                open_ended.append(".".join(route))
            yield _Column(route, tuple(range(first_leaf, first_leaf + _leaf_count(kind))))
        elif key := pair_key(kind):
            prefix = ".".join(route)
            open_ended.append(prefix)
            key_first = member_type(kind).names[0] == key
            key_leaf = first_leaf if key_first else first_leaf + _leaf_count(value_type(kind))
            inner = list(columns(value_type(kind), (), first_leaf + key_first, in_pair=True))
            rests = [simplified(one)[len(simplified(prefix)) :] for one in wanted if _is_within(one, [prefix])]
            for found in _keys(path, file, key_leaf, rests):
                yield from (_Column((*route, found, *one.route), (key_leaf, *one.leaves)) for one in inner)
        elif is_list(kind):
            yield from columns(member_type(kind), route, first_leaf)
        else:
            for child in kind:
                yield from columns(child.type, (*route, child.name), first_leaf)
                first_leaf += _leaf_count(child.type)

    with _opened(path) as file:
        stored = list(columns(pa.struct(file.schema_arrow), (), 0))
    return [ParquetTable(name, [".".join(column.route) for column in stored], path, stored, open_ended)]


def read_columns(path: Path, names: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    """Those columns as they are stored. A file that lacks one of `names` gives all its columns and no rows."""
    with _opened(path) as file:
        empty = file.schema_arrow.empty_table()
        if any(empty.column_names.count(name) != 1 for name in names):
            return empty
        names = [*names, *(name for name in optional if name in empty.column_names)]
        numbers = count()
        leaves = {one.name: [next(numbers) for _ in range(_leaf_count(one.type))] for one in empty.schema}
        batches = list(bounded_batches(path, file, [leaf for name in names for leaf in leaves[name]]))
        return pa.Table.from_batches(batches) if batches else empty


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path.name} is not a readable Parquet file ({error}). Export or copy it again.") from error


def _leaf_count(kind: pa.DataType) -> int:
    if isinstance(kind, pa.BaseExtensionType):
        return _leaf_count(kind.storage_type)
    return sum(_leaf_count(kind.field(at).type) for at in range(kind.num_fields)) or 1


def _is_within(column: str, lists: Sequence[str]) -> bool:
    return any(simplified(column).startswith(simplified(name)) for name in lists)


def _keys(path: Path, file: pq.ParquetFile, leaf: int, wanted: Sequence[str]) -> list[str]:
    """The keys in the first rows, and those further down that are `wanted`, which are simplified names."""
    keys: dict[str, None] = {}
    missing = set(wanted)
    rows = 0
    for batch in bounded_batches(path, file, [leaf], packed=True):
        array = batch.column(0)
        while pa.types.is_nested(array.type):
            array = members(array)[0] if is_list(array.type) else array.flatten()[0]
        for key in filter(None, array.unique().cast(pa.string()).to_pylist()):
            missing.discard(simplified(key))
            if simplified(key) in wanted or (rows <= SAMPLE_RECORDS and len(keys) < _MAX_UNWANTED_KEYS):
                keys[key] = None
        rows += len(batch)
        if rows > SAMPLE_RECORDS and not missing:
            break
    return sorted(keys)


def _row_sizes(rows: Rows, length: int) -> np.ndarray:
    """The bytes of each row, once a record's fields are repeated on all of its rows."""
    sizes = np.zeros(length, np.int64)
    for route, picks in rows.picks.items():
        sizes += np.append(cell_sizes(rows.values[route]), 0)[picks]
    return sizes


def _plain(column: pa.Array) -> pa.Array:
    """The column in a type that DuckDB takes."""
    if pa.types.is_struct(column.type):
        names = typed_values(column.type.names)
        return pa.StructArray.from_arrays([_plain(pc.struct_field(column, [name])) for name in names], names)
    if is_list(column.type):
        values, lengths = members(column)
        return pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), _plain(values))
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    if pa.types.is_fixed_size_binary(column.type):
        return column.cast(pa.binary())
    if pa.types.is_decimal256(column.type):  # BigQuery's BIGNUMERIC
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column
