"""How a shop platform's exports are described."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from windowshop.storage.tables.table import Table

Fields = Mapping[str, str | None]  # a row's cells by field; a field that the file lacks is absent


@dataclass(frozen=True)
class Platform:
    """A product export with a row for each variant or extra photo, where a product's rows share the field `item`."""

    name: str
    # Each field's possible columns, the likeliest first. `item`, `alias`, `category`, `price` and `image` give the
    # `items` keys of those names, and `quantity` is the stock.
    columns: Mapping[str, tuple[str, ...]]
    text_fields: tuple[str, ...]
    distinctive_columns: tuple[str, ...]  # a table with `item` and one of these is this platform's export
    stock_fields: tuple[str, ...]  # those that `never_sells_out` reads
    never_sells_out: Callable[[Fields], bool]  # whether a row can be bought whatever its quantity
    order_columns: Mapping[str, str]  # a distinctive column of an order export → the column of its order numbers

    def match(self, table: Table) -> "ProductExport | None":
        found = {field: name for field, names in self.columns.items() for name in reversed(names) if table.has(name)}
        return ProductExport(self, found) if "item" in found and any(map(table.has, self.distinctive_columns)) else None


@dataclass(frozen=True)
class ProductExport:
    """A table in a platform's layout."""

    platform: Platform
    columns: Mapping[str, str]  # by field

    @property
    def config_keys(self) -> dict[str, str | list[str]]:
        """The `items` keys that read it."""
        keys = self._columns_of(("item", "alias", "category", "price", "image"))
        return {**keys, "text": list(self._columns_of(self.platform.text_fields).values())}

    @property
    def stock_columns(self) -> dict[str, str]:
        return self._columns_of(self.platform.stock_fields)

    def never_sells_out(self, cells: Mapping[str, str | None]) -> bool:
        """`cells` are a row's, by column."""
        return self.platform.never_sells_out({field: cells[column] for field, column in self.stock_columns.items()})

    def _columns_of(self, fields: tuple[str, ...]) -> dict[str, str]:
        return {field: self.columns[field] for field in fields if field in self.columns}
