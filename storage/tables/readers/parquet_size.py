"""Parquet, read within the limit on unpacked size.

A file's own account of its size counts a repeated value once, so a few bytes can stand for gigabytes. Here a cell
counts as 8 bytes and its text, and each row group is measured before it is unpacked.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_LINE_BYTES, check_decompressed_size, decompressed_limit
from windowshop.storage.tables.readers.nested import is_list, list_sums, members
from windowshop.storage.tables.table import BATCH_BYTES, BATCH_ROWS

_CELL_BYTES = 8
_SHARED_PREFIXES = "DELTA_BYTE_ARRAY"
_REPEATING_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", _SHARED_PREFIXES}


def bounded_batches(
    path: Path, file: pq.ParquetFile, leaves: Sequence[int], *, packed: bool = False
) -> Iterator[pa.RecordBatch]:
    """Those leaves of `file`, which was opened from `path`. Only they count towards the limit.

    With `packed`, text that is stored as a dictionary stays one, and need not be measured.
    """
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    declared = [_declared_size(file, group, leaves) for group in groups]
    total = sum(declared)
    check_decompressed_size(path, total)
    texts = [leaf for leaf in leaves if file.schema.column(leaf).physical_type == "BYTE_ARRAY"]
    with pq.ParquetFile(path, metadata=file.metadata, read_dictionary=texts, pre_buffer=False) as dictionaries:
        for number, (group, size) in enumerate(zip(groups, declared, strict=True)):
            before = total
            stays_packed = packed and all(_SHARED_PREFIXES not in group.column(leaf).encodings for leaf in texts)
            for leaf in () if stays_packed else texts:
                total -= group.column(leaf).total_uncompressed_size
                for text_bytes in _text_sizes(path, file, dictionaries, number, leaf):
                    total += text_bytes
                    check_decompressed_size(path, total)
            rows = BATCH_BYTES * group.num_rows // max(1, size + total - before)
            reader = (dictionaries if stays_packed else file).reader
            yield from reader.iter_batches(min(max(1, rows), BATCH_ROWS), [number], list(leaves), use_threads=False)


def cell_sizes(column: pa.Array) -> np.ndarray:
    """The bytes that each cell counts as."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return np.asarray(pa.array(cell_sizes(column.dictionary)).take(column.indices).fill_null(0))
    if pa.types.is_struct(kind):
        return np.asarray(sum(map(cell_sizes, column.flatten())))
    if is_list(kind):
        values, lengths = members(column)
        return list_sums(cell_sizes(values), lengths)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return np.full(len(column), _CELL_BYTES)
    return np.asarray(_CELL_BYTES + _lengths(column).fill_null(0).to_numpy())


def _declared_size(file: pq.ParquetFile, group: pq.RowGroupMetaData, leaves: Sequence[int]) -> int:
    """What the footer tells: all but the text that is repeated."""
    size = _CELL_BYTES * group.num_rows  # for the row's position
    for leaf in leaves:
        chunk = group.column(leaf)
        column = file.schema.column(leaf)
        cells = max(chunk.num_values, group.num_rows) * max(_CELL_BYTES, column.length)
        stored = chunk.total_uncompressed_size
        size += cells + stored if column.physical_type == "BYTE_ARRAY" else max(cells, stored)
    return int(size)


def _text_sizes(path: Path, file: pq.ParquetFile, packed: pq.ParquetFile, group: int, leaf: int) -> Iterator[int]:
    """The bytes of text in one column of a row group, a part at a time. `packed` reads text as dictionaries."""
    chunk = file.metadata.row_group(group).column(leaf)
    if not _REPEATING_ENCODINGS.intersection(chunk.encodings):
        yield chunk.total_uncompressed_size
        return
    reader = packed
    rows = BATCH_ROWS
    if _SHARED_PREFIXES in chunk.encodings:
        # Arrow cannot keep these packed. No value is longer than the chunk, so this many rows are safe to unpack.
        reader = file
        rows = min(rows, 1 + decompressed_limit(path) // (4 * max(1, chunk.total_uncompressed_size)))
    for batch in reader.reader.iter_batches(rows, [group], [leaf], use_threads=False):
        for column in batch.columns:
            lengths = _lengths(column)
            if (pc.max(lengths).as_py() or 0) > MAX_LINE_BYTES:
                raise DataError(
                    f'A cell of "{chunk.path_in_schema}" in {path.name} is longer than the limit of '
                    f"{MAX_LINE_BYTES >> 20} MB. Export the file again without it."
                )
            yield pc.sum(lengths).as_py() or 0


def _lengths(column: pa.Array) -> pa.Array:
    """Of each text in a column that has one leaf."""
    if isinstance(column, pa.ExtensionArray):
        return _lengths(column.storage)
    if pa.types.is_dictionary(column.type):
        return _lengths(column.dictionary).take(column.indices)
    if pa.types.is_struct(column.type):
        return _lengths(column.field(0))
    if pa.types.is_nested(column.type):
        return _lengths(column.values)
    if pa.types.is_decimal(column.type):
        return pa.repeat(column.type.byte_width, len(column))
    return pc.binary_length(column.cast(pa.large_binary()))
