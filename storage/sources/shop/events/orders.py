"""Order exports often give an order's own cells, such as its status, on its first line only."""

from collections.abc import Mapping, Sequence

from windowshop.storage.store.database import Connection

SAMPLED_ROWS = 200_000

# For each column of the file, the columns of `loaded_rows` that hold it. It is empty where the first two are.
Stored = Mapping[str, Sequence[str]]


def first_line_columns(connection: Connection, order: str, stored: Stored) -> list[str]:
    """Those that only an order's first line fills, provided that most orders show this layout in one of them."""
    counts = ", ".join(
        f"count(*) FILTER ({_is_filled(names)} AND line = 1), count(*) FILTER ({_is_filled(names)} AND line > 1)"
        for names in stored.values()
    )
    ((orders, *found),) = connection.execute(
        f"""SELECT count(*) FILTER (line = 1), {counts} FROM (
            SELECT *, row_number() OVER (PARTITION BY {order} ORDER BY serial) AS line FROM loaded
            WHERE serial < {SAMPLED_ROWS} AND {order} IS NOT NULL QUALIFY count(*) OVER (PARTITION BY {order}) > 1)"""
    ).fetchall()
    firsts = {column: first for column, first, later in zip(stored, found[::2], found[1::2], strict=True) if not later}
    return list(firsts) if orders > 2 and any(2 * first > orders for first in firsts.values()) else []


def fill_lines(connection: Connection, order: str, stored: Stored) -> None:
    for names in stored.values():
        cells = ", ".join(f"arg_min({name}, rowid) AS first_{at}" for at, name in enumerate(names))
        changes = ", ".join(f"{name} = first_{at}" for at, name in enumerate(names))
        connection.execute(
            f"""UPDATE loaded_rows SET {changes}
            FROM (SELECT {order} AS number, {cells} FROM loaded_rows WHERE {_is_filled(names)} GROUP BY 1)
            WHERE {order} = number AND NOT {_is_filled(names)}"""
        )


def _is_filled(names: Sequence[str]) -> str:
    return f"({' OR '.join(f'{name} IS NOT NULL' for name in names[:2])})"
