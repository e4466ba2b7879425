"""Events, cut into ordered sessions.

The later steps work on two narrow tables of integers, which stay small whatever the IDs look like:

    interactions  one row for each event: session, place (rises through a session), item (a row of `products`)
    sessions      one row for each session: session, owner, start, finish, time, size, tied, first_row

`timeline` and `visits` start out with the same rows, and no filter changes them.

An owner is a 64-bit number for whoever an event belongs to: its session where the source names one, else its user.
"""

from datetime import timedelta

from windowshop.storage.sessions.customers import customer_key_sql
from windowshop.storage.sessions.protocols import Protocol
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.values.times import check_timezone

# Joins an event to its row of `owners`. DuckDB's `hash` is quick, but may change between releases, so whatever
# decides an order is MD5 and plain arithmetic instead.
_OWNER_KEY = 'hash(events."user", events.session)'
_PRIME = 2**31 - 1
# No time zone in use changes its date within a quarter of an hour of UTC.
_QUARTER_HOUR = 15 * 60 * 10**6


def find_owners(db: Connection, protocol: Protocol, salt: str) -> list[str]:
    """Make `owners`, and return notes. Events with neither a user nor a session get no owner."""
    db.execute("""
        CREATE TABLE identities AS
        SELECT DISTINCT "user", session FROM events WHERE "user" IS NOT NULL OR session IS NOT NULL
    """)
    # Visits numbered from 1 for each user share IDs, and so do those named after the second in which they began.
    db.execute(f"""
        CREATE TABLE shared AS SELECT hash(session) FROM identities
        WHERE {not protocol.sessions_span_users} AND "user" IS NOT NULL AND session IS NOT NULL
        GROUP BY hash(session) HAVING count(*) > 1
    """)
    ((shared,),) = db.execute("SELECT count(*) FROM shared").fetchall()
    name = """if(hash(session) IN (FROM shared), concat(session, chr(0), "user"), coalesce(session, "user"))"""
    seeded = f"xor(md5_number_lower({name}), md5_number_lower('{protocol.tie_seed}'))"
    customer = customer_key_sql('"user"', salt)
    # The last bit says whether the source named the session, which also keeps user 7 apart from session 7.
    db.execute(f"""
        CREATE TABLE owners AS
        SELECT {_OWNER_KEY} AS key, min({seeded} >> 1 << 1 | (session IS NOT NULL)::UBIGINT) AS owner,
            max({customer}) AS customer
        FROM identities AS events GROUP BY key;
        DROP TABLE identities;
        DROP TABLE shared;
        CREATE VIEW owned_events AS SELECT events.*, owner FROM events JOIN owners ON key = {_OWNER_KEY};
    """)
    if shared:
        return [f"Where several users share a session ID ({shared:,} IDs), a session is one ID of one user."]
    return []


def cut_sessions(db: Connection, protocol: Protocol, timezone: str) -> None:
    """Make `interactions` and `sessions` from `owned_events` and `products`."""
    if protocol.ties == "file":
        db.execute("""
            CREATE TABLE files AS
            SELECT source, row_number() OVER (ORDER BY source) << 40 AS base FROM (SELECT DISTINCT source FROM events)
        """)
        joins = "JOIN files USING (source)"
        tie = "base + position"
        # The published scripts date a session by its last row, whatever the other rows say.
        dating = "arg_max(time, tie) AS time, min(tie) AS first_row"
    else:
        # The multiplier differs from one session to the next, so no pair of items has a usual order.
        multiplier = f"xor(owner >> 1, abs(epoch_us(time))::UBIGINT) % {_PRIME - 1} + 1"
        joins = ""
        tie = f"(({multiplier}) * item_key % {_PRIME})::INTEGER"
        dating = "max(time) AS time, 0::TINYINT AS first_row"

    if protocol.gap is None:
        _make_calendar(db, timezone)
        joins += f" JOIN calendar ON quarter = floor(epoch_us(time) / {_QUARTER_HOUR})::BIGINT"
        day = "day"
        pause = "day > lag(day) OVER ()"
    else:
        day = "NULL"
        pause = f"epoch_us(time) - epoch_us(lag(time) OVER ()) > {protocol.gap // timedelta(microseconds=1)}"

    # One sort, then windows without PARTITION BY or ORDER BY, which stream over the sorted rows.
    db.execute(f"""
        CREATE TABLE timeline AS
        WITH keyed AS (
            SELECT item, md5_number_lower(item_id) % {_PRIME - 1} + 1 AS item_key, item_id FROM products
        ), sorted AS (
            SELECT owner, time, sequence, {tie} AS tie, item, type, {day} AS day
            FROM owned_events JOIN keyed USING (item_id) {joins}
            ORDER BY owner, time, sequence, tie, item, type
        ), marked AS (
            SELECT *,
                coalesce(owner <> lag(owner) OVER () OR (owner & 1 = 0 AND {pause}), true) AS starts,
                time = lag(time) OVER () AND sequence IS NOT DISTINCT FROM lag(sequence) OVER () AS same_time
            FROM sorted
        )
        SELECT
            (sum(starts::INTEGER) OVER (ROWS UNBOUNDED PRECEDING))::INTEGER AS session,
            (row_number() OVER ())::INTEGER AS place,
            item, type, owner, time, tie, same_time AND NOT starts AS tied
        FROM marked;

        CREATE TABLE sessions AS
        SELECT session, min(owner) AS owner, min(time) AS start, max(time) AS finish, {dating},
            count(*)::INTEGER AS size, count_if(tied)::INTEGER AS tied
        FROM timeline GROUP BY session;

        CREATE TABLE interactions AS SELECT session, place, item FROM timeline;
        CREATE TABLE visits AS SELECT session, owner, size FROM sessions;
        ALTER TABLE timeline DROP owner;
        ALTER TABLE timeline DROP tie;
    """)


def _make_calendar(db: Connection, timezone: str) -> None:
    """The local date of each quarter of an hour: converting every event's time would be the slowest step."""
    check_timezone(db, timezone)
    db.execute(f"""
        CREATE TABLE calendar AS
        SELECT quarter, timezone({literal(timezone)}, to_timestamp(quarter * {_QUARTER_HOUR // 10**6}))::DATE AS day
        FROM (SELECT DISTINCT floor(epoch_us(time) / {_QUARTER_HOUR})::BIGINT AS quarter FROM events)
    """)
