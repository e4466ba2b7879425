"""A catalogue's rows, gathered by their ID, and which of those IDs are variants of one product."""

from collections import defaultdict
from dataclasses import dataclass, field

from windowshop.storage.sources.shop.catalogue.stock import Stock
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.sources.shop.settings import ItemsFile
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.table import LIST_SEPARATOR
from windowshop.storage.tables.values.ids import ROUNDED, IdIndex, is_rounded, unwrapped

NO_GROUP = "", "0"


@dataclass
class Variants:
    rows: dict[str, Row] = field(default_factory=dict)  # each cell from the first row of the ID that has it
    aliases: dict[str, set[str]] = field(default_factory=dict)  # the IDs that each may mean
    # The variants of each product that has some. Its key is in `rows` where the product has a row of its own.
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
        if not item and (row.parent or (settings.group and row[settings.group] not in NO_GROUP)):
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
    groups = _groups(rows, ids, settings.group, variants.aliases)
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
        if group and group != item:
            members[group][item] = None
    variants.groups = _without_overlaps(members)
    return variants


def _ids_in(cell: str) -> list[str]:
    """Exports put an apostrophe before a number, to keep a spreadsheet off it."""
    ids = (unwrapped(one).removeprefix("'") for one in cell.split(LIST_SEPARATOR))
    return [one for one in ids if one and not is_rounded(one)]


def _groups(rows: list[Row], ids: dict[Row, str], column: str | None, aliases: dict[str, set[str]]) -> dict[Row, str]:
    """Each variant's product: the ID of its parent's row or, where there is none, the cell that the variants share."""
    groups = {row: ids[row.parent] for row in rows if row.parent in ids and row.parent}
    cells = {row: unwrapped(row[column]) for row in rows if row not in groups} if column else {}
    cells = {row: cell for row, cell in cells.items() if cell not in NO_GROUP and not is_rounded(cell)}
    if not cells:
        return groups
    index = IdIndex(ids.values(), aliases)
    parents = {cell: min(found) for cell in set(cells.values()) if len(found := index.candidates(cell)) == 1}
    own_groups = {ids[row]: cell for row, cell in cells.items() if row in ids}
    # Where a supposed parent is in another group itself, groups and rows are numbered apart and meet by chance.
    if any(parents.get(own_groups.get(parent, cell)) != parent for cell, parent in parents.items()):
        parents = {cell: f"group {cell}" for cell in parents}
    return groups | {row: parents.get(cell, cell) for row, cell in cells.items()}


def _without_overlaps(members: dict[str, dict[str, None]]) -> dict[str, list[str]]:
    """A variant that several products list stays with the first, and a parent is nobody's variant."""
    group_of = {item: group for group in reversed(members) for item in members[group] if item not in members}
    groups = {group: [item for item in items if group_of.get(item) == group] for group, items in members.items()}
    return {group: items for group, items in groups.items() if items}
