"""A shop's event log, as EVENTS. The rows stay in DuckDB; Python sees only distinct values."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.settings import EventsFile
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.filters import Filter, filters
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load, without_null_words
from windowshop.storage.tables.values.amounts import plain_amount, read_prices
from windowshop.storage.tables.values.ids import ROUNDED, is_rounded_sql, without_float_suffix_sql
from windowshop.storage.tables.values.times import check_timezone, is_plausible, read_times, split_times


@dataclass(frozen=True)
class EventLog:
    """Describes the view `log`.

    Its columns: source, position, serial, user, session, item, time, price, price_text, the cells that describe a
    product, `kept` (by the filters), and `fault` and `faulty_value` for a row that cannot be used.
    """

    name: str
    filtered: int
    descriptions: dict[str, str]  # column of the view → column of the file


def load_event_log(connection: Connection, settings: EventsFile, home: Path, timezone: str, tally: Tally) -> EventLog:
    """Create the view `log`, and the table `prices` that gives each `price_text` its `written_price`."""
    check_timezone(connection, timezone)
    rules = filters(settings.keep, settings.drop)
    descriptions = {f"cell_{number}": column for number, column in enumerate(settings.descriptive_columns)}
    roles = {"visitor": settings.user, "visit": settings.session, "item": settings.item, "amount": settings.price}
    columns = {alias: column for alias, column in roles.items() if column}
    columns |= {f"time_{number}": column for number, column in enumerate(settings.time)}
    columns |= {rule.alias: rule.column for rule in rules} | descriptions

    tables = open_tables(settings.files(home), settings, list(columns.values()))
    name = tables[0].name if len(tables) == 1 else settings.path
    query = split_times(_stored_columns(settings, rules, descriptions), timezone)
    load(connection, "loaded", tables, columns, tally, amounts={"amount"} & set(columns), query=query)

    ((rows, kept),) = connection.execute("SELECT count(*), count(*) FILTER (kept) FROM loaded").fetchall()
    idle = [note for rule in rules for note in rule.idle_notes(connection, "loaded")]
    if not any(tally.rows[table.name] for table in tables):
        raise DataError(f"{name} has a header but no events. Export it again, or correct `path` in `events`.")
    if rows and not kept:
        raise DataError(" ".join([f"`keep` and `drop` leave none of the {rows:,} rows of {name}. Loosen them.", *idle]))
    tally.notes += idle
    time_column = f'"{settings.time[0]}" of {name}'
    timed, notes = read_times(connection, "loaded", timezone, settings.date_order, time_column)
    tally.notes += notes + _create_prices(connection, settings, name)
    _create_log(connection, settings, timed)
    return EventLog(name, rows - kept, descriptions)


def _stored_columns(settings: EventsFile, rules: list[Filter], descriptions: dict[str, str]) -> str:
    """A query for what is stored of each row. A price is kept as text only where SQL could not read it."""
    user, session = (
        without_null_words(alias, without_float_suffix_sql(alias)) if column else "NULL::VARCHAR"
        for alias, column in (("visitor", settings.user), ("visit", settings.session))
    )
    # A date kept in a time's type has a midnight of its own, which the separate clock time replaces.
    day = r"regexp_replace(time_0, '[ T]00:00:00$', '')"
    time = "time_0" if len(settings.time) == 1 else f"nullif(concat_ws(' ', {day}, time_1), '')"
    amount = "amount" if settings.price else "NULL::VARCHAR"
    columns = ", ".join(
        [
            "position",
            f"{' AND '.join(rule.passes() for rule in rules) or 'true'} AS kept",
            f'{user} AS "user"',
            f"{session} AS session",
            "item",
            f"CASE WHEN kept THEN {time} END AS time_text",
            f"{plain_amount(amount)} AS price",
            f"CASE WHEN kept AND price IS NULL THEN {amount} END AS price_text",
            *(rule.alias for rule in rules),
            *(f"{without_null_words(alias)} AS {alias}" for alias in descriptions),
        ]
    )
    return f"SELECT {columns} FROM cells"


def _create_prices(connection: Connection, settings: EventsFile, name: str) -> list[str]:
    texts = connection.execute("SELECT DISTINCT price_text FROM loaded WHERE price_text IS NOT NULL").fetchall()
    has_point = texts and connection.execute("SELECT 1 FROM loaded WHERE price <> trunc(price) LIMIT 1").fetchall()
    column = f'"{settings.price}" of {name}'
    prices, notes = read_prices([text for (text,) in texts], settings.decimal, column, ["."] if has_point else [])
    arrays = [pa.array(prices, pa.string()), pa.array(prices.values(), pa.float64())]
    connection.from_arrow(pa.table(arrays, names=["price_text", "written_price"])).create("prices")
    return notes


def _create_log(connection: Connection, settings: EventsFile, timed: str) -> None:
    whose = "session" if settings.session else "user"
    faults = [
        ("item IS NULL", "no item", f'"{whose}"'),
        (f'"{whose}" IS NULL', f"no {whose}", "item"),
        (is_rounded_sql(f'"{whose}"'), ROUNDED, f'"{whose}"'),
        ("machine_time IS NULL AND day_text IS NULL", "no time", "item"),
        ("time IS NULL", "the time cannot be read", "time_text"),
        (f"NOT {is_plausible('time')}", "the time is before 1970 or after 2099", "time_text"),
    ]
    reasons = " ".join(f"WHEN {test} THEN {literal(reason)}" for test, reason, _ in faults)
    values = " ".join(f"WHEN {test} THEN {value}" for test, _, value in faults)
    connection.execute(
        f"CREATE VIEW log AS SELECT *, CASE {reasons} END AS fault, CASE {values} END AS faulty_value FROM ({timed})"
    )
