"""The customers who are to be kept out of the store, although the shop's export may still hold them."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from windowshop.storage.errors import DataError
from windowshop.storage.sessions.customers import customer_key_sql
from windowshop.storage.store.database import Connection
from windowshop.storage.store.disk import DamagedError, read_json, write_json
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.values.ids import without_float_suffix_sql

EVERY_DATASET = "*"


class _List(BaseModel):
    salt: str  # its own, since the list outlasts the store
    keys: dict[str, list[int]] = {}  # by data set


@dataclass(frozen=True)
class Forgotten:
    salt: str
    keys: tuple[int, ...]

    @classmethod
    def of(cls, layout: Layout) -> Self:
        listed = _read(layout.forgotten)
        keys = {key for name in (EVERY_DATASET, layout.dataset) for key in listed.keys.get(name, ())}
        return cls(listed.salt if keys else "", tuple(sorted(keys)))

    def __bool__(self) -> bool:
        return bool(self.keys)

    def includes(self, user: str) -> str:
        """SQL for whether `user` is on the list."""
        return f"{customer_key_sql(user, self.salt)} IN (SELECT unnest({list(self.keys)}::BIGINT[]))"

    def with_ids(self, db: Connection, ids: Iterable[str]) -> Self:
        return type(self)(self.salt, (*self.keys, *customer_keys(db, ids, self.salt)))

    def find(self, db: Connection, table: str) -> str:
        """Make `forgotten_users` and `forgotten_sessions`, and return the condition for their rows of `table`.

        A session ID that other users have too, such as a visit's number, does not tell whose an anonymous row is.
        """
        db.execute(f"""
            CREATE OR REPLACE TABLE forgotten_users AS
            FROM (SELECT DISTINCT "user" AS id FROM {table}) WHERE {self.includes("id")};
            CREATE OR REPLACE TABLE forgotten_sessions AS
            SELECT session AS id FROM {table}
            WHERE "user" IS NOT NULL AND session IN (SELECT session FROM {table} WHERE "user" IN (FROM forgotten_users))
            GROUP BY 1 HAVING bool_and("user" IN (FROM forgotten_users));
        """)
        return """coalesce("user" IN (FROM forgotten_users) OR session IN (FROM forgotten_sessions), false)"""

    def leave_out(self, db: Connection, table: str) -> int:
        """Clear `kept` in their rows, and return in how many."""
        if not self:
            return 0
        ((rows,),) = db.execute(f"UPDATE {table} SET kept = false WHERE kept AND {self.find(db, table)}").fetchall()
        return int(rows)


def as_ingested(db: Connection, users: Iterable[str]) -> list[str]:
    """The one spelling that the `events` table has for each."""
    try:
        given = pa.table({"id": pa.array([user.strip() for user in users], pa.string())})
    except UnicodeError:
        raise DataError("A customer's ID is not valid text. Check the terminal's encoding.") from None
    return [user for (user,) in db.from_arrow(given).select(without_float_suffix_sql("id")).fetchall()]


def customer_keys(db: Connection, users: Iterable[str], salt: str) -> list[int]:
    given = pa.table({"id": pa.array(users, pa.string())})
    return [key for (key,) in db.from_arrow(given).select(customer_key_sql("id", salt)).fetchall()]


def remember(db: Connection, path: Path, users: list[str], datasets: Iterable[str]) -> None:
    """Add to the list. Hold the run lock."""
    listed = _read(path)
    keys = customer_keys(db, users, listed.salt)
    for name in datasets:
        listed.keys[name] = sorted({*listed.keys.get(name, ()), *keys})
    write_json(listed.model_dump(), path)


def _read(path: Path) -> _List:
    if not path.exists():
        return _List(salt=secrets.token_hex(16))
    try:
        return _List.model_validate(read_json(path))
    except (DamagedError, ValidationError, TypeError, AttributeError):
        raise DataError(
            f"{path} is damaged. Restore it from a backup: without it, a run brings forgotten customers back."
        ) from None
