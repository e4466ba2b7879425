"""Finds the columns by which events name the products of a catalogue."""

import re
from collections import Counter
from collections.abc import Callable

from windowshop.storage.autoconfig.proposal import Proposal, required
from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop import column_names as names
from windowshop.storage.sources.shop.catalogue.titles import Titles
from windowshop.storage.sources.shop.platforms.base import one_or_list
from windowshop.storage.tables.table import listed, simplified
from windowshop.storage.tables.values.ids import canonical_id, is_rounded

_MIN_OVERLAP = 0.1
_MIN_GAIN = 0.002  # the share of the named rows that a further column must add
_COMPARED_CELLS = 5000


def propose_join(proposal: Proposal, log: Sample, catalogue: Sample) -> None:
    ids = _id_columns(catalogue)
    pair = _best_pair(proposal, log, catalogue, ids)
    usual = catalogue.known("item")
    group = catalogue.known("group")
    joined = list(pair[1:])
    title = (catalogue.known("text") or catalogue.named(f"{names.TITLE} name"))[:1]
    # Answers are in the IDs that the shop logs, unless a platform's own ID is what holds the variants together.
    keeps_usual = usual and (usual == group or joined in ([], group, title))
    own = catalogue.named(names.CATALOGUE_ITEM, 1) if joined == title else []  # a title is no ID for answers
    item = next(iter(usual if keeps_usual else own or joined or ids), "")
    aliases = [column for column in joined if column not in (item, *group, *title)]
    id_columns = [item, *joined, *usual, *group, *catalogue.known("alias")]
    known = {_plain(cell) for column in id_columns for cell in ids.get(column, ())}
    titles = Titles([(cell, cell) for column in title for cell in catalogue.values[column]])

    def is_product(cell: str) -> bool:
        return _plain(cell) in known or bool(titles.find(cell))

    others = log.known("item") or log.named(names.TITLE)
    columns = useful_columns(log, list(dict.fromkeys([*pair[:1], *others])), is_product)
    named = [cells for cells in zip(*(log.cells[name] for name in columns), strict=True) if any(cells)]
    named = named[:: 1 + len(named) // _COMPARED_CELLS]
    overlap = sum(any(map(is_product, filter(None, cells))) for cells in named) / max(len(named), 1)
    if not item or (not pair and overlap < _MIN_OVERLAP):
        raise DataError(_cause(log, catalogue, ids))
    proposal.events["item"] = one_or_list(columns)
    proposal.keys("items").update({"item": item} | ({"alias": aliases[0]} if aliases else {}))
    proposal.comments["events.item"] = f"{overlap:.0%} of the sampled events name a product of {catalogue.table.name}."


def useful_columns(log: Sample, columns: list[str], is_product: Callable[[str], bool]) -> list[str]:
    """Those that name a product on rows where the earlier ones do not."""
    useful = []
    named: set[int] = set()
    for column in columns:
        products = set(filter(is_product, set(log.values[column])))
        rows = {row for row, cell in enumerate(log.cells[column]) if cell in products}
        if len(rows - named) > _MIN_GAIN * len(named):
            useful.append(column)
            named |= rows
    return useful


def _id_columns(catalogue: Sample) -> dict[str, list[str]]:
    """The likeliest first."""
    columns = [column for key in ("item", "alias", "group") for column in catalogue.known(key)]
    columns += catalogue.named(names.CATALOGUE_ITEM)
    columns += [column for column, cells in catalogue.values.items() if len(set(cells)) > 0.8 * catalogue.rows]
    return {column: catalogue.values[column] for column in columns}


def _best_pair(proposal: Proposal, log: Sample, catalogue: Sample, ids: dict[str, list[str]]) -> tuple[str, ...]:
    """The events' column and the catalogue's that share their values. Small numbers do by chance, so names count."""
    taken = [proposal.events.get(key) for key in ("user", "session", "time", "price")] + log.named(names.QUANTITY)
    known = {column: set(map(_plain, set(cells))) for column, cells in ids.items()}
    likely = log.known("item") + log.named(names.ITEM)
    likely_ids = catalogue.known("item") + catalogue.known("alias") + catalogue.named(names.CATALOGUE_ITEM)
    pairs = []
    for column in likely if log.known("item") else log.values:
        cells = log.values[column] if column not in taken else []
        counts = Counter(map(_plain, cells[:: 1 + len(cells) // _COMPARED_CELLS]))
        for other, values in known.items():
            shared = counts.keys() & values
            overlap = sum(counts[value] for value in shared) / max(counts.total(), 1)
            hints = column in likely, other in likely_ids, simplified(column) == simplified(other)
            if overlap >= _MIN_OVERLAP:
                score = overlap * (1 + sum(hints) / 2 + len(values) / len(ids[other]))
                pairs.append((round(score, 1), len(shared), column, other))
    return max(pairs, key=lambda pair: pair[:2])[2:] if pairs else ()


def _plain(cell: str) -> str:
    return canonical_id(cell).casefold()


def _cause(log: Sample, catalogue: Sample, ids: dict[str, list[str]]) -> str:
    """Why nothing joins."""
    ours = log.known("item") + log.named(names.ITEM)
    for sample, columns in (log, ours), (catalogue, list(ids)):
        empty = [name for name, cells in sample.values.items() if not cells and simplified(name) in names.ITEM.split()]
        if empty and not set(columns) & {*sample.named(names.CATALOGUE_ITEM), *sample.known("item")}:
            return f'"{empty[0]}" of {sample.table.name} is empty in the first {sample.rows:,} rows. Export the IDs.'
        column = required(columns, sample, "the product's ID", "item_id")
        if rounded := next(filter(is_rounded, sample.values[column]), None):
            return (
                f'A spreadsheet has rounded the IDs in "{column}" of {sample.table.name}, as in {listed([rounded])}. '
                "Export the file again, and do not save it from a spreadsheet."
            )
    logged = list(dict.fromkeys(log.values[ours[0]]))
    for column, cells in ids.items():
        for one in logged[:20]:
            if other := next((cell for cell in cells if _is_part(one, cell) or _is_part(cell, one)), None):
                return (
                    f'The IDs differ by a prefix or a suffix: "{ours[0]}" of {log.table.name} has {listed([one])} '
                    f'where "{column}" of {catalogue.table.name} has {listed([other])}. Add a column to the catalogue '
                    "that spells them as the events do."
                )
    theirs = "; ".join(f'"{column}" has {listed(cells[:2])}' for column, cells in list(ids.items())[:4])
    return (
        f'"{ours[0]}" of {log.table.name} has IDs such as {listed(logged[:3])}, and no column of '
        f"{catalogue.table.name} has them: {theirs}. Export the catalogue with the ID that the events use."
    )


def _is_part(short: str, long: str) -> bool:
    return 2 < len(short) < len(long) and short in long and bool(re.search(rf"(?<!\d){re.escape(short)}(?!\d)", long))
