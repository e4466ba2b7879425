"""From the `events` and `products` tables to the `sessions` and `items` tables."""

import numpy as np
import pyarrow as pa

from windowshop.storage.database import Connection, connect, literal
from windowshop.storage.disk import read_table
from windowshop.storage.errors import DataError
from windowshop.storage.layout import Layout
from windowshop.storage.protocols import MAX_SESSION_EVENTS, Protocol, SplitSettings
from windowshop.storage.rejects import Rejects
from windowshop.storage.schemas import ITEMS, SESSIONS
from windowshop.storage.session_cutting import cut_sessions, define_owner
from windowshop.storage.session_filters import TRAIN, Funnel
from windowshop.storage.split_report import PARTS, SplitReport, Ties, save_split


def build_sessions(
    layout: Layout, settings: SplitSettings, *, timezone: str, max_rejected: float, **source_defaults: object
) -> SplitReport:
    """Cut, filter and split the events. `source_defaults` are fields of `Protocol` that the source decides."""
    protocol = settings.resolve_protocol(**source_defaults)
    with connect(layout.folder) as db:
        _open_tables(db, layout)
        notes = _describe(db, settings, protocol) + define_owner(db, protocol)
        cut_sessions(db, protocol, timezone)
        funnel = Funnel(db, protocol)
        funnel.record("events in sessions", "Check that events.user or events.session names a column with values.")
        notes += _reject_long_sessions(funnel, layout, max_rejected)
        funnel.run()
        db.execute("""
            CREATE TABLE kept AS
            SELECT * FROM (SELECT session, count(*)::INTEGER AS length FROM visits GROUP BY session)
            JOIN placed USING (session) JOIN sessions USING (session);
            DROP TABLE placed; DROP TABLE sessions;
        """)
        ((tied,),) = db.execute("SELECT sum(tied) / sum(size - 1) FROM kept").fetchall()
        items = _items(db, protocol)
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
        CREATE VIEW events AS FROM read_parquet({literal(layout.table("events"))});
        CREATE TABLE products AS
        SELECT (row_number() OVER (ORDER BY item_id))::INTEGER AS item, *
        FROM read_parquet({literal(layout.table("products"))});
    """)


def _describe(db: Connection, settings: SplitSettings, protocol: Protocol) -> list[str]:
    ((events, named, owned),) = db.execute("""
        SELECT count(*), count(session), count(*) FILTER ("user" IS NOT NULL OR session IS NOT NULL) FROM events
    """).fetchall()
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
    db, rejects = funnel.db, Rejects(layout.folder / "rejected_sessions.csv", max_rejected)
    db.execute(f"CREATE TABLE too_long AS FROM sessions WHERE size > {MAX_SESSION_EVENTS}")
    ((sessions, rows),) = db.execute("SELECT count(*), sum(size) FROM too_long").fetchall()
    reason = f"in a session of more than {MAX_SESSION_EVENTS:,} events"
    if sessions:
        query = f"""
            SELECT source, position, {literal(reason)} AS reason, coalesce(events.session, "user") AS value
            FROM events JOIN too_long
                ON owner_of("user", events.session) = owner AND events.time BETWEEN start AND too_long.time
            ORDER BY source, position
        """
        rejects.add_query(db, query)
    # A session can span files, so the limit is on the share of all events and not of each file's.
    path = rejects.finish({})
    if not sessions:
        return []
    summary = f"{rows:,} events are rejected for being {reason}. They are listed in {path}."
    fix = "Remove the bot or the placeholder ID behind them, or set a shorter session gap"
    share = rows / funnel.steps[0].events
    if share > max_rejected:
        raise DataError(
            f"{summary} That is {share:.1%} of the events, more than max_rejected = {max_rejected:g} allows. "
            f"{fix}, or raise max_rejected."
        )
    db.execute("DELETE FROM visits WHERE session IN (SELECT session FROM too_long)")
    funnel.record(f"sessions of at most {MAX_SESSION_EVENTS:,} events", f"{fix}.")
    return [summary]


def _items(db: Connection, protocol: Protocol) -> pa.Table:
    """Make the table `catalogue`, which gives each kept item its row number, and return it as ITEMS."""
    in_sessions = "" if protocol.whole_catalogue else "SEMI JOIN visits USING (item)"
    # Where the test part helped to choose the rows, being listed must not make an item known.
    listed = "listed" if protocol.whole_catalogue else "false"
    db.execute(f"""
        CREATE TABLE catalogue AS
        SELECT *, (row_number() OVER (ORDER BY item) - 1)::INTEGER AS number FROM products {in_sessions};

        CREATE VIEW sales AS
        SELECT item, events.* FROM events JOIN catalogue USING (item_id)
        WHERE catalogue.price IS NULL AND events.price IS NOT NULL;

        SET VARIABLE training_end = (SELECT max(time) FROM kept WHERE part = {TRAIN});
        -- Held-out sessions that began by then, as they do where times are dates. Their sales are not training's.
        CREATE TABLE begun AS
        SELECT owner, min(start) AS start FROM kept
        WHERE part <> {TRAIN} AND start <= getvariable('training_end') GROUP BY owner;
        SET VARIABLE first_begun = (SELECT coalesce(min(start), 'infinity') FROM begun);

        CREATE TABLE training_prices AS
        SELECT item, median(price) AS price FROM (
            SELECT item, price FROM sales
            WHERE time <= getvariable('training_end') AND time < getvariable('first_begun')
            UNION ALL
            SELECT item, price FROM sales LEFT JOIN begun ON owner_of("user", session) = owner
            WHERE time BETWEEN getvariable('first_begun') AND getvariable('training_end')
                AND (start IS NULL OR time < start)
        ) GROUP BY item;
        CREATE TABLE current_prices AS SELECT item, median(price) AS price FROM sales GROUP BY item;
    """)
    query = f"""
        SELECT item_id, text, category, image,
            coalesce(catalogue.price, training_prices.price) AS price,
            coalesce(catalogue.price, current_prices.price) AS current_price,
            NULL::INTEGER AS price_level,
            {listed} OR item IN (
                SELECT DISTINCT item FROM visits SEMI JOIN (FROM kept WHERE part = {TRAIN}) USING (session)
            ) AS known
        FROM catalogue LEFT JOIN training_prices USING (item) LEFT JOIN current_prices USING (item)
        ORDER BY number
    """
    return pa.table(db.sql(query)).cast(ITEMS)


def _sessions(db: Connection, protocol: Protocol) -> pa.Table:
    # The lists are put together outside DuckDB, whose ordered list aggregate is slow and cannot spill.
    heads = db.sql("SELECT part, time, length FROM kept ORDER BY rank").fetchnumpy()
    values = db.sql("""
        SELECT number FROM visits JOIN kept USING (session) JOIN catalogue USING (item) ORDER BY rank, place
    """).fetchnumpy()["number"]
    lengths = np.asarray(heads["length"])
    columns = [
        pa.array(PARTS).take(heads["part"]),
        heads["time"],
        pa.ListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]), values),
        lengths - 1 if protocol.targets == "last" else np.ones_like(lengths),
    ]
    return pa.table(columns, schema=SESSIONS)
