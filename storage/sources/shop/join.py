"""Finds the product that each spelling of an item in the events means."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from windowshop.storage.sources.shop.catalogue.read import Catalogue
from windowshop.storage.sources.shop.events.log import EventLog
from windowshop.storage.sources.shop.products import Product, describe, merge_same_text
from windowshop.storage.sources.shop.rows import Places, Row
from windowshop.storage.sources.shop.settings import ShopSettings
from windowshop.storage.store.database import Connection
from windowshop.storage.tables.table import LIST_SEPARATOR
from windowshop.storage.tables.values.ids import (
    ROUNDED,
    canonical_id,
    is_rounded,
    merge_float_spellings,
    restore_leading_zeros,
    unwrapped,
)
from windowshop.storage.tables.values.nulls import NULL_WORDS


@dataclass
class Join:
    """What became of each spelling."""

    events: dict[str, int]  # commonest first; 0 for one that only lists hold
    ids: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)

    def count(self, spellings: list[str]) -> int:
        return sum(self.events[spelling] for spelling in spellings)

    def store(self, connection: Connection) -> None:
        """Create the table `spellings`, which gives each `item` of the log its `item_id` or its `item_fault`."""
        columns = [list(self.events), *([known.get(one) for one in self.events] for known in (self.ids, self.faults))]
        table = pa.table([pa.array(column, pa.string()) for column in columns], names=["item", "item_id", "item_fault"])
        connection.execute("DROP TABLE IF EXISTS spellings")
        connection.from_arrow(table).create("spellings")

    def aliases(self, catalogue: Catalogue | None) -> Iterator[tuple[str, str]]:
        """Each ID that training understands, with its product, so that serving understands it too."""
        known = catalogue.ids if catalogue else {}
        exact = [(alias, item) for alias, items in known.items() for item in items]
        logged = [(cell, item) for one, item in self.ids.items() for cell in _cells(one) if cell not in known]
        yield from exact + logged
        # A log that drops leading zeros will do so for the products that it has not named yet.
        if catalogue and any(catalogue.candidates(cell) for cell, _ in logged):
            yield from ((plain, item) for alias, item in exact if (plain := canonical_id(alias)) not in known)


def join_events(connection: Connection, catalogue: Catalogue | None) -> Join:
    counts = "SELECT item, count(*) FROM log WHERE fault IS NULL GROUP BY 1 ORDER BY 2 DESC, 1"
    join = Join(dict(connection.execute(counts).fetchall()))
    if not catalogue:  # a shopper may come from the page of a product that only lists have named so far
        listed = connection.execute("SELECT DISTINCT item FROM loaded WHERE is_list AND item IS NOT NULL ORDER BY 1")
        join.events |= {item: 0 for (item,) in listed.fetchall() if item not in join.events}
    for spelling in join.events:
        cells = _cells(spelling)
        found = _candidates(catalogue, cells) if catalogue else set()
        if len(found) == 1:
            (join.ids[spelling],) = found
        elif found:
            join.faults[spelling] = "the item may be several products of the catalogue"
        elif "\n" in cells[0]:
            join.faults[spelling] = "stray quotes run the item over several lines"
        elif is_rounded(cells[0]):
            join.faults[spelling] = ROUNDED
        elif not unwrapped(cells[0]) or (spelling.lower() in NULL_WORDS and spelling != "NA"):
            join.faults[spelling] = "no item"
        else:
            join.unmatched.append(spelling)
    firsts = [_cells(spelling)[0] for spelling in join.unmatched]
    ids = merge_float_spellings(firsts) | restore_leading_zeros(firsts, join.ids)
    join.ids |= {spelling: ids[first] for spelling, first in zip(join.unmatched, firsts, strict=True)}
    join.store(connection)
    return join


def products_from_events(
    connection: Connection, shop: ShopSettings, log: EventLog, join: Join
) -> tuple[list[Product], list[str]]:
    """The products that no catalogue lists, and notes. Where IDs turn out to be one product, `join` follows."""
    items = list(dict.fromkeys(join.ids[spelling] for spelling in join.unmatched))  # the commonest is shown
    if shop.items:
        return [Product(item, item, listed=False, offered=False) for item in sorted(items)], []
    places = Places(log.table, [*log.descriptions.values(), shop.events.item[0]])
    rows = {item: Row(places, [None] * len(places.columns)) for item in items}
    for alias, column in log.descriptions.items():
        # The commonest cell, and not the latest, which on a line that corrects the stock may say "damaged".
        query = f"""SELECT item_id, arg_max({alias}, (events, latest)) FROM (
            SELECT item_id, {alias}, count(*) AS events, (max(machine_time), max(serial)) AS latest
            FROM loaded JOIN spellings USING (item)
            WHERE (kept OR is_list) AND {alias} IS NOT NULL AND item_id IS NOT NULL GROUP BY ALL) GROUP BY 1"""
        for item, cell in connection.execute(query).fetchall():
            rows[item][column] = cell
    for item, row in rows.items():
        if shop.events.item[0] not in shop.events.text:
            row[shop.events.item[0]] = item
    products = list(describe(rows, shop.events).values())
    notes: list[str] = []
    if "same_text" in shop.merge:
        products, notes = merge_same_text(products, shop.events)
        product_of = {item: product.item_id for product in products for item in product.variant_ids}
        join.ids = {spelling: product_of.get(item, item) for spelling, item in join.ids.items()}
        join.store(connection)
    return sorted(products, key=lambda product: product.item_id), notes


def _cells(spelling: str) -> list[str]:
    return spelling.split(LIST_SEPARATOR)


def _candidates(catalogue: Catalogue, cells: list[str]) -> set[str]:
    """By the first cell that names one product, as an ID or else as a title."""
    by_id = [catalogue.candidates(cell) for cell in cells]
    if certain := [found for found in by_id if len(found) == 1]:
        return certain[0]
    return next(filter(None, [*map(catalogue.titles.find, cells), *by_id]), set())
