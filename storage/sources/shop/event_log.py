"""A shop's event log, as EVENTS. The rows stay in DuckDB; Python sees only distinct values."""

from dataclasses import dataclass
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.settings import EventsFile
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.filters import Filter, filters
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.values.ids import ROUNDED, is_rounded_sql, without_float_suffix_sql
from windowshop.storage.tables.values.nulls import without_null_words
from windowshop.storage.tables.values.numbers import NumberColumn, parse_number
from windowshop.storage.tables.values.prices import parse_price, unreadable_prices
from windowshop.storage.tables.values.times import check_timezone, is_plausible, read_times, split_times

_PRICE = NumberColumn("price")


@dataclass(frozen=True)
class EventLog:
    """Describes the view `log`, of the rows that the filters keep.

    Its columns: source, position, serial, user, session, item, time, price, the cells that describe a product, and
    `fault`, `faulty_column` and `faulty_value` for a row that cannot be used.
    """

    name: str
    filtered: int
    descriptions: dict[str, str]  # column of the view → column of the file


def load_event_log(
    connection: Connection, settings: EventsFile, project: Path, timezone: str, tally: Tally
) -> EventLog:
    """Create the view `loaded` of all rows, and from it `log`."""
    check_timezone(connection, timezone)
    rules = filters(settings.keep, settings.drop)
    descriptions = {f"cell_{number}": column for number, column in enumerate(settings.descriptive_columns)}
    numbers = {_PRICE.alias: settings.price} if settings.price else {}
    numbers |= {rule.numbers.alias: rule.column for rule in rules if rule.compares}
    roles = {"visitor": settings.user, "visit": settings.session, "item": settings.item}
    columns = {alias: column for alias, column in roles.items() if column} | numbers
    columns |= {f"time_{number}": column for number, column in enumerate(settings.time)}
    columns |= {rule.alias: rule.column for rule in rules} | descriptions

    tables = open_tables(settings.files(project), settings, list(columns.values()))
    name = tables[0].name if len(tables) == 1 else settings.path
    query = split_times(_stored_columns(settings, rules, numbers, descriptions), timezone)
    load(connection, "loaded", tables, columns, tally, numbers=numbers, query=query)
    if not any(tally.tables[-1].values()):
        raise DataError(f"{name} has a header but no events. Export it again, or correct `path` in `events`.")
    connection.execute("CREATE VIEW kept_rows AS FROM loaded WHERE kept")

    # Prices come first, so that a comparison on their column finds its decimal mark in the same rows.
    price_column = f'"{settings.price}" of {name}'
    prices = _read_prices(connection, settings, price_column) if settings.price else {}
    _apply_comparisons(connection, settings, [rule for rule in rules if rule.compares], name)
    ((rows, kept),) = connection.execute("SELECT count(*), count(*) FILTER (kept) FROM loaded").fetchall()
    personal = {tables[0].index(column) for column in (settings.user, settings.session) if column}
    unmatched = [
        note
        for rule in rules
        for note in rule.unmatched_notes(connection, "loaded", is_personal=tables[0].index(rule.column) in personal)
    ]
    if rows and not kept:
        cause = f"`keep` and `drop` leave none of the {rows:,} rows of {name}. Loosen them."
        raise DataError(" ".join([cause, *unmatched]))

    time_column = f'"{settings.time[0]}" of {name}'
    timed, time_notes = read_times(connection, "kept_rows", timezone, settings.date_order, time_column)
    tally.notes += unmatched + time_notes
    tally.notes += _no_price_notes(connection, unreadable_prices(prices), price_column)
    _create_log(connection, settings, timed)
    return EventLog(name, rows - kept, descriptions)


def _stored_columns(
    settings: EventsFile, rules: list[Filter], numbers: dict[str, str], descriptions: dict[str, str]
) -> str:
    """A query for what is stored of each row. `kept` is by the filters that compare no numbers."""
    user, session = (
        without_null_words(alias, without_float_suffix_sql(alias)) if column else "NULL::VARCHAR"
        for alias, column in (("visitor", settings.user), ("visit", settings.session))
    )
    # A date kept in a time's type has a midnight of its own, which the separate clock time replaces.
    day = r"regexp_replace(time_0, '[ T]00:00:00$', '')"
    time = "time_0" if len(settings.time) == 1 else f"nullif(concat_ws(' ', {day}, time_1), '')"
    columns = ", ".join(
        [
            "position",
            f"{' AND '.join(rule.passes() for rule in rules if not rule.compares) or 'true'} AS kept",
            f'{user} AS "user"',
            f"{session} AS session",
            "item",
            f"CASE WHEN kept THEN {time} END AS time_text",
            *(NumberColumn(alias).stored_sql() for alias in numbers),
            *(rule.alias for rule in rules),
            *(f"{without_null_words(alias)} AS {alias}" for alias in descriptions),
        ]
    )
    return f"SELECT {columns} FROM cells"


def _read_prices(connection: Connection, settings: EventsFile, column: str) -> dict[str, float | None]:
    decimal = settings.decimal or _PRICE.decimal_mark(connection, "kept_rows", parse_price, column)
    prices = {text: parse_price(text, decimal) for text in _PRICE.texts(connection, "kept_rows")}
    _PRICE.store(connection, prices)
    return prices


def _no_price_notes(connection: Connection, unread: list[str], column: str) -> list[str]:
    """Give the place and not the cell, which in a row with shifted cells may be a user's ID."""
    if not unread:
        return []
    found = connection.execute(
        f"""SELECT count(*), arg_min(position, serial), arg_min(source, serial) FROM kept_rows
        WHERE {_PRICE.alias}_text IN (SELECT unnest(?)) HAVING count(*) > 0""",
        [unread],
    ).fetchall()
    return [
        f"Cells of {column} ({cells:,}, the first in row {position:,} of {source}) were taken as no price."
        for cells, position, source in found
    ]


def _apply_comparisons(connection: Connection, settings: EventsFile, rules: list[Filter], name: str) -> None:
    for rule in rules:
        column = f'"{rule.column}" of {name}'
        decimal = settings.decimal or rule.numbers.decimal_mark(connection, "kept_rows", rule.compare, column)
        texts = rule.numbers.texts(connection, "loaded")
        rule.numbers.store(connection, {text: parse_number(text, decimal) for text in texts})
    for rule in rules:
        connection.execute(f"UPDATE loaded_rows SET kept = false WHERE NOT {rule.passes()}")


def _create_log(connection: Connection, settings: EventsFile, timed: str) -> None:
    owner = "session" if settings.session else "user"
    owner_column = settings.session or settings.user
    time_column = settings.time[0]
    faults = [  # a test, the reason, the file's column, and the value to list
        ("item IS NULL", "no item", settings.item, f'"{owner}"'),
        (f'"{owner}" IS NULL', f"no {owner}", owner_column, "item"),
        (is_rounded_sql(f'"{owner}"'), ROUNDED, owner_column, f'"{owner}"'),
        ("machine_time IS NULL AND day_text IS NULL", "no time", time_column, "item"),
        ("time IS NULL", "the time cannot be read", time_column, "time_text"),
        (f"NOT {is_plausible('time')}", "the time is before 1970 or after 2099", time_column, "time_text"),
    ]
    reasons = " ".join(f"WHEN {test} THEN {literal(reason)}" for test, reason, _, _ in faults)
    columns = " ".join(f"WHEN {test} THEN {literal(column)}" for test, _, column, _ in faults)
    values = " ".join(f"WHEN {test} THEN {value}" for test, _, _, value in faults)
    price = f"nullif(greatest({_PRICE.number_sql()}, 0), 0)" if settings.price else "NULL::DOUBLE"
    connection.execute(
        f"""CREATE VIEW log AS
        SELECT *, {price} AS price, CASE {reasons} END AS fault, CASE {columns} END AS faulty_column,
            CASE {values} END AS faulty_value
        FROM ({timed})"""
    )
