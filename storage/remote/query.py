"""The rows of `query`, streamed into one file.

That file is JSON Lines, whose reader takes any mix of types and any nesting. Plain columns from PostgreSQL go into
Parquet instead, which is several times faster.
"""

import gc
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa

from windowshop.storage.errors import DataError
from windowshop.storage.redaction import HIDDEN
from windowshop.storage.remote.connection import read_only
from windowshop.storage.remote.files import Listing, RemoteFile
from windowshop.storage.store.disk import digest
from windowshop.storage.tables.table import listed

Rows = Sequence[Sequence[Any]]

BATCH_ROWS = 20_000
_STREAMED = {"stream_results": True, "max_row_buffer": BATCH_ROWS}


@contextmanager
def query_result(database: str, query: str, project: Path, name: str, spool: Path | None) -> Iterator[Listing]:
    """`name` is the table's. Its version ignores the order of the rows, which SQL leaves open.

    Only PostgreSQL works that out by itself. Other databases' rows are read for it, and kept at `spool` for `save`.
    """
    query = query.strip().rstrip(";")
    was_collecting = gc.isenabled()
    gc.disable()  # rows hold no cycles, and searching them for some would take two thirds of the time
    try:
        with read_only(database, project) as connection:
            if connection.dialect.name == "postgresql":
                yield _from_postgres(connection, query, name)
            else:
                yield _from_any(connection, query, name, spool or Path(os.devnull))
    except sa.exc.SQLAlchemyError as error:
        raise _broke_off(name, error) from None
    finally:
        if was_collecting:
            gc.enable()


def _from_any(connection: sa.Connection, query: str, name: str, spool: Path) -> Listing:
    encode = json.JSONEncoder(default=_json_value).encode
    checksum = 0
    with _start(connection, query, name) as result, spool.open("wb") as file:
        columns = list(result.keys())
        for rows in result.partitions(BATCH_ROWS):
            lines = [f"{encode(dict(zip(columns, row, strict=True)))}\n".encode() for row in rows]
            checksum += sum(int.from_bytes(hashlib.blake2b(line, digest_size=8).digest()) for line in lines)
            file.writelines(lines)
    if not checksum:
        raise _no_rows(name)
    return {f"{name}.jsonl": RemoteFile(digest(checksum), spool.replace)}


def _json_value(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return value.hex().upper()  # as Parquet's binary cells are spelled
    return sorted(value) if isinstance(value, set) else str(value)


def _from_postgres(connection: sa.Connection, query: str, name: str) -> Listing:
    rows = f"({query}\n) AS windowshop_rows"  # the query may end in a comment
    with _start(connection, f"SELECT * FROM {rows} LIMIT 0", name) as result:
        types = {column[0]: column[1] for column in result.cursor.description}
    connection.exec_driver_sql("SET LOCAL DateStyle = ISO")
    ((checksum,),) = connection.exec_driver_sql(
        f"SELECT sum(hashtextextended(ROW(windowshop_rows.*)::text, 0)) FROM {rows}"
    )
    if checksum is None:
        raise _no_rows(name)
    version = digest(list(types.items()), checksum)
    # pg_type's letters: N is a number, A an array, C and P a record.
    kinds = connection.exec_driver_sql(
        "SELECT oid, CASE WHEN typname IN ('json', 'jsonb') THEN 'C' ELSE typcategory::text END FROM pg_type "
        f"WHERE oid IN ({', '.join(map(str, types.values()))})"
    )
    letters = {row[0]: row[1] for row in kinds}
    if {"A", "C", "P"} & set(letters.values()):
        return {f"{name}.jsonl": RemoteFile(version, partial(_save_json, connection, rows))}
    is_number = {column: letters[oid] == "N" for column, oid in types.items()}
    return {f"{name}.parquet": RemoteFile(version, partial(_save_parquet, connection, rows, is_number))}


def _save_json(connection: sa.Connection, rows: str, target: Path) -> None:
    with target.open("w", encoding="utf-8") as file:
        for batch in _batches(connection, f"SELECT row_to_json(windowshop_rows.*)::text FROM {rows}"):
            # The type `json` keeps the line ends with which a value was laid out.
            file.writelines(line.replace("\n", " ").replace("\r", " ") + "\n" for (line,) in batch)


def _save_parquet(connection: sa.Connection, rows: str, is_number: dict[str, bool], target: Path) -> None:
    """As the server's own text, which loses no digit and no zone, and is quicker to take than Python's objects."""
    aliases = [f"c{number}" for number in range(len(is_number))]
    statement = f"SELECT {', '.join(f'{alias}::text' for alias in aliases)} FROM {rows} ({', '.join(aliases)})"
    schema = pa.schema([(column, pa.string()) for column in is_number])
    with pq.ParquetWriter(target, schema, write_statistics=False) as writer:
        for batch in _batches(connection, statement):
            columns = map(_column, zip(*batch, strict=True), is_number.values())
            writer.write_table(pa.table(list(columns), schema=schema))


def _column(cells: Sequence[str | None], is_number: bool) -> pa.Array:
    texts = pa.array(cells, pa.string())
    if not is_number:
        return texts
    # 7.000 is the ID 7, and 1.2340 cannot be taken for a thousand.
    return pc.replace_substring_regex(pc.replace_substring_regex(texts, r"\.0+$", ""), r"\.\d{3}$", r"\00")


def _batches(connection: sa.Connection, statement: str) -> Iterator[Rows]:
    with connection.exec_driver_sql(statement, execution_options=_STREAMED) as result:
        yield from result.partitions(BATCH_ROWS)


def _start(connection: sa.Connection, statement: str, name: str) -> sa.CursorResult[Any]:
    """The database's words are shown where they are about the statement. Those about a value may quote a row."""
    try:
        result = connection.exec_driver_sql(statement, execution_options=_STREAMED)
    except (sa.exc.ProgrammingError, sa.exc.OperationalError, sa.exc.NotSupportedError) as error:
        said = str(error.orig).partition("\n")[0].partition(" with text ")[0]  # after which SQLite quotes a cell
        url = connection.engine.url
        for secret in filter(None, [url.password, url.username and f"'{url.username}'"]):
            said = said.replace(secret, HIDDEN)
        raise DataError(
            f"The database refused the `query` of `{name}`: {said.rstrip('.')}. "
            "It must be one SELECT, of tables that exist and that this user is granted SELECT on."
        ) from None
    if not result.returns_rows:
        raise _no_rows(name)
    columns = list(result.keys())
    if repeated := [column for column in dict.fromkeys(columns) if columns.count(column) > 1]:
        result.close()
        raise DataError(f"The `query` of `{name}` has several columns named {listed(repeated)}. Rename them with AS.")
    return result


def _no_rows(name: str) -> DataError:
    return DataError(f"The `query` of `{name}` returns no rows. Correct it, or check that the table is filled.")


def _broke_off(name: str, error: Exception) -> DataError:
    kind = type(getattr(error, "orig", error)).__name__
    return DataError(
        f"The `query` of `{name}` failed while its rows were read ({kind}). If the connection was lost, run again. "
        "Otherwise try the query in the database's own client, whose message may quote a row."
    )
