"""Wide layouts, in which numbered columns hold a list of records, as Matomo's visits hold their actions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from windowshop.storage.tables.readers.records import Record, record_rows
from windowshop.storage.tables.table import Reject, Table, count_named

# Matomo's interface writes `url (actionDetails 0)`, and its API `actionDetails_0_url`.
_BRACKETED = re.compile(r"(.+) \(([A-Za-z]+) (\d{1,5})\)")
_NUMBER = re.compile(r"(?<=[A-Za-z])[_.](\d{1,5})[_.](?=[A-Za-z])")
_MAX_NAME_CHARACTERS = 200
_ROWS_AT_ONCE = 1000

Route = tuple[str | int, ...]  # a list's name and a place in it, any number of times, and then a field


@dataclass
class WideTable(Table):
    path: Path
    stored: Table
    routes: list[Route]  # for each column of `stored`

    def batches(self, indexes: Sequence[int], reject: Reject) -> Iterator[pa.Table]:
        names = [self.columns[index] for index in indexes]
        read = [index for index, route in enumerate(self.routes) if _name(route) in names]
        numeric = {self.columns[index] for index in self.numeric}
        self.stored.numeric = {index for index in read if _name(self.routes[index]) in numeric}
        return self._batched(record_rows(self.path, self._records(read, reject), names), indexes)

    def add_empty(self, column: str) -> bool:
        """An export has a field's columns only if one of its records fills it."""
        if is_field := any(len(route) > 1 and column.startswith(f"{route[0]}.") for route in self.routes):
            self.columns.append(column)
        return is_field

    def _records(self, read: Sequence[int], reject: Reject) -> Iterator[tuple[int, Record]]:
        header = [self.stored.columns[index] for index in read]
        for batch in self.stored.batches(read or [0], reject):
            for part in batch.to_batches(_ROWS_AT_ONCE):
                for position, *cells in zip(*(column.to_pylist() for column in part.columns), strict=True):
                    if cells == header:  # files joined end to end repeat it
                        continue
                    tree: dict[Any, Any] = {}
                    for index, cell in zip(read, cells, strict=False):
                        if cell.strip():
                            _place(tree, self.routes[index], cell)
                    yield position, _with_lists(tree)


def fold_numbered(table: Table, path: Path, wanted: Sequence[str]) -> Table:
    """The table with `list.field` in place of its numbered columns, unless it has none or one of them is `wanted`."""
    routes = list(map(_route, table.columns))
    # Counting from 0 tells a program's list from names such as `Attribute_1_name` and `address_2_city`.
    lists = {route[0] for route in routes if route[1:2] == (0,)}
    routes = [route if route[0] in lists else (name,) for route, name in zip(routes, table.columns, strict=True)]
    numbered = [name for name, route in zip(table.columns, routes, strict=True) if len(route) > 1]
    if not numbered or count_named(numbered, wanted):
        return table
    # A name that stands twice in the header stays so, and is refused if it is asked for.
    times = {_name(route): count for route, count in reversed(Counter(routes).most_common())}
    columns = [name for name in dict.fromkeys(map(_name, routes)) for _ in range(times[name])]
    return WideTable(table.name, columns, path, table, routes, notes=table.notes, encoding=table.encoding)


def _route(column: str) -> Route:
    if len(column) > _MAX_NAME_CHARACTERS:
        return (column,)
    if bracketed := _BRACKETED.fullmatch(column):
        return bracketed[2], int(bracketed[3]), bracketed[1]
    return tuple(int(step) if at % 2 else step for at, step in enumerate(_NUMBER.split(column)))


def _name(route: Route) -> str:
    return ".".join(map(str, route[::2]))


def _place(tree: dict[Any, Any], route: Route, cell: str) -> None:
    for name, number in zip(route[:-1:2], route[1::2], strict=True):
        tree = tree.setdefault((name,), {}).setdefault(number, {})
    tree[route[-1]] = cell


def _with_lists(tree: dict[Any, Any]) -> Record:
    cells = {name: cell for name, cell in tree.items() if isinstance(name, str)}
    lists = {key[0]: places for key, places in tree.items() if isinstance(key, tuple)}
    return cells | {name: [_with_lists(places[number]) for number in sorted(places)] for name, places in lists.items()}
