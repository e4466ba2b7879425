"""Tables of any format, loaded into DuckDB as text."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.storage.errors import DataError
from windowshop.storage.store.database import Connection, identifier, literal
from windowshop.storage.tables.rejects import Rejects, RowCounts
from windowshop.storage.tables.table import BATCH_ROWS, LIST_SEPARATOR, Reject, Table


@dataclass
class Tally:
    """What a reading has to report so far."""

    rejects: Rejects
    tables: list[RowCounts] = field(default_factory=list)  # in the order in which they were loaded
    notes: list[str] = field(default_factory=list)

    def finish(self) -> Path | None:
        """Write the rejected rows, as `Rejects.finish` does, and put the files that lost many first in the notes."""
        path = self.rejects.finish(self.tables)
        self.notes[:0] = [note for files in self.tables for note in self.rejects.file_notes(files)]
        return path


def load(
    connection: Connection,
    view: str,
    tables: Sequence[Table],
    columns: Mapping[str, str],
    tally: Tally,
    *,
    numbers: Collection[str] = (),
    lists: Collection[str] = (),
    query: str = "SELECT * FROM cells",
    enough: float = math.inf,
) -> None:
    """Create `view`: `source`, `position`, `serial` (the order read), and each of `columns` under its key.

    Cells are trimmed text, null where empty. What is stored, in the table `{view}_rows`, is `query`, which reads them
    as `cells` and must keep `position`. `numbers` are the keys where a stored 1.234 must not pass for a thousand.
    `lists` are those where a stored list's members are joined by `LIST_SEPARATOR`, and not by commas.
    A table is read until it has given `enough` rows.
    """
    counts: dict[str, int] = {}
    tally.tables.append(counts)
    places = [{alias: table.index(column) for alias, column in columns.items()} for table in tables]
    stored = identifier(f"{view}_rows")
    nothing = ", ".join(f"NULL::VARCHAR AS {identifier(alias)}" for alias in columns)
    connection.execute(
        f"CREATE OR REPLACE TABLE {stored} AS WITH cells AS (SELECT 0::BIGINT AS position, {nothing}) "
        f"SELECT 0 AS source_number, * FROM ({query}) LIMIT 0"
    )
    for number, (table, place) in enumerate(zip(tables, places, strict=True)):
        table.numeric = {place[alias] for alias in numbers}
        earlier = tally.rejects.count(table.name)
        rows = 0
        reject = partial(tally.rejects.add, table.name)
        for batch in read_ahead(_batches(table, sorted(set(place.values())), reject, enough)):
            cells = ", ".join(
                f"{_cell(table, batch, index, alias in numbers, alias in lists)} AS {identifier(alias)}"
                for alias, index in place.items()
            )
            connection.register("batch", batch)
            is_text = True
            try:
                connection.execute(
                    f"INSERT INTO {stored} WITH cells AS (SELECT position, {cells} FROM batch) "
                    f"SELECT {number}, * FROM ({query})"
                )
            except (duckdb.ConversionException, duckdb.InvalidInputException):
                is_text = False
            if not is_text:  # outside the handler: DuckDB's message quotes the value, and Dagster would record it
                first, last = (batch["position"][row].as_py() for row in (0, -1))
                raise DataError(
                    f"Rows {first:,} to {last:,} of {table.name} hold a value that is not text. Export it again."
                )
            connection.unregister("batch")
            rows += len(batch)
        counts[table.name] = rows + tally.rejects.count(table.name) - earlier
        tally.notes += table.notes
    names = ", ".join(literal(table.name) for table in tables)
    connection.execute(
        f"CREATE OR REPLACE VIEW {identifier(view)} AS "
        f"SELECT [{names}][source_number + 1] AS source, rowid AS serial, * EXCLUDE (source_number) FROM {stored}"
    )


def _batches(table: Table, indexes: Sequence[int], reject: Reject, enough: float) -> Iterator[pa.Table]:
    """The table's first `enough` rows, cleaned, in batches that are worth a statement."""
    waiting: list[pa.Table] = []
    for batch in table.batches(indexes, reject):
        batch = batch.slice(0, int(min(enough, len(batch))))
        waiting.append(_without_headers(table, pa.table(list(map(_trimmed, batch.columns)), batch.column_names)))
        enough -= len(waiting[-1])
        if enough <= 0:
            break
        if sum(map(len, waiting)) >= BATCH_ROWS or sum(one.nbytes for one in waiting) > 1 << 26:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def read_ahead(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Make the next batch in another thread while the caller takes this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _trimmed(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ChunkedArray) and pa.types.is_nested(column.type):
        column = column.combine_chunks()
    if pa.types.is_struct(column.type):
        return pa.StructArray.from_arrays(list(map(_trimmed, column.flatten())), column.type.names)
    if pa.types.is_large_list(column.type):
        return pa.LargeListArray.from_arrays(column.offsets, _trimmed(column.values))
    return pc.utf8_trim_whitespace(column) if _is_text(column.type) else column


def _without_headers(table: Table, batch: pa.Table) -> pa.Table:
    """Files joined end to end repeat their header."""
    repeats = None
    for name in batch.column_names[1:]:
        if not _is_text(batch[name].type):
            return batch
        same = pc.equal(batch[name], table.columns[int(name)]).fill_null(False)
        repeats = same if repeats is None else pc.and_(repeats, same)
        if not pc.any(repeats).as_py():
            return batch
    return batch.filter(pc.invert(repeats))


def _cell(table: Table, batch: pa.Table, index: int, is_number: bool, is_list: bool) -> str:
    separator = literal(LIST_SEPARATOR if is_list else ", ")
    text = _as_text(f'"{index}"', batch[str(index)].type, is_number, separator)
    return f"replace({text}, {literal(LIST_SEPARATOR)}, {separator})" if table.joins_lists else text


def _as_text(column: str, kind: pa.DataType, is_number: bool, separator: str) -> str:
    """SQL that spells a column of any stored type as a person would."""
    text = f"{column}::VARCHAR"
    if is_number and (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return f"{text} || CASE WHEN {text} LIKE '%.___' THEN '0' ELSE '' END"
    if pa.types.is_decimal(kind):
        return rf"regexp_replace({text}, '\.0+$', '')"
    if pa.types.is_floating(kind):
        # A dataframe turns whole numbers into floats as soon as one is missing. Large ones lose their last digits,
        # and are spelled as a spreadsheet's rounded IDs are.
        bits, places = (24, 6) if pa.types.is_float32(kind) else (53, 14)
        return f"""CASE WHEN isnan({column}) THEN NULL
            WHEN abs({column}) >= {2**bits} THEN printf('%.{places}e', {column})
            WHEN {column} = trunc({column}) THEN {column}::BIGINT::VARCHAR ELSE {text} END"""
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return f"nullif(coalesce(try(decode({column})), hex({column})), '')"
    if pa.types.is_struct(kind):  # one value, in whichever of these types it has
        fields = (_as_text(f"{column}.{identifier(one.name)}", one.type, is_number, separator) for one in kind)
        return f"coalesce({', '.join(fields)})"
    if pa.types.is_nested(kind):
        member = _as_text("member", kind.value_type, is_number, separator)
        return f"nullif(array_to_string(list_transform({column}, lambda member: {member}), {separator}), '')"
    return f"nullif({column}, '')" if _is_text(kind) else text
