"""Events, cut into ordered sessions.

The later steps work on two narrow tables of integers, which stay small whatever the IDs look like:

    visits    one row for each event: session, place (rises through a session), item (a row of `products`)
    sessions  one row for each session: session, owner, start, time (its end), size, tied, first_row
"""

from datetime import timedelta

import duckdb

from windowshop.storage.database import Connection, literal
from windowshop.storage.errors import DataError
from windowshop.storage.protocols import Protocol

# Hashes are MD5 and plain arithmetic: DuckDB's own `hash` may change between releases, and the split with it.
_PRIME = 2**31 - 1
# No time zone in use changes its date within a quarter of an hour of UTC.
_QUARTER_HOUR = 15 * 60 * 10**6


def define_owner(db: Connection, protocol: Protocol) -> list[str]:
    """Define `owner_of(user, session)`: a 64-bit number for whoever an event belongs to. Return notes."""
    notes = []
    session = "s"
    if _sessions_are_numbered_per_user(db):
        session = "concat(s, chr(0), u)"
        notes.append("Most session IDs are used by several users, so a session is one ID of one user.")
    # The last bit says whether the source named the session, which also keeps user 7 apart from session 7.
    db.execute(f"""
        CREATE MACRO owner_of(u, s) AS
        xor(md5_number_lower(coalesce(CASE WHEN s IS NOT NULL THEN {session} END, u)),
            md5_number_lower('{protocol.tie_seed}')) >> 1 << 1 | (s IS NOT NULL)::UBIGINT
    """)
    return notes


def cut_sessions(db: Connection, protocol: Protocol, timezone: str) -> None:
    """Make `visits` and `sessions` from `events` and `products`. Events that belong to nobody are left out."""
    if protocol.ties == "file":
        db.execute("""
            CREATE TABLE files AS
            SELECT source, row_number() OVER (ORDER BY source) << 40 AS base FROM (SELECT DISTINCT source FROM events)
        """)
        joins, tie, first_row = "JOIN files USING (source)", "base + position", "min(tie)"
    else:
        # The multiplier differs from one session to the next, so no pair of items has a usual order.
        multiplier = f"xor(owner >> 1, abs(epoch_us(time))::UBIGINT) % {_PRIME - 1} + 1"
        joins, tie, first_row = "", f"(({multiplier}) * item_key % {_PRIME})::INTEGER", "0"

    if protocol.gap is None:
        _make_calendar(db, timezone)
        joins += f" JOIN calendar ON quarter = floor(epoch_us(time) / {_QUARTER_HOUR})::BIGINT"
        day, pause = "day", "day > lag(day) OVER ()"
    else:
        day = "NULL"
        pause = f"epoch_us(time) - epoch_us(lag(time) OVER ()) > {protocol.gap // timedelta(microseconds=1)}"

    # One sort, then windows without PARTITION BY or ORDER BY, which stream over the sorted rows.
    db.execute(f"""
        CREATE TABLE timeline AS
        WITH keyed AS (
            SELECT item, md5_number_lower(item_id) % {_PRIME - 1} + 1 AS item_key, item_id FROM products
        ), sorted AS (
            SELECT owner, time, sequence, {tie} AS tie, item, {day} AS day
            FROM (SELECT *, owner_of("user", session) AS owner FROM events) JOIN keyed USING (item_id) {joins}
            WHERE "user" IS NOT NULL OR session IS NOT NULL
            ORDER BY owner, time, sequence, tie, item
        ), marked AS (
            SELECT *,
                coalesce(owner <> lag(owner) OVER () OR (owner & 1 = 0 AND {pause}), true) AS starts,
                time = lag(time) OVER () AND sequence IS NOT DISTINCT FROM lag(sequence) OVER () AS same_time
            FROM sorted
        )
        SELECT
            (sum(starts::INTEGER) OVER (ROWS UNBOUNDED PRECEDING))::INTEGER AS session,
            (row_number() OVER ())::INTEGER AS place,
            item, owner, time, tie, same_time AND NOT starts AS tied
        FROM marked;

        CREATE TABLE sessions AS
        SELECT session, min(owner) AS owner, min(time) AS start, max(time) AS time,
            count(*)::INTEGER AS size, count_if(tied)::INTEGER AS tied, {first_row} AS first_row
        FROM timeline GROUP BY session;

        CREATE TABLE visits AS SELECT session, place, item FROM timeline;
        DROP TABLE timeline;
    """)


def _sessions_are_numbered_per_user(db: Connection) -> bool:
    ((shared,),) = db.execute("""
        SELECT avg(several::INTEGER) FROM (
            SELECT min(hash("user")) <> max(hash("user")) AS several
            FROM events WHERE "user" IS NOT NULL AND session IS NOT NULL GROUP BY hash(session)
        )
    """).fetchall()
    return shared is not None and shared > 0.5


def _make_calendar(db: Connection, timezone: str) -> None:
    """The local date of each quarter of an hour: converting every event's time would be the slowest step."""
    try:
        db.execute(f"""
            CREATE TABLE calendar AS
            SELECT quarter, timezone({literal(timezone)}, to_timestamp(quarter * {_QUARTER_HOUR // 10**6}))::DATE AS day
            FROM (SELECT DISTINCT floor(epoch_us(time) / {_QUARTER_HOUR})::BIGINT AS quarter FROM events)
        """)
    except duckdb.NotImplementedException as error:
        raise DataError(f"There is no time zone {timezone!r}. Set timezone to a name such as Europe/Paris.") from error
