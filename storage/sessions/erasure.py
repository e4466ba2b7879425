"""Taking forgotten customers out of what a source has written."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv

from windowshop.storage.sessions.forgotten import Forgotten
from windowshop.storage.store.database import Connection, connect, literal, scan, write_queries
from windowshop.storage.store.disk import read_table, replacing
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.rejects import HEADER, VALUE_CHARACTERS
from windowshop.storage.tables.values.ids import without_float_suffix_sql

# A rejected row was never split into cells, so any run of its words may be an ID.
_SEPARATORS = r"""\s,;|:="'\[\]{}"""
_MOST_WORDS = 8


class Erased(NamedTuple):
    events: int
    rejected: dict[str, int]  # reason → rows


def erase(layout: Layout) -> Erased:
    """From `rejected.csv`, and then from `events`, which says what sessions are theirs. Hold the data set's lock."""
    if not (forgotten := Forgotten.of(layout)):
        return Erased(0, {})
    with connect(layout.folder) as db:
        events = layout.table("events")
        theirs = "false"
        count = 0
        if events.exists():
            theirs = forgotten.find(db, scan(events))
            ((count,),) = db.execute(f"SELECT count(*) FROM {scan(events)} WHERE {theirs}").fetchall()
            forgotten = forgotten.with_ids(db, db.table("forgotten_sessions").to_arrow_table()["id"].to_pylist())
        rejected = _erase_rejected(db, forgotten, layout.folder / "rejected.csv")
        if count:
            write_queries(db, layout, events=f"FROM {scan(events)} WHERE NOT {theirs}")
    return Erased(count, rejected)


def known_users(layout: Layout) -> pa.ChunkedArray:
    """Those of the `events` table, in order. It writes nothing into the store, which may be read-only."""
    read_table(events := layout.table("events"), [])  # reads nothing, but says so if the table is missing
    users = f'SELECT DISTINCT "user" AS id FROM {scan(events)} WHERE id IS NOT NULL'
    with connect(Path(tempfile.gettempdir())) as db:
        query = f"FROM ({users}) WHERE NOT {Forgotten.of(layout).includes('id')} ORDER BY id"
        return db.sql(query).to_arrow_table()["id"]


def having_events(db: Connection, layout: Layout, users: list[str]) -> list[str]:
    """A damaged table cannot be cleaned, so it goes, and the next run makes it again."""
    if not (events := layout.table("events")).exists():
        return []
    try:
        found = db.execute(f'SELECT DISTINCT "user" FROM {scan(events)} WHERE "user" IN (SELECT unnest(?))', [users])
    except duckdb.InvalidInputException:
        events.unlink()
        return []
    return [user for (user,) in found.fetchall()]


def _erase_rejected(db: Connection, forgotten: Forgotten, path: Path) -> dict[str, int]:
    """Drop the rows that name one of them. A value that was cut short may have been anyone's, and is emptied."""
    if not path.exists():
        return {}
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(["source", "reason", "value"], pa.string()))
    try:
        rows = pyarrow.csv.read_csv(path, convert_options=options).select(["source", "position", "reason", "value"])
    except (pa.ArrowInvalid, KeyError):  # as after a spreadsheet has saved it
        path.unlink()
        return {}
    db.register("rejected_rows", rows.append_column("serial", [np.arange(len(rows))]))
    words = literal(f"[^{_SEPARATORS}]+[{_SEPARATORS}]*")
    db.execute(rf"""
        CREATE TABLE named AS
        SELECT DISTINCT value FROM (
            SELECT value, regexp_replace(
                array_to_string(words[first:first + more], ''), {literal(f"[{_SEPARATORS}]+$")}, ''
            ) AS run
            FROM (
                SELECT *, unnest(range(least({_MOST_WORDS}, len(words) - first + 1))) AS more FROM (
                    SELECT value, regexp_extract_all(value, {words}) AS words, generate_subscripts(words, 1) AS first
                    FROM (SELECT DISTINCT value FROM rejected_rows)
                )
            )
            UNION ALL SELECT value, value FROM rejected_rows
        )
        WHERE {forgotten.includes(without_float_suffix_sql("run"))}
    """)
    dropped = dict(
        db.execute("SELECT reason, count(*) FROM rejected_rows JOIN named USING (value) GROUP BY 1").fetchall()
    )
    kept = db.sql(f"""
        SELECT source, position, reason, if(length(value) < {VALUE_CHARACTERS}, value, '') AS value
        FROM rejected_rows ANTI JOIN named USING (value) ORDER BY serial
    """).to_arrow_table()
    if not len(kept):
        path.unlink()
    elif not kept["value"].equals(rows["value"]):
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.write(HEADER)
            pyarrow.csv.write_csv(kept, file, pyarrow.csv.WriteOptions(include_header=False))
    return dropped
