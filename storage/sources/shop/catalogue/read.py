"""Reads a catalogue's rows, and makes its products of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.catalogue.stock import Stock
from windowshop.storage.sources.shop.catalogue.titles import Titles
from windowshop.storage.sources.shop.catalogue.variants import Variants, gather
from windowshop.storage.sources.shop.platforms import PRODUCT_EXPORTS, header_hints, recognise
from windowshop.storage.sources.shop.platforms.base import ProductExport, found_columns
from windowshop.storage.sources.shop.products import Product, describe, merge_same_text, merged
from windowshop.storage.sources.shop.rows import Places, Row, find_column
from windowshop.storage.sources.shop.settings import ItemsFile, Merge
from windowshop.storage.store.database import Connection
from windowshop.storage.tables.filters import Filter, filters
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.table import Table, listed
from windowshop.storage.tables.values.ids import IdIndex
from windowshop.storage.tables.values.numbers import find_decimal_mark
from windowshop.storage.tables.values.prices import parse_price, unreadable_prices

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
# A config that names `item` has chosen what describes a product. A platform still says what is one, and for sale.
_DESCRIPTIVE_KEYS = "text", "category", "price", "image"


@dataclass(frozen=True)
class Catalogue:
    products: list[Product]  # in the file's order
    ids: dict[str, set[str]]  # each ID of the file, and the products that it may mean
    titles: Titles

    def candidates(self, spelling: str) -> set[str]:
        """The products that an event's ID may mean."""
        return self._index.candidates(spelling) or self._by_folded_id.get(spelling.casefold(), set())

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex((), self.ids)

    @cached_property
    def _by_folded_id(self) -> dict[str, set[str]]:
        by_folded_id: dict[str, set[str]] = defaultdict(set)
        for spelling, items in self.ids.items():
            by_folded_id[spelling.casefold()] |= items
        return by_folded_id


def read_catalogue(
    connection: Connection, settings: ItemsFile, merge: Collection[Merge], project: Path, tally: Tally
) -> Catalogue:
    """Rejected rows and notes go to `tally`; the caller ends with `tally.finish()`."""
    wanted = _columns(settings) if settings.item else header_hints(PRODUCT_EXPORTS)
    tables = open_tables(settings.files(project), settings, wanted)
    table = tables[0]
    export = recognise(PRODUCT_EXPORTS, table) if settings.detect_platform else None
    settings = _with_defaults(settings, export, table) if export else settings
    if settings.item is None:
        raise DataError(f"Set `item` in `items` to the ID column of {table.name}: {table.listed_columns}.")
    own_rules = filters(settings.keep, settings.drop, "item")
    rules = own_rules + (export.filters(table, list(settings.keep)) if export else [])
    rows = _read_rows(connection, tables, settings, export, rules, tally)
    if export and export.tidy:
        export.tidy(rows, settings.item)
    if own_rules and rows:
        tally.notes += _prefer_offered_rows(connection, rows, settings, table.name)
    stock = Stock(settings, table) if settings.in_stock else None
    variants = gather(rows, settings, stock, tally.rejects)
    if not variants.rows:
        tally.finish()
        raise DataError(f"{table.name} has a header but no products. Export it again, or correct `path` in `items`.")
    if export:
        tally.notes.append(f"{table.name} is read as an export of {export.name}.")
    elif further := variants.further_rows:
        tally.notes.append(
            f"Rows of {table.name} repeat an ID ({further:,}); each value comes from the first row that has it."
        )

    prices = _read_prices(variants.rows, settings, table.name, tally)
    inherited = [*settings.descriptive_columns, *(rule.column for rule in rules)]
    for group, items in variants.groups.items():
        for item in items if group in variants.rows else ():
            variants.rows[item].inherit(variants.rows[group], inherited)
    offered = _offered(connection, variants, rules, settings, table.name)
    by_id = describe(variants.rows, settings)
    for product in by_id.values():
        product.offered = offered[product.item_id]
        product.price = prices.get(product.item_id)
        product.in_stock = stock.by_item.get(product.item_id) if stock else None

    products = _merge_variants(by_id, variants, tally) if "variants" in merge else _separate_variants(by_id, variants)
    if "same_text" in merge:
        products, notes = merge_same_text(products, settings)
        tally.notes += notes
    tally.notes += _offer_notes(products, rules, table.name)
    tally.notes += stock.notes([one.in_stock for one in products], tally.rejects.max_rejected) if stock else []
    return _indexed(products, variants, settings)


def _with_defaults(settings: ItemsFile, export: ProductExport, table: Table) -> ItemsFile:
    """Complete the settings of a platform's export."""
    usual = export.config_keys(table)
    defaults = {key: value for key, value in usual.items() if not (settings.item and key in _DESCRIPTIVE_KEYS)}
    complete = ItemsFile.model_validate(defaults | settings.model_dump(exclude_defaults=True))
    item = find_column(table, str(complete.item))
    group = complete.group and find_column(table, complete.group)
    # Whichever of its IDs the config names, the others are understood too.
    ids = [*settings.alias, *export.found(table, "item"), *export.found(table, "alias")]
    aliases = tuple(name for name in dict.fromkeys(ids) if name not in (item, group))
    return complete.model_copy(update={"alias": aliases, "group": None if group == item else complete.group})


def _columns(settings: ItemsFile) -> list[str]:
    names = [settings.item, *settings.alias, settings.group, *settings.descriptive_columns, *settings.price]
    return list(filter(None, [*names, settings.in_stock, *settings.keep, *settings.drop]))


def _read_rows(
    connection: Connection,
    tables: list[Table],
    settings: ItemsFile,
    export: ProductExport | None,
    rules: list[Filter],
    tally: Tally,
) -> list[Row]:
    names = [*_columns(settings), *(rule.column for rule in rules)]
    if export:
        names += [name for key in export.columns for name in export.found(tables[0], key)]
        names += found_columns(tables[0], export.tidy_columns)
    places = Places(tables[0], names)
    aliases = {f"cell_{number}": column for number, column in enumerate(places.columns)}
    numbers = [f"cell_{places[name]}" for name in (*settings.price, *(rule.column for rule in rules if rule.compares))]
    lists = [f"cell_{places[name]}" for name in (*settings.alias, *settings.category, *settings.attributes)]
    load(connection, "catalogue", tables, aliases, tally, numbers=numbers, lists=lists)
    loaded = connection.execute(f"SELECT source, position, {', '.join(aliases)} FROM catalogue ORDER BY serial")
    rows = [Row(places, cells, source, position) for source, position, *cells in loaded.fetchall()]
    connection.execute("DROP VIEW catalogue; DROP TABLE catalogue_rows")
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1].cells), "")):
        total = rows.pop()
        tally.notes.append(f"Row {total.position:,} of {total.source} is a total, not a product, and was skipped.")
    return rows


def _read_prices(rows: dict[str, Row], settings: ItemsFile, name: str, tally: Tally) -> dict[str, float]:
    """Each item's first price. The columns are of one file, so they share their decimal mark."""
    columns = f"{listed(settings.price)} of {name}"
    texts = {row[column] for row in rows.values() for column in settings.price} - {""}
    decimal = settings.decimal or find_decimal_mark(texts, parse_price, columns)
    prices = {text: parse_price(text, decimal) for text in texts}
    if unread := unreadable_prices(prices):
        example = listed([min(unread)])
        tally.notes.append(f"Cells of {columns} like {example} ({len(unread):,} distinct) were taken as no price.")
    found = ((item, prices.get(row[column])) for column in reversed(settings.price) for item, row in rows.items())
    return {item: price for item, price in found if price}


def _prefer_offered_rows(connection: Connection, rows: list[Row], settings: ItemsFile, name: str) -> list[str]:
    """Of an ID's rows, such as one for each size or market, those that pass give its cells and its stock.

    Return notes on the values of `keep` and `drop` that match no row.
    """
    column = str(settings.item)
    rules = filters(settings.keep, settings.drop, "row")
    judged = [row for row in rows if row[column] and any(row[one.column] for one in rules)]
    passes = dict(zip(rows, map(all, _passing(connection, rows, rules, settings, name)), strict=True))
    offered = {row[column] for row in judged if passes[row]}
    withdrawn = {row for row in judged if not passes[row] and row[column] in offered}
    for row in withdrawn if settings.in_stock else ():
        row[str(settings.in_stock)] = ""
    rows.sort(key=withdrawn.__contains__)
    return [note for rule in rules for note in rule.unmatched_notes(connection, "offers", is_personal=False)]


def _offered(
    connection: Connection, variants: Variants, rules: list[Filter], settings: ItemsFile, name: str
) -> dict[str, bool]:
    """Where a parent leaves a cell empty, such as its price, its variants decide."""
    rows = variants.rows
    verdicts = dict(zip(rows, _passing(connection, list(rows.values()), rules, settings, name), strict=True))
    offered = {item: all(own) for item, own in verdicts.items()}
    for group, items in variants.groups.items():
        if group in rows and group not in items:
            offered[group] = all(
                any(verdicts[item][number] for item in ([group] if rows[group][rule.column] else items))
                for number, rule in enumerate(rules)
            )
    return offered


def _passing(
    connection: Connection, rows: Sequence[Row], rules: list[Filter], settings: ItemsFile, name: str
) -> list[tuple[bool, ...]]:
    """Whether each row passes each rule. The table `offers` stays, with the cells that they looked at."""
    if not rules:
        return [()] * len(rows)
    cells = {rule.alias: pa.array([row.as_written(rule.column) or None for row in rows], pa.string()) for rule in rules}
    comparisons = [rule for rule in rules if rule.compares]
    numbers = {rule.numbers.alias: cells[rule.alias] for rule in comparisons}
    stored = ", ".join([*cells, *(rule.numbers.stored_sql() for rule in comparisons)])
    connection.register("offer_cells", pa.table(cells | numbers))
    connection.execute(f"CREATE OR REPLACE TABLE offers AS SELECT {stored} FROM offer_cells")
    for rule in comparisons:
        rule.read_numbers(connection, "offers", "offers", settings.decimal, name)
    return connection.execute(
        f"SELECT {', '.join(rule.passes() for rule in rules)} FROM offers ORDER BY rowid"
    ).fetchall()


def _merge_variants(by_id: dict[str, Product], variants: Variants, tally: Tally) -> list[Product]:
    replacements: dict[str, Product] = {}
    for group, items in variants.groups.items():
        product = merged(group, [by_id[item] for item in items], None if group in items else by_id.get(group))
        replacements |= dict.fromkeys(product.variant_ids, product)
    if count := sum(map(len, variants.groups.values())):
        tally.notes.append(f"Variants ({count:,}) joined their products ({len(variants.groups):,}).")
    return list({one.item_id: one for one in (replacements.get(item, own) for item, own in by_id.items())}.values())


def _separate_variants(by_id: dict[str, Product], variants: Variants) -> list[Product]:
    for group, items in variants.groups.items():
        for item in items if group in by_id and group not in items else ():
            by_id[item].offered &= by_id[group].offered
            by_id[item].price = by_id[item].price or by_id[group].price
    return list(by_id.values())


def _offer_notes(products: list[Product], rules: list[Filter], name: str) -> list[str]:
    hidden = [product.shown_id for product in products if not product.offered]
    columns = listed(list(dict.fromkeys(rule.column for rule in rules)))
    if len(hidden) == len(products):
        raise DataError(
            f"By {columns}, none of the products of {name} is offered. If they can be bought all the same, list "
            "the values to accept under `keep` in `items`."
        )
    if not hidden:
        return []
    return [
        f"By {columns}, {len(hidden):,} of {len(products):,} products are not offered, such as {listed(hidden[:3])}."
    ]


def _indexed(products: list[Product], variants: Variants, settings: ItemsFile) -> Catalogue:
    product_of = {item: one.item_id for one in products for item in (one.item_id, *one.variant_ids)}
    ids = {group: {product_of[items[0]]} for group, items in variants.groups.items() if items[0] in product_of}
    ids |= {alias: {product_of[item] for item in items} for alias, items in variants.aliases.items()}
    ids |= {item: {product} for item, product in product_of.items()}
    titles = [(row[column], product_of[item]) for column in settings.text[:1] for item, row in variants.rows.items()]
    return Catalogue(products, ids, Titles(titles))
