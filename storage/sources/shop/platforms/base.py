"""How the layout of a platform's export is described."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from windowshop.storage.sources.shop.rows import Row, find_column
from windowshop.storage.tables.filters import Filter, filters
from windowshop.storage.tables.settings import Match
from windowshop.storage.tables.table import Table
from windowshop.storage.tables.values.numbers import parse_number

IN_STOCK = "yes"  # for a stock cell, where the platform sells whatever the quantity
_DAY_FORMATS = "%Y-%m-%d", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y"


@dataclass(frozen=True, kw_only=True)
class Platform:
    """A column is named as `find_column` takes it: "Handle|URL handle" is whichever of the two the export has."""

    name: str
    signs: tuple[str, ...]  # the columns that every such export has, and no other export has together
    columns: Mapping[str, str | tuple[str, ...]]  # the config's keys that name columns
    settings: Mapping[str, object] = field(default_factory=dict)  # its other keys
    keep: Mapping[str, object] = field(default_factory=dict)  # these apply beside the config's own
    drop: Mapping[str, object] = field(default_factory=dict)

    def found(self, table: Table, key: str) -> list[str]:
        """The columns of `table` for a key of the config."""
        names = self.columns.get(key, ())
        return found_columns(table, [names] if isinstance(names, str) else names)

    def config_keys(self, table: Table) -> dict[str, Any]:
        found = {key: self.found(table, key) for key in self.columns}
        return {key: one_or_list(names) for key, names in found.items() if names} | dict(self.settings)

    def filters(self, table: Table, overruled: Sequence[str] = ()) -> list[Filter]:
        """A config's `keep` says what it wants of its columns, so those are `overruled`."""
        skipped = found_columns(table, overruled)

        def present(conditions: Mapping[str, object]) -> dict[str, Match]:
            columns = {find_column(table, names): condition for names, condition in conditions.items()}
            return {name: Match.model_validate(one) for name, one in columns.items() if name and name not in skipped}

        return filters(present(self.keep), present(self.drop), f"{type(self).__name__}_default".lower())


@dataclass(frozen=True, kw_only=True)
class ProductExport(Platform):
    # What no key can say is done to the rows before they are read. It is given the config's `item` column too.
    tidy: Callable[[list[Row], str], None] | None = None
    tidy_columns: tuple[str, ...] = ()  # those that it needs beside `columns`


@dataclass(frozen=True, kw_only=True)
class EventExport(Platform):
    """Of several columns for `user`, `session`, `time` or `price`, `init` takes the first that is filled."""

    order: str | None = None  # the column of order numbers, where only one of an order's lines has the order's cells
    line_columns: tuple[str, ...] = ()  # how the names of the columns start that each line has for itself


def found_columns(table: Table, names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (find_column(table, one) for one in names))))


def one_or_list(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def named_options(row: Row, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The attributes in pairs of columns, of which one holds a name and the other its value."""
    return [(row[name], row[value]) for name, value in pairs if row[name] and row[value]]


def slashed_path(category: str) -> str:
    """`Home > Kettles` from `Home/Kettles`. A slash after a backslash is part of the name."""
    return " > ".join(level.strip().replace("\\/", "/") for level in re.split(r"(?<!\\)/", category))


def discounted(price: str, *, amount: str = "", percent: str = "", surcharge: str = "") -> str:
    """The price cell less its discount, or empty for none. Four places keep it from being taken for a thousand."""
    regular, less, share, more = (parse_number(cell) or 0 for cell in (price, amount, percent, surcharge))
    if not (less or share or more):
        return "" if parse_number(price) == 0 else price
    result = (regular + more - less) * (1 - share / 100)
    return f"{result:.4f}" if result > 0 else ""


def is_running(start: str, end: str) -> bool:
    """Whether a sale may be on today. Either day may be empty, or have its day and month in either order."""
    today = date.today()
    return min(_days(start), default=today) <= today <= max(_days(end), default=today)


@lru_cache(maxsize=4096)
def _days(cell: str) -> list[date]:
    days = []
    for spelling in _DAY_FORMATS if cell else ():
        with suppress(ValueError):
            days.append(datetime.strptime(re.split("[ T,]", cell)[0], spelling).date())
    return days
