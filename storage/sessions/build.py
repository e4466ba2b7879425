"""From the `events` and `products` tables to the `sessions` and `items` tables."""

import numpy as np
import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.schemas import SESSIONS
from windowshop.storage.sessions.filters import Funnel
from windowshop.storage.sessions.items import describe_items
from windowshop.storage.sessions.protocols import MAX_SESSION_EVENTS, Protocol, SplitSettings
from windowshop.storage.sessions.sessionize import cut_sessions, find_owners
from windowshop.storage.sessions.summary import PARTS, SplitReport, Ties, save_split
from windowshop.storage.store.database import Connection, connect, literal, scan
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.rejects import Rejects


def build_sessions(
    layout: Layout, settings: SplitSettings, *, timezone: str, max_rejected: float, **source_defaults: object
) -> SplitReport:
    """Cut, filter and split the events. `source_defaults` are fields of `Protocol` that the source decides."""
    protocol = settings.resolve_protocol(**source_defaults)
    with connect(layout.folder) as db:
        _open_tables(db, layout)
        notes = find_owners(db, protocol)
        cut_sessions(db, protocol, timezone)
        funnel = Funnel(db, protocol)
        funnel.record("events in sessions", "Check that events.user or events.session names a column with values.")
        notes += _describe(db, settings, protocol, owned=funnel.steps[0].events)
        notes += _reject_long_sessions(funnel, layout, max_rejected)
        funnel.run()
        ((tied,),) = db.execute("SELECT sum(tied) / sum(size - 1) FROM sessions").fetchall()
        items = describe_items(db, protocol)
        sessions = _sessions(db, protocol)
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
    db.execute(f"""
        CREATE VIEW events AS FROM {scan(layout.table("events"))};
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


def _sessions(db: Connection, protocol: Protocol) -> pa.Table:
    # The lists are put together in Arrow: DuckDB's ordered list aggregate is slow, and cannot spill.
    # `interactions` was stored in order, and a plain scan keeps that order.
    interactions = db.sql("SELECT session, item FROM interactions").fetchnumpy()
    ordered = db.sql("SELECT session, part, time FROM sessions ORDER BY rank").fetchnumpy()
    kept_items = db.sql("SELECT item FROM catalogue").fetchnumpy()["item"]
    numbers = np.cumsum(np.bincount(kept_items), dtype=np.int32) - 1
    lengths = np.bincount(interactions["session"])
    lists = pa.ListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]), numbers[interactions["item"]])
    columns = [
        pa.array(PARTS).take(ordered["part"]),
        ordered["time"],
        lists.take(ordered["session"]),
        np.maximum(1, lengths[ordered["session"]] - protocol.max_targets),
    ]
    return pa.table(columns, schema=SESSIONS)
