"""A shop's catalogue file, as PRODUCTS."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from windowshop.storage.database import Connection
from windowshop.storage.errors import DataError
from windowshop.storage.schemas import PRODUCTS
from windowshop.storage.sources.file_settings import ItemsFile, ProductColumns
from windowshop.storage.sources.ids import ROUNDED, IdIndex, is_rounded, unwrapped
from windowshop.storage.sources.shopify import HEADER_HINTS, shopify_keys, with_shopify_defaults
from windowshop.storage.tables.amounts import read_prices
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import NULL_WORDS, Tally, load
from windowshop.storage.tables.table import listed
from windowshop.storage.text import plain_text

Cells = dict[str, str | None]  # by column name


@dataclass(frozen=True)
class Catalogue:
    products: pa.Table  # PRODUCTS, in the file's order
    ids: IdIndex  # finds the catalogue's spelling of an event's item


def read_catalogue(connection: Connection, settings: ItemsFile, home: Path, tally: Tally) -> Catalogue:
    """Rows that share an ID are one product, which takes each value from the first row that has it."""
    tables = open_tables(settings.files(home), settings, _columns(settings) if settings.item else HEADER_HINTS)
    settings, parent = with_shopify_defaults(settings, tables[0])
    if settings.item is None:
        raise DataError(f"Set `item` in `items` to the ID column of {tables[0].name}: {listed(tables[0].columns)}.")
    # A price has a place of its own: as an amount, it may be spelled otherwise than as text.
    columns = [*_columns(settings.model_copy(update={"price": None})), *filter(None, [parent])]
    aliases = {f"cell_{number}": column for number, column in enumerate(columns)}
    price = {"price": settings.price} if settings.price else {}
    load(connection, "catalogue", tables, aliases | price, tally, amounts=price)
    query = f"SELECT source, position, {'price' if price else 'NULL'}, {', '.join(aliases)} FROM catalogue"

    products: dict[str, Cells] = {}
    price_texts: dict[str, str] = {}
    parents: dict[str | None, Cells] = {}
    other_ids: dict[str, set[str]] = {}
    merged = 0
    for source, position, price_text, *values in connection.execute(f"{query} ORDER BY serial").fetchall():
        cells = dict(zip(columns, values, strict=True))
        item = unwrapped(cells[settings.item] or "")
        if parent:
            _fill(parents.setdefault(cells[parent], {}), cells)
            _fill(cells, parents[cells[parent]])
        if not item and parent and not price_text:
            merged += 1  # an extra photo's row
        elif not item:
            tally.rejects.add(source, position, "no item", ", ".join(filter(None, values)))
        elif is_rounded(item):
            tally.rejects.add(source, position, ROUNDED, item)
        else:
            merged += item in products
            _fill(products.setdefault(item, {}), cells | {settings.item: item})
            if _is_value(price_text):
                price_texts.setdefault(item, price_text)
            for other in filter(None, map(cells.get, settings.alias)):
                other_ids.setdefault(unwrapped(other), set()).add(item)
    connection.execute("DROP VIEW catalogue; DROP TABLE catalogue_rows")

    name = tables[0].name
    if not tally.rows[name] and not products:
        raise DataError(f"{name} has a header but no products. Export it again, or correct `path` in `items`.")
    if merged and shopify_keys(tables[0]):
        tally.notes.append(
            f"{name} is a Shopify export: {merged:,} further variant and photo rows joined their product."
        )
    elif merged:
        tally.notes.append(f"{merged:,} rows of {name} repeat an ID; each value comes from the first row that has it.")
    prices, notes = read_prices(set(price_texts.values()), settings.decimal, f'"{settings.price}" of {name}')
    tally.notes += notes
    by_item = {item: prices[text] for item, text in price_texts.items()}
    return Catalogue(describe(products, settings, by_item, is_listed=True), IdIndex(products, other_ids))


def describe(
    products: Mapping[str, Cells], settings: ProductColumns, prices: Mapping[str, float | None], *, is_listed: bool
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
    }
    return pa.table(columns, schema=PRODUCTS)


def _columns(settings: ItemsFile) -> list[str]:
    names = [settings.item, *settings.alias, *settings.descriptive_columns, settings.price]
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
