"""From the `events` and `products` tables to the `sessions` and `items` tables."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from windowshop.storage.errors import DataError
from windowshop.storage.schemas import SESSIONS
from windowshop.storage.sessions.customers import read_salt
from windowshop.storage.sessions.filters import Funnel
from windowshop.storage.sessions.items import describe_items
from windowshop.storage.sessions.protocols import MAX_SESSION_EVENTS, Protocol, SplitSettings
from windowshop.storage.sessions.sessionize import cut_sessions, find_owners
from windowshop.storage.sessions.summary import PARTS, SplitReport, Ties, save_split
from windowshop.storage.sessions.timeline import write_timeline
from windowshop.storage.store.database import Connection, connect, literal, scan
from windowshop.storage.store.disk import read_table, replacing
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.rejects import Rejects


def build_sessions(
    layout: Layout, settings: SplitSettings, *, timezone: str, max_rejected: float, **source_defaults: object
) -> SplitReport:
    """Cut, filter and split the events. `source_defaults` are fields of `Protocol` that the source decides."""
    protocol = settings.resolve_protocol(**source_defaults)
    with ExitStack() as renames:
        with connect(layout.folder) as db:
            _open_tables(db, layout)
            notes = find_owners(db, protocol, read_salt(layout))
            cut_sessions(db, protocol, timezone)
            funnel = Funnel(db, protocol)
            funnel.record("events in sessions", "Check that events.user or events.session names a column with values.")
            notes += _describe(db, settings, protocol, owned=funnel.steps[0].events)
            notes += _reject_long_sessions(funnel, layout, max_rejected)
            funnel.run()
            ((tied,),) = db.execute("SELECT sum(tied) / sum(size - 1) FROM sessions").fetchall()
            items = describe_items(db, protocol)
            numbers = _item_numbers(db)
            sessions = _sessions(db, protocol, numbers)
            if protocol.has_timeline:
                write_timeline(db, numbers, renames.enter_context(replacing(layout.table("timeline"))))
            else:
                renames.callback(layout.table("timeline").unlink, missing_ok=True)
        return save_split(
            layout,
            sessions,
            items,
            protocol=protocol.name,
            repeats=protocol.repeats,
            steps=funnel.steps,
            notes=notes,
            ties=Ties(share=tied, file_order=protocol.ties == "file"),
        )


def _open_tables(db: Connection, layout: Layout) -> None:
    for name in ("events", "products"):
        read_table(layout.table(name), [])  # reads nothing, but says so if the table is missing or too new
    unknown_type = "" if "type" in pq.read_schema(layout.table("events")).names else ", 0::TINYINT AS type"
    db.execute(f"""
        CREATE VIEW events AS SELECT *{unknown_type} FROM {scan(layout.table("events"))};
        CREATE TABLE products AS
        SELECT (row_number() OVER (ORDER BY item_id))::INTEGER AS item, *
        FROM {scan(layout.table("products"))};
    """)


def _describe(db: Connection, settings: SplitSettings, protocol: Protocol, owned: int) -> list[str]:
    ((events, named),) = db.execute("SELECT count(*), count(session) FROM events").fetchall()
    notes = []
    if named:
        notes.append("Sessions come from the events' session column.")
    if owned > named:
        rule = "one user's day" if protocol.gap is None else f"one user's events until a pause over {protocol.session}"
        notes.append(
            f"For {owned - named:,} events without one, a session is {rule}." if named else f"A session is {rule}."
        )
    if events > owned:
        notes.append(f"{events - owned:,} events have neither a user nor a session, and are in no session.")
    if protocol.name != "default":
        changed = ", ".join(settings.split_overrides())
        notes.append(
            f"{protocol.name} is a published protocol, for comparing with papers: its filters see the test part."
            + (f" It is changed here by {changed}." if changed else "")
        )
    return notes


def _reject_long_sessions(funnel: Funnel, layout: Layout, max_rejected: float) -> list[str]:
    db = funnel.db
    rejects = Rejects(layout.folder / "rejected_sessions.csv", max_rejected)
    too_long = f"size > {MAX_SESSION_EVENTS}"
    ((sessions, rows),) = db.execute(f"SELECT count(*), sum(size) FROM sessions WHERE {too_long}").fetchall()
    reason = f"in a session of more than {MAX_SESSION_EVENTS:,} events"
    if sessions:
        query = f"""
            SELECT source, position, {literal(reason)} AS reason, coalesce(events.session, "user") AS value
            FROM owned_events AS events JOIN sessions USING (owner)
            WHERE {too_long} AND events.time BETWEEN start AND finish
            ORDER BY source, position
        """
        rejects.add_query(db, query)
    path = rejects.finish([])
    if not sessions:
        return []
    summary = f"{rows:,} events are rejected for being {reason}. They are listed in {path}."
    fix = "Remove the bot or the placeholder ID behind them, or set a shorter session gap"
    share = rows / funnel.steps[0].events
    # A bot adds its events to the shoppers', and can outnumber them for a while. A placeholder ID replaces theirs.
    if share > max(0.5, max_rejected) and _share_of_time(db, too_long) > 0.5:
        raise DataError(
            f"{summary} That is {share:.1%} of the events, over most of the time that they cover, so many shoppers "
            f"seem to share one ID in the user or session column. {fix}, or raise max_rejected above that share."
        )
    funnel.drop_sessions(f"sessions of at most {MAX_SESSION_EVENTS:,} events", too_long, f"{fix}.")
    return [summary]


def _share_of_time(db: Connection, condition: str) -> float:
    """Of the days with events, or of such hours if that is less, the share in which these sessions have some."""
    ((share,),) = db.execute(f"""
        SELECT least(
            count(DISTINCT hour::DATE) FILTER (chosen) / count(DISTINCT hour::DATE),
            count(DISTINCT hour) FILTER (chosen) / count(DISTINCT hour)
        )
        FROM (
            SELECT DISTINCT date_trunc('hour', events.time) AS hour, start IS NOT NULL AS chosen
            FROM owned_events AS events LEFT JOIN (FROM sessions WHERE {condition}) AS sessions
            ON events.owner = sessions.owner AND events.time BETWEEN start AND finish
        )
    """).fetchall()
    return float(share)


def _item_numbers(db: Connection) -> NDArray[Any]:
    """Each product's row in ITEMS, or -1."""
    kept = db.sql("SELECT item FROM catalogue ORDER BY item").fetchnumpy()["item"]
    ((products,),) = db.execute(
        "SELECT greatest(max(item), (SELECT max(item) FROM catalogue)) FROM timeline"
    ).fetchall()
    numbers = np.full(products + 1, -1, dtype=np.int32)
    numbers[kept] = np.arange(len(kept))
    return numbers


def _sessions(db: Connection, protocol: Protocol, item_numbers: NDArray[Any]) -> pa.Table:
    # The lists are put together in Arrow: DuckDB's ordered list aggregate is slow, and cannot spill.
    # `interactions` was stored in order, and a plain scan keeps that order.
    interactions = db.sql("SELECT session, item, place - 1 AS place FROM interactions").fetchnumpy()
    ordered = db.sql("SELECT session, part, time FROM sessions ORDER BY rank").fetchnumpy()
    lengths = np.bincount(interactions["session"])
    offsets = np.concatenate([[0], lengths.cumsum()])

    def by_session(values: NDArray[Any]) -> pa.Array:
        return pa.ListArray.from_arrays(offsets, values).take(ordered["session"])

    columns = [
        pa.array(PARTS).take(ordered["part"]),
        ordered["time"],
        by_session(item_numbers[interactions["item"]]),
        np.maximum(1, lengths[ordered["session"]] - protocol.max_targets),
    ]
    sessions = pa.table(columns, schema=SESSIONS)
    return sessions.append_column("places", by_session(interactions["place"])) if protocol.has_timeline else sessions
