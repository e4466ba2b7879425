"""A shop's event log, as EVENTS. The rows stay in DuckDB; Python sees only distinct values."""

from dataclasses import dataclass
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop import column_names
from windowshop.storage.sources.shop.events import lists, orders
from windowshop.storage.sources.shop.events.guests import forget_guests
from windowshop.storage.sources.shop.platforms import EVENT_EXPORTS, recognise
from windowshop.storage.sources.shop.platforms.base import EventExport
from windowshop.storage.sources.shop.settings import EventsFile, EventType, ShopSettings
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.filters import Filter, all_pass, filters
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.table import LIST_SEPARATOR, Table, listed, simplified
from windowshop.storage.tables.values.ids import ROUNDED, is_rounded_sql, without_float_suffix_sql
from windowshop.storage.tables.values.nulls import without_null_words
from windowshop.storage.tables.values.numbers import NumberColumn
from windowshop.storage.tables.values.prices import parse_price, unreadable_prices
from windowshop.storage.tables.values.times import check_timezone, is_plausible, read_times, split_times

_PRICE = NumberColumn("price")


@dataclass(frozen=True)
class EventLog:
    """Describes the view `log`, of the rows that are kept.

    Its columns: source, position, serial, user, session, item, time, price, the cells that describe a product, and
    `fault`, `faulty_column` and `faulty_value` for a row that cannot be used. Where the config names several `item`
    columns, `item` holds their cells joined by `LIST_SEPARATOR`. The view `loaded` also has the rows of lists.
    """

    name: str
    table: Table  # the first of its files
    filtered: int
    descriptions: dict[str, str]  # column of the view → column of the file
    types: dict[EventType, list[str]]  # how the log spells each


def load_event_log(connection: Connection, shop: ShopSettings, project: Path, tally: Tally) -> EventLog:
    """Create the view `loaded` of all rows, and from it `log`."""
    check_timezone(connection, shop.timezone)
    settings = shop.events
    named = [settings.user, settings.session, settings.price, *settings.item, *settings.time, *settings.type]
    wanted = list(filter(None, [*named, *settings.keep, *settings.drop, *settings.descriptive_columns]))
    tables = open_tables(settings.files(project), settings, wanted)
    table = tables[0]
    name = table.name if len(tables) == 1 else settings.path
    export = recognise(EVENT_EXPORTS, table) if settings.detect_platform else None
    settings = settings.model_copy(update={"type": settings.type or _usual_type_columns(tables, export)})
    own_rules = filters(settings.keep, settings.drop, "event")
    default_rules = export.filters(table, list(settings.keep)) if export else []
    rules = own_rules + [rule for rule in default_rules if all(one.has(rule.column) for one in tables)]

    descriptions = {f"cell_{number}": column for number, column in enumerate(settings.descriptive_columns)}
    _load(connection, tables, settings, export, rules, descriptions, shop.timezone, tally)
    if not any(tally.tables[-1].values()):
        raise DataError(f"{name} has a header but no events. Export it again, or correct `path` in `events`.")
    connection.execute("CREATE VIEW kept_rows AS FROM loaded WHERE kept")
    notes = _fill_orders(connection, settings, export, rules)

    # Prices come first, so that a comparison on their column finds its decimal mark in the same rows.
    price_column = f'"{settings.price}" of {name}'
    prices = _read_prices(connection, settings, price_column) if settings.price else {}
    if comparisons := [rule for rule in rules if rule.compares]:
        for rule in comparisons:
            rule.read_numbers(connection, "loaded", "kept_rows", settings.decimal, name)
        connection.execute(f"UPDATE loaded_rows SET kept = false WHERE NOT ({all_pass(comparisons)})")
    personal = {table.index(column) for column in (settings.user, settings.session) if column}
    for rule in own_rules:
        notes += rule.unmatched_notes(connection, "loaded", is_personal=table.index(rule.column) in personal)
    notes += _default_filter_notes(connection, rules[len(own_rules) :])
    _require_rows(connection, name, "`keep` and `drop` leave none of the {rows:,} rows of {name}. Loosen them.", notes)

    types = lists.type_names(connection, settings.types)
    if settings.type:
        # Analytics tools often log a view without its product. In a shop's own log, that is a fault.
        is_analytics = export is not None and "type" in export.columns
        about_products = [] if is_analytics else [*types["view"], *types["cart"], *types["purchase"]]
        notes += _leave_out_other_events(connection, about_products)
    if not shop.keep_lists:
        notes += lists.leave_out_impressions(connection, types["list"])
    if settings.user:
        notes += forget_guests(connection, shop.guests, has_sessions=settings.session is not None)
    time_column = f'"{settings.time[0]}" of {name}'
    timed, time_notes = read_times(connection, "kept_rows", shop.timezone, settings.date_order, time_column)
    if not shop.keep_lists:
        notes += lists.leave_out_lists(connection, timed, shop.timezone, types)
    advice = "None of the {rows:,} rows of {name} is a shopper's choice. Check `item`, `types` and `guests`."
    filtered = _require_rows(connection, name, advice, notes)

    tally.notes += notes + time_notes + _no_price_notes(connection, unreadable_prices(prices), price_column)
    _create_log(connection, settings, timed)
    return EventLog(name, table, filtered, descriptions, types)


def _usual_type_columns(tables: list[Table], export: EventExport | None) -> tuple[str, ...]:
    """Only known words have an effect, so a column that turns out to be something else does no harm."""
    given = export.found(tables[0], "type") if export else []
    everywhere = [
        name
        for name in given or column_names.EVENT_TYPE.split()
        if all([*map(simplified, table.columns)].count(simplified(name)) == 1 for table in tables)
    ]
    return tuple(everywhere if given else everywhere[:1])


def _load(
    connection: Connection,
    tables: list[Table],
    settings: EventsFile,
    export: EventExport | None,
    rules: list[Filter],
    descriptions: dict[str, str],
    timezone: str,
    tally: Tally,
) -> None:
    """`kept` starts out by the filters that compare no numbers."""
    numbers = {_PRICE.alias: settings.price} if settings.price else {}
    numbers |= {rule.numbers.alias: rule.column for rule in rules if rule.compares}
    items, times, types = (
        {f"{key}_{number}": column for number, column in enumerate(getattr(settings, key))}
        for key in ("item", "time", "type")
    )
    order = export.order if export else None
    roles = {"visitor": settings.user, "visit": settings.session, "order_number": order}
    columns = {alias: column for alias, column in roles.items() if column} | numbers | items | times | types
    columns |= {rule.alias: rule.column for rule in rules} | descriptions

    user, session = (
        without_null_words(alias, without_float_suffix_sql(alias)) if alias in columns else "NULL::VARCHAR"
        for alias in ("visitor", "visit")
    )
    joined = f"nullif(concat_ws({literal(LIST_SEPARATOR)}, {', '.join(map(without_null_words, items))}), '')"
    # A date kept in a time's type has a midnight of its own, which the separate clock time replaces.
    day = r"regexp_replace(time_0, '[ T]00:00:00$', '')"
    stored = [
        "position",
        f"{all_pass([rule for rule in rules if not rule.compares])} AS kept",
        "false AS is_list",
        f'{user} AS "user"',
        f"{session} AS session",
        f"{'item_0' if len(items) == 1 else joined} AS item",
        f"coalesce({', '.join([*types, 'NULL::VARCHAR'])}) AS type",
        "time_0 AS time_text" if len(times) == 1 else f"nullif(concat_ws(' ', {day}, time_1), '') AS time_text",
        *(["order_number"] if order else []),
        *(NumberColumn(alias).stored_sql() for alias in numbers),
        *(rule.alias for rule in rules),
        *(f"{without_null_words(alias)} AS {alias}" for alias in descriptions),
    ]
    query = split_times(f"SELECT {', '.join(stored)} FROM cells", timezone)
    several = [alias for alias, column in descriptions.items() if column in (*settings.category, *settings.attributes)]
    load(connection, "loaded", tables, columns, tally, numbers=numbers, lists=several, query=query)


def _fill_orders(
    connection: Connection, settings: EventsFile, export: EventExport | None, rules: list[Filter]
) -> list[str]:
    """Give each line the cells of its order, and filter it again."""
    stored = {settings.time[0]: ["machine_time", "day_text", "clock_text"]}
    stored |= {settings.user: ['"user"']} if settings.user else {}
    for rule in rules:
        numbers = rule.numbers.stored_names if rule.compares else []
        if rule.column not in settings.item:
            stored.setdefault(rule.column, []).extend([rule.alias, *numbers])
    if export and export.order:
        order = "order_number"
        of_lines = tuple(map(simplified, export.line_columns))
        columns = [name for name in stored if not simplified(name).startswith(of_lines)]
        notes = []
    else:
        order = "session"
        columns = orders.first_line_columns(connection, order, stored) if settings.session else []
        notes = [f"Only a session's first row fills {listed(columns)}, which counts for all its rows."]
    if not columns:
        return []
    orders.fill_lines(connection, order, {column: stored[column] for column in columns})
    connection.execute(f"UPDATE loaded_rows SET kept = {all_pass([rule for rule in rules if not rule.compares])}")
    return notes


def _default_filter_notes(connection: Connection, rules: list[Filter]) -> list[str]:
    if not rules:
        return []
    ((rows,),) = connection.execute(f"SELECT count(*) FROM loaded WHERE NOT ({all_pass(rules)})").fetchall()
    columns = listed([rule.column for rule in rules])
    return [f"Rows that are cancelled or undone, going by {columns}, were left out ({rows:,})."] if rows else []


def _leave_out_other_events(connection: Connection, about_products: list[str]) -> list[str]:
    """A log of all that happens on a site has rows without a product, which are no fault."""
    is_other = f"type IS NOT NULL AND NOT {lists.is_among(about_products)} AND ({without_null_words('item')}) IS NULL"
    ((rows,),) = connection.execute(f"UPDATE loaded_rows SET kept = false WHERE kept AND {is_other}").fetchall()
    return [f"Events that name no product ({rows:,}) were left out."] if rows else []


def _require_rows(connection: Connection, name: str, cause: str, notes: list[str]) -> int:
    """Return how many rows are left out."""
    ((rows, kept),) = connection.execute("SELECT count(*), count(*) FILTER (kept) FROM loaded").fetchall()
    if rows and not kept:
        raise DataError(" ".join([cause.format(rows=rows, name=name), *notes]))
    return int(rows - kept)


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


def _create_log(connection: Connection, settings: EventsFile, timed: str) -> None:
    owner = "session" if settings.session else "user"
    owner_column = settings.session or settings.user
    time_column = settings.time[0]
    faults = [  # a test, the reason, the file's column, and the value to list
        ("item IS NULL", "no item", settings.item[0], f'"{owner}"'),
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
