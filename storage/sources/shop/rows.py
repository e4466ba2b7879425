"""A table's rows in Python, with their cells by column name."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from windowshop.storage.tables.table import Table
from windowshop.storage.tables.values.nulls import NULL_WORDS


def find_column(table: Table, names: str) -> str | None:
    """The table's own spelling of the first of these names, which are separated by `|`, that it has."""
    return next((table.columns[table.index(name)] for name in [names, *names.split("|")] if table.has(name)), None)


class Places(dict[str, int | None]):
    """Where in a row each column is, under any name that `find_column` takes. None for one that is not read."""

    def __init__(self, table: Table, names: Iterable[str]) -> None:
        self._table = table
        self.columns = list(dict.fromkeys(table.columns[table.index(name)] for name in names))

    def __missing__(self, names: str) -> int | None:
        column = find_column(self._table, names)
        self[names] = place = self.columns.index(column) if column in self.columns else None
        return place


@dataclass(slots=True, eq=False)
class Row:
    """An empty cell, and a column that the table lacks, are the empty text."""

    places: Places
    cells: list[str | None]
    source: str = ""
    position: int = 0
    parent: "Row | None" = None  # of a variant, where a platform does not say it in a `group` column
    attributes: list[tuple[str, str]] = field(default_factory=list)  # those that have no column of their own

    def __getitem__(self, column: str) -> str:
        cell = self.as_written(column)
        return cell if _is_value(cell) else ""

    def __setitem__(self, column: str, cell: str) -> None:
        if (place := self.places[column]) is not None:
            self.cells[place] = cell

    def as_written(self, column: str) -> str:
        """With words such as NULL and NA, which may be a product's ID."""
        place = self.places[column]
        return "" if place is None else self.cells[place] or ""

    def has(self, column: str) -> bool:
        return self.places[column] is not None

    def inherit(self, other: "Row", columns: Iterable[str]) -> None:
        for column in columns:
            if not self[column]:
                self[column] = other[column] or self.as_written(column) or other.as_written(column)


def _is_value(cell: str) -> bool:
    return len(cell) > 9 or cell.lower() not in NULL_WORDS
