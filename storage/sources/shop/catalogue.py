"""A shop's catalogue file, as PRODUCTS."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.schemas import PRODUCTS
from windowshop.storage.sources.shop.platforms import HEADER_HINTS, find_product_export
from windowshop.storage.sources.shop.platforms.base import ProductExport
from windowshop.storage.sources.shop.settings import ItemsFile, ProductColumns
from windowshop.storage.sources.shop.stock import Stock
from windowshop.storage.store.database import Connection
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.table import Table, listed
from windowshop.storage.tables.values.ids import ROUNDED, IdIndex, is_rounded, unwrapped
from windowshop.storage.tables.values.nulls import NULL_WORDS
from windowshop.storage.tables.values.numbers import find_decimal_mark
from windowshop.storage.tables.values.prices import parse_price, unreadable_prices
from windowshop.storage.tables.values.text import plain_text

Cells = dict[str, str | None]  # by column name

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


@dataclass(frozen=True)
class Catalogue:
    products: pa.Table  # PRODUCTS, in the file's order
    ids: IdIndex  # finds the catalogue's spelling of an event's item


@dataclass
class _Products:
    """Rows that share an ID are one product, which takes each value from the first row that has it."""

    cells: dict[str, Cells] = field(default_factory=dict)
    price_texts: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, set[str]] = field(default_factory=dict)
    further_rows: int = 0


@dataclass(frozen=True)
class _Row:
    source: str
    position: int
    price_text: str | None
    cells: Cells


def read_catalogue(connection: Connection, settings: ItemsFile, project: Path, tally: Tally) -> Catalogue:
    """Rejected rows and notes go to `tally`; the caller ends with `tally.finish()`."""
    tables = open_tables(settings.files(project), settings, _columns(settings) if settings.item else HEADER_HINTS)
    name = tables[0].name
    export = find_product_export(tables[0])
    settings, parent = _with_defaults(settings, export, tables[0])
    if settings.item is None:
        raise DataError(f"Set `item` in `items` to the ID column of {name}: {tables[0].listed_columns}.")
    stock = Stock(settings, tables[0], export) if settings.in_stock else None
    columns = [*_columns(settings), *filter(None, [parent]), *(stock.columns if stock else ())]
    products = _merge(_read_rows(connection, tables, settings, columns, tally), settings, parent, stock, tally.rejects)
    if not products.cells:
        tally.finish()
        raise DataError(f"{name} has a header but no products. Export it again, or correct `path` in `items`.")
    if further := products.further_rows:
        tally.notes.append(
            f"{name} is a {export.platform.name} export: "
            f"further variant and photo rows ({further:,}) joined their product."
            if export
            else f"Rows of {name} repeat an ID ({further:,}); each value comes from the first row that has it."
        )
    prices = _read_prices(products.price_texts, settings, name, tally)
    tally.notes += stock.notes(len(products.cells), tally.rejects.max_rejected) if stock else []
    table = describe(products.cells, settings, prices, stock.by_item if stock else {}, is_listed=True)
    return Catalogue(table, IdIndex(products.cells, products.aliases))


def _with_defaults(settings: ItemsFile, export: ProductExport | None, table: Table) -> tuple[ItemsFile, str | None]:
    """Complete the settings of a platform's export. If the items are variants, also return their product's column."""
    if export is None:
        return settings, None
    given = settings.model_dump(exclude_defaults=True)
    if settings.item is None:
        return ItemsFile.model_validate(export.config_keys | given), None
    if table.index(settings.item) == table.index(export.columns["item"]):
        return ItemsFile.model_validate({"alias": export.columns.get("alias", ())} | given), None
    return settings, export.columns["item"]


def _read_rows(
    connection: Connection, tables: list[Table], settings: ItemsFile, columns: list[str], tally: Tally
) -> list[_Row]:
    aliases = {f"cell_{number}": column for number, column in enumerate(columns)}
    price = {"price": settings.price} if settings.price else {}
    load(connection, "catalogue", tables, aliases | price, tally, numbers=price)
    loaded = connection.execute(
        f"SELECT source, position, {'price' if price else 'NULL'}, {', '.join(aliases)} FROM catalogue ORDER BY serial"
    ).fetchall()
    connection.execute("DROP VIEW catalogue; DROP TABLE catalogue_rows")
    rows = [_Row(source, at, text, dict(zip(columns, cells, strict=True))) for source, at, text, *cells in loaded]
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1].cells.values()), "")):
        total = rows.pop()
        tally.notes.append(f"Row {total.position:,} of {total.source} is a total, not a product, and was skipped.")
    return rows


def _merge(
    rows: list[_Row], settings: ItemsFile, parent: str | None, stock: Stock | None, rejects: Rejects
) -> _Products:
    """`parent` is a column that groups variants, which inherit the cells they lack."""
    products = _Products()
    column = str(settings.item)
    parents: dict[str | None, Cells] = {}
    for row in rows:
        cells = row.cells
        item = unwrapped(row.cells[column] or "")
        if stock and item and not is_rounded(item):  # before a variant inherits: its stock is its own
            stock.add(item, cells, row.source, row.position)
        if parent:
            _fill(parents.setdefault(cells[parent], {}), cells)
            _fill(cells, parents[cells[parent]])
        if not item and parent and not row.price_text:
            products.further_rows += 1  # an extra photo
        elif not item:
            rejects.add(row.source, row.position, "no item", ", ".join(filter(None, cells.values())), column)
        elif is_rounded(item):
            rejects.add(row.source, row.position, ROUNDED, item, column)
        else:
            products.further_rows += item in products.cells
            _fill(products.cells.setdefault(item, {column: item}), cells)
            if row.price_text and _is_value(row.price_text):
                products.price_texts.setdefault(item, row.price_text)
            for alias in filter(None, map(cells.get, settings.alias)):
                products.aliases.setdefault(unwrapped(alias), set()).add(item)
    return products


def _read_prices(texts: Mapping[str, str], settings: ItemsFile, name: str, tally: Tally) -> dict[str, float | None]:
    """`texts` and the result are by item."""
    column = f'"{settings.price}" of {name}'
    distinct = set(texts.values())
    decimal = settings.decimal or find_decimal_mark(distinct, parse_price, column)
    prices = {text: parse_price(text, decimal) for text in distinct}
    if unread := unreadable_prices(prices):
        example = listed([min(unread)])
        tally.notes.append(f"Cells of {column} like {example} ({len(unread):,} distinct) were taken as no price.")
    return {item: prices[text] for item, text in texts.items()}


def describe(
    products: Mapping[str, Cells],
    settings: ProductColumns,
    prices: Mapping[str, float | None],
    in_stock: Mapping[str, bool],
    *,
    is_listed: bool,
) -> pa.Table:
    """PRODUCTS from each item's cells."""
    template = settings.template
    columns = {
        "item_id": list(products),
        "text": [_sentences(cells[column] for column in settings.text) for cells in products.values()],
        "category": [_sentences([cells.get(settings.category or "")]) for cells in products.values()],
        "price": [prices.get(item) for item in products],
        "image": [template.fill(cells) if template else None for cells in products.values()],
        "listed": [is_listed] * len(products),
        "in_stock": [in_stock.get(item) for item in products],
    }
    return pa.table(columns, schema=PRODUCTS)


def _columns(settings: ItemsFile) -> list[str]:
    names = [settings.item, *settings.alias, *settings.descriptive_columns]
    return list(dict.fromkeys(filter(None, names)))


def _is_value(cell: str | None) -> bool:
    return bool(cell) and str(cell).lower() not in NULL_WORDS


def _fill(product: Cells, cells: Cells) -> None:
    for column, cell in cells.items():
        if product.get(column) is None:
            product[column] = cell if _is_value(cell) else None


def _sentences(cells: Iterable[str | None]) -> str | None:
    """The cells as one text, each ended as a sentence but the last, and none said twice."""
    parts = list(dict.fromkeys(filter(None, (plain_text(cell) for cell in cells if cell))))
    return " ".join([*(part if part[-1] in ".!?:" else part + "." for part in parts[:-1]), *parts[-1:]]) or None
