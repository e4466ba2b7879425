"""Proposes which of a catalogue's rows are one product, and which can be bought."""

import re
from pathlib import Path
from typing import Any

from windowshop.storage.autoconfig.description import propose_description, propose_price
from windowshop.storage.autoconfig.proposal import Proposal
from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.sources.shop import column_names as names
from windowshop.storage.sources.shop.catalogue.stock import is_in_stock
from windowshop.storage.sources.shop.platforms.base import one_or_list
from windowshop.storage.tables.table import listed, simplified
from windowshop.storage.tables.values.ids import canonical_id

# Simplified cells.
_NO = "0 f false no n nein"
_YES = "1 t true yes y ja"
_OFFERED = f"{_YES} active published publish enabled visible live public catalog search catalogsearch aktiv"
_NOT_OFFERED = (
    f"{_NO} draft archived hidden disabled inactive private pending unpublished unlisted deleted trash discontinued "
    "blocked inaktiv entwurf gesperrt"
)
_MOST_VARIANTS = 100  # of a product, on average
_DATE = re.compile(r"\d{4}|\d[-/.]\d+[-/.]\d")


def propose_catalogue(proposal: Proposal, sample: Sample, project: Path) -> None:
    """`item` is set already."""
    items = proposal.keys("items")
    if sample.platform:
        usual = sample.platform.config_keys(sample.table)
        ids = dict.fromkeys([items.get("alias", items["item"]), *sample.known("item"), *sample.known("alias")])
        usual["alias"] = one_or_list([name for name in ids if name not in (items["item"], usual.get("group"))])
        usual["group"] = None if usual.get("group") == items["item"] else usual.get("group")
        items |= {key: value for key, value in usual.items() if value not in (None, []) and key != "item"}
    else:
        _propose_ids(items, sample)
        _propose_status(proposal, sample)
    if "group" in items:
        proposal.comments["items.group"] = "Rows that share this cell, or name their parent in it, are one product."
    propose_price(proposal, "items", sample)
    propose_description(proposal, "items", sample, project)
    if "in_stock" not in items:
        _propose_stock(proposal, sample)
    if "in_stock" in items:
        proposal.comments["items.in_stock"] = "Products that are out of stock are not recommended."


def _propose_ids(items: dict[str, Any], sample: Sample) -> None:
    groups = sample.named(names.GROUP)
    count = len(set(sample.values[items["item"]]))
    groups += [
        column
        for column in sample.named(names.GROUP_OF_VARIANTS)
        if count / _MOST_VARIANTS <= len(set(sample.values[column])) < len(sample.values[column])
        and (items["item"] in sample.named(names.VARIANT) or len(set(sample.values[column])) < count)
    ]
    groups = [column for column in groups if column != items["item"]][:1]
    aliases = sample.named(names.ALIAS)
    if groups:  # it may name the parent by its row's number
        parents = set(sample.values[groups[0]])
        aliases += [column for column in sample.named("id productid") if parents.intersection(sample.values[column])]
    if aliases := [column for column in aliases if column not in (items["item"], *groups)]:
        items["alias"] = one_or_list(aliases)
    if groups:
        items["group"] = groups[0]


def _propose_status(proposal: Proposal, sample: Sample) -> None:
    """Where it can be, what is kept is listed, since today's export may happen to have no drafts."""
    rules: dict[str, dict[str, object]] = {"keep": {}, "drop": {}}
    for column in sample.named(f"{names.STATUS} {names.HIDDEN}"):
        hides = column in sample.named(names.HIDDEN)
        meanings = {cell: _is_offered(cell, hides=hides) for cell in dict.fromkeys(sample.values[column])}
        good, bad, unknown = ([cell for cell in meanings if meanings[cell] is one] for one in (True, False, None))
        empty = [""] if sample.filled(column) < 1 else []
        if any(map(_DATE.search, unknown)):  # of its publication, or its withdrawal
            if empty:
                rules["keep" if hides else "drop"][column] = ""
        elif any(canonical_id(cell).isdigit() for cell in unknown):
            proposal.comments["items.keep"] = (
                f'"{column}" holds the codes {listed(sorted(meanings)[:8])}. List those to offer under `keep`.'
            )
        elif good or (empty and not unknown):  # an unknown word may be "sale"
            rules["keep"][column] = one_or_list(good + unknown + empty)
        elif bad and unknown:
            rules["drop"][column] = one_or_list(bad)
    for key, which in ("keep", "The other"), ("drop", "These"):
        if rules[key]:
            proposal.keys("items")[key] = rules[key]
            said = f"{which} products are understood in a session, and never offered."
            proposal.comments[f"items.{key}"] = f"{said} {proposal.comments.get(f'items.{key}', '')}"


def _is_offered(cell: str, *, hides: bool) -> bool | None:
    """What a cell says, in a column such as `status` or, with `hides`, such as `archived`."""
    word = simplified(canonical_id(cell))
    if hides:
        return True if word in _NO.split() else False if word in _YES.split() else None
    if cell.startswith("-") or word == "2" or word.startswith("not") or word in _NOT_OFFERED.split():
        return False
    return True if word in _OFFERED.split() else False if is_in_stock(cell) is False else None


def _propose_stock(proposal: Proposal, sample: Sample) -> None:
    for column in sample.named(names.STOCK):
        meanings = {cell: is_in_stock(cell) for cell in dict.fromkeys(sample.values[column])}
        unclear = [cell for cell, meaning in meanings.items() if meaning is None]
        if not unclear and any(meanings.values()):
            proposal.keys("items")["in_stock"] = column
            return
        if unclear:
            proposal.comments.setdefault(
                "items.in_stock",
                f'"{column}" holds {listed(unclear[:5])}. To leave out what is sold out, add in_stock = "{column}", '
                "and list the values that mean so in out_of_stock.",
            )
