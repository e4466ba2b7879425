"""A catalogue's rows, gathered by their ID, and which of those IDs are variants of one product."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from windowshop.storage.sources.shop.catalogue.stock import Stock
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.sources.shop.settings import ItemsFile
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.table import LIST_SEPARATOR
from windowshop.storage.tables.values.ids import (
    ROUNDED,
    IdIndex,
    canonical_id,
    is_rounded,
    merge_float_spellings,
    unwrapped,
)

_NO_GROUP = re.compile(r"(?:0+|-1)(?:[.,]0+)?|false|", re.IGNORECASE)
_MOST_LEVELS = 4  # such as a style, its colours and their sizes
_MOST_NESTED = 0.05  # the share of numbered parents that may have a parent themselves


@dataclass
class Variants:
    rows: dict[str, Row] = field(default_factory=dict)  # each cell from the first row of the ID that has it
    aliases: dict[str, set[str]] = field(default_factory=dict)  # the IDs that each may mean
    # The variants of each product that has some. Its key is in `rows` where the product has a row of its own,
    # and among the variants too where they are grouped under the ID of one of them.
    groups: dict[str, list[str]] = field(default_factory=dict)
    further_rows: int = 0


def gather(rows: list[Row], settings: ItemsFile, stock: Stock | None, rejects: Rejects) -> Variants:
    variants = Variants()
    column = str(settings.item)
    aliases: list[dict[str, set[str]]] = [{} for _ in settings.alias]
    ids: dict[Row, str] = {}
    for row in rows:
        others = [_ids_in(row[name]) for name in settings.alias]
        # Many shops leave a product without a SKU.
        item = unwrapped(row.as_written(column)) or next((one for cell in others for one in cell), "")
        if not item and (row.parent or (settings.group and not _NO_GROUP.fullmatch(row[settings.group]))):
            continue
        if not item:
            rejects.add(row.source, row.position, "no item", ", ".join(filter(None, row.cells)), column)
        elif is_rounded(item):
            rejects.add(row.source, row.position, ROUNDED, item, column)
        else:
            ids[row] = item
            for known, cell in zip(aliases, others, strict=True):
                for alias in cell:
                    known.setdefault(alias, set()).add(item)
    for known in reversed(aliases):  # an earlier column wins
        variants.aliases |= known
    groups = _groups(rows, ids, settings.group, aliases)
    grouped = {groups[row] for row in ids if row in groups} | {*ids.values()}

    members: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        group = groups.get(row)
        if not (item := ids.get(row, group or "")):
            continue
        if row not in ids and item in grouped and not any(row[name] for name in settings.price):
            variants.further_rows += 1  # such as an extra photo
            if item not in variants.rows:
                continue
        elif stock:
            stock.add(item, row)
        if (first := variants.rows.setdefault(item, row)) is not row:
            variants.further_rows += row in ids
            first.inherit(row, row.places.columns)
            first.attributes += row.attributes
        is_sold_itself = row in ids and (not settings.in_stock or row[settings.in_stock])
        if group and (group != item or is_sold_itself):
            members[group][item] = None
    variants.groups = _without_overlaps(members)
    return variants


def _ids_in(cell: str) -> list[str]:
    """Exports put an apostrophe before a number, to keep a spreadsheet off it."""
    ids = (unwrapped(one).removeprefix("'") for one in cell.split(LIST_SEPARATOR))
    return [one for one in ids if one and not is_rounded(one)]


def _groups(
    rows: list[Row], ids: dict[Row, str], column: str | None, aliases: list[dict[str, set[str]]]
) -> dict[Row, str]:
    """Each variant's product: the ID of its parent's row or, where there is none, the cell that the variants share."""
    groups = {row: ids[row.parent] for row in rows if row.parent in ids and row.parent}
    cells = {row: unwrapped(row[column]) for row in rows if row not in groups} if column else {}
    spellings = merge_float_spellings(
        cell for cell in set(cells.values()) if not _NO_GROUP.fullmatch(cell) and not is_rounded(cell)
    )
    cells = {row: spellings[cell] for row, cell in cells.items() if cell in spellings}
    if not cells:
        return groups
    own_groups = {ids[row]: cell for row, cell in cells.items() if row in ids}
    parents = _parents({*spellings.values()}, [{item: {item} for item in ids.values()}, *aliases], own_groups)
    return groups | {row: parents.get(cell, cell) for row, cell in cells.items()}


def _parents(cells: set[str], columns: list[dict[str, set[str]]], own_groups: dict[str, str]) -> dict[str, str]:
    """The topmost row that each group's cell names, by any of the `columns` of IDs."""

    def nested(parents: dict[str, str]) -> list[str]:
        return [cell for cell, parent in parents.items() if parents.get(own_groups.get(parent, cell)) != parent]

    readings = [
        {cell: min(found) for cell in cells if len(found := index.candidates(cell)) == 1}
        for index in (IdIndex((), known) for known in columns)
    ]
    # One row's SKU may be another's number, so the column that explains the most cells counts.
    readings.sort(key=lambda reading: len(nested(reading)) - len(reading))
    parents = {cell: parent for reading in reversed(readings) for cell, parent in reading.items()}
    # Where many supposed parents are in other groups, groups and rows are numbered apart and meet by chance.
    if sum(canonical_id(cell).isdigit() for cell in nested(parents)) > _MOST_NESTED * len(parents):
        return {cell: f"group {cell}" for cell in parents}
    above = {item: parents.get(cell, cell) for item, cell in own_groups.items()}
    for _ in range(_MOST_LEVELS):
        parents = {cell: above.get(parent, parent) for cell, parent in parents.items()}
    return parents


def _without_overlaps(members: dict[str, dict[str, None]]) -> dict[str, list[str]]:
    """A variant that several products list stays with the first, and a parent is no other product's variant."""
    members = {group: items for group, items in members.items() if items.keys() != {group}}
    group_of = {item: group for group in reversed(members) for item in members[group]}
    group_of |= {group: group for group in members}
    groups = {group: [item for item in items if group_of[item] == group] for group, items in members.items()}
    return {group: sorted(items, key=group.__ne__) for group, items in groups.items() if items}
