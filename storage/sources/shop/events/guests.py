"""Many shops log all guests under one stand-in ID, which would make one customer of them."""

from collections.abc import Sequence

from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.table import listed

STAND_INS = "0", "-1", "guest", "gast", "anonymous", "anon", "unknown", "00000000-0000-0000-0000-000000000000"
BUSIER = 3  # a user "0" with so many times the events of any other is no one customer


def forget_guests(connection: Connection, given: Sequence[str] | None, *, has_sessions: bool) -> list[str]:
    """Empty their user. Without a session column nothing tells one guest from another, so their rows are left out."""
    guests = _found(connection, STAND_INS if given is None else given)
    if given is None and "0" in guests and _is_first_customer(connection, guests["0"]):
        del guests["0"]
    if not guests:
        return []
    change = '"user" = NULL' if has_sessions else "kept = false"
    connection.execute(f'UPDATE loaded_rows SET {change} WHERE "user" IN ({", ".join(map(literal, guests))})')
    who = "The user IDs in `guests` are" if given else f"The user {listed(list(guests))} is a stand-in for guests, and"
    outcome = "count by their session alone" if has_sessions else "were left out, since no column tells guests apart"
    return [f"{who} no customer: those rows ({sum(guests.values()):,}) {outcome}."]


def _found(connection: Connection, ids: Sequence[str]) -> dict[str, int]:
    if not ids:
        return {}
    lengths = ", ".join(str(len(one.encode())) for one in ids)  # which spares most rows the slower test
    among = f'strlen("user") IN ({lengths}) AND lower("user") IN ({", ".join(literal(one.lower()) for one in ids)})'
    query = f'SELECT "user", count(*) FROM kept_rows WHERE {among} GROUP BY 1 ORDER BY 1'
    return dict(connection.execute(query).fetchall())


def _is_first_customer(connection: Connection, events: int) -> bool:
    """Data sets often number their users from 0."""
    others = """SELECT "user", count(*) AS events FROM kept_rows WHERE "user" <> '0' GROUP BY 1"""
    ((numbered, most),) = connection.execute(
        f"""SELECT bool_or("user" IN ('1', '2', '3')), max(events) FROM ({others})"""
    ).fetchall()
    return most is None or (bool(numbered) and events <= BUSIER * most)
