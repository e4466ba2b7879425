"""Proposes the config for a shop's files, from their column names and first rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from windowshop.storage.autoconfig import column_names as names
from windowshop.storage.autoconfig.photo_folder import PHOTO_SUFFIXES, find_folder, find_template
from windowshop.storage.autoconfig.sample import Sample, read_sample, sample_times
from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.platforms import find_product_export, order_number_columns
from windowshop.storage.sources.shop.stock import STOCK_COLUMNS, is_in_stock
from windowshop.storage.tables.readers.delimited import DelimitedTable
from windowshop.storage.tables.table import listed, simplified
from windowshop.storage.tables.values.ids import canonical_id
from windowshop.storage.tables.values.numbers import find_decimal_mark
from windowshop.storage.tables.values.prices import parse_price

_EVENT_ROWS = 50_000
_CATALOGUE_ROWS = 250_000
_PREVIEW_CELLS = 200  # the cells of a column that are enough to see its kind
_MIN_OVERLAP = 0.1
_MAX_EVENT_TYPES = 50
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")


@dataclass
class Proposal:
    """`events` and `items` are the config's tables, as plain data."""

    events: dict[str, Any]
    items: dict[str, Any] | None = None
    dataset: dict[str, Any] = field(default_factory=dict)  # the keys of the data set's own table
    comments: dict[str, str] = field(default_factory=dict)  # by dotted key, which may be one to add


def propose(events: Path, items: Path | None, project: Path) -> Proposal:
    """Paths below `project` are written relative to it. A required column that cannot be found is a `DataError`."""
    log = read_sample(events, _EVENT_ROWS)
    proposal = Proposal({"path": written_path(events, project)})
    _propose_visitor(proposal, log)
    _propose_time(proposal, log)
    _propose_price(proposal, "events", log)
    if items is None:
        proposal.events["item"] = _required(log.named(names.ITEM), log, "the product's ID", "item_id")
        _propose_description(proposal, "events", log, project)
    else:
        catalogue = read_sample(items, _CATALOGUE_ROWS)
        proposal.items = {"path": written_path(items, project)}
        _propose_catalogue(proposal, proposal.items, log, catalogue, project)
    _propose_filters(proposal, log)
    return proposal


def written_path(path: Path, project: Path) -> str:
    for whole, start in ((path.absolute(), project.absolute()), (path.resolve(), project.resolve())):
        if whole.is_relative_to(start):
            return whole.relative_to(start).as_posix()
    return path.resolve().as_posix()


def _required(found: list[str], sample: Sample, what: str, usual_name: str) -> str:
    if not found:
        raise DataError(
            f"No column of {sample.table.name} looks like {what}. Its columns are: {sample.table.listed_columns}. "
            f'Rename the right one to "{usual_name}", or name it in the config yourself.'
        )
    return found[0]


def _propose_visitor(proposal: Proposal, log: Sample) -> None:
    order_numbers = map(simplified, order_number_columns(log.table))
    sessions = log.named(" ".join([names.SESSION, *order_numbers]), min_filled=0.9)
    # A column that differs on every row numbers the rows, and groups nothing.
    sessions = [column for column in sessions if len(set(log.values[column])) < len(log.values[column])]
    users = log.named(names.USER, min_filled=0.9) or log.named(names.USER)
    _required(users + sessions, log, "a visitor's or a session's ID", "user_id")
    if users:
        proposal.events["user"] = users[0]
    if sessions:
        proposal.events["session"] = sessions[0]
        proposal.comments["events.session"] = "Events that share this column are one session."


def _propose_time(proposal: Proposal, log: Sample) -> None:
    clocks = [
        column for column, cells in log.values.items() if cells and all(map(_CLOCK.fullmatch, cells[:_PREVIEW_CELLS]))
    ]
    # An ID can pass for an epoch, so a column of plain numbers needs a suggestive name.
    written = [column for column, cells in log.values.items() if cells and re.search(r"\d[-/.: ]\w+[-/.:, ]", cells[0])]
    suggestive = [column for column in log.values if re.search("time|date", simplified(column))]
    candidates = dict.fromkeys(log.named(names.TIME) + suggestive + written)
    tried = {column: sample_times(log.values[column]) for column in candidates if log.filled(column) > 0.5}
    readable = [column for column, times in tried.items() if times.readable > 0.5]
    readable.sort(key=lambda column: tried[column].readable <= 0.8)
    # An exact time is better than the date beside it, but a stray `updated_at` is not.
    exact = [column for column in log.named(names.TIME) if column in readable and tried[column].has_clock]
    column = _required(exact + readable, log, "the time of an event", "timestamp")
    separate_clock = clocks and not tried[column].has_clock
    proposal.events["time"] = [column, clocks[0]] if separate_clock else column
    if tried[column].is_ambiguous:
        proposal.comments["events.date_order"] = (
            f'A date such as "{log.values[column][0]}" can be read in two ways. Add date_order = "dmy" or "mdy".'
        )
    if "session" in proposal.events:
        return
    if separate_clock or tried[column].has_clock:
        proposal.dataset["session"] = "30m"
        proposal.comments["session"] = "A pause this long starts a new session."
    else:
        proposal.dataset["session"] = "day"
        proposal.comments["session"] = "The times are dates, so a visitor's day is a session."


def _keys(proposal: Proposal, table: str) -> dict[str, Any]:
    return proposal.items if table == "items" and proposal.items else proposal.events


def _propose_price(proposal: Proposal, table: str, sample: Sample) -> None:
    suggestive = [column for column in sample.values if "price" in simplified(column)]
    for column in sample.named(names.PRICE) + suggestive:
        if any(map(parse_price, sample.values[column][:_PREVIEW_CELLS])):
            _keys(proposal, table)["price"] = column
            try:
                if isinstance(sample.table, DelimitedTable):  # other formats store numbers as numbers
                    find_decimal_mark(set(sample.values[column][: 10 * _PREVIEW_CELLS]), parse_price, column)
            except DataError:
                proposal.comments[f"{table}.decimal"] = 'A price such as 1.250 is ambiguous. Add decimal = "." or ",".'
            return


def _propose_catalogue(
    proposal: Proposal, items: dict[str, Any], log: Sample, catalogue: Sample, project: Path
) -> None:
    export = find_product_export(catalogue.table)
    if export:
        items |= export.config_keys
        proposal.comments["items.item"] = (
            f"A {export.platform.name} export. Events may name a product's handle or a variant's SKU."
        )
        columns = [
            catalogue.table.columns[catalogue.table.index(items[key])] for key in ("item", "alias") if key in items
        ]
        ids = {items["item"]: [cell for column in columns for cell in catalogue.values[column]]}
    else:
        named = catalogue.named(names.CATALOGUE_ITEM)
        ids = {
            column: cells
            for column, cells in catalogue.values.items()
            if column in named or len(set(cells)) > 0.8 * catalogue.rows
        }
    proposal.events["item"], items["item"], overlap = _joining_columns(proposal, log, catalogue, ids)
    proposal.comments["events.item"] = f"{overlap:.0%} of the sampled events name a product of {catalogue.table.name}."
    if not export:
        _propose_price(proposal, "items", catalogue)
        _propose_description(proposal, "items", catalogue, project)
    _propose_stock(proposal, items, catalogue, export.columns.get("quantity") if export else None)


def _propose_stock(proposal: Proposal, items: dict[str, Any], catalogue: Sample, quantity: str | None) -> None:
    """`quantity` is the column that a platform's export keeps its stock in."""
    for column in catalogue.named(simplified(quantity) if quantity else STOCK_COLUMNS):
        meanings = {cell: is_in_stock(cell) for cell in dict.fromkeys(catalogue.values[column])}
        unclear = [cell for cell, meaning in meanings.items() if meaning is None]
        if not unclear and any(meanings.values()):
            items["in_stock"] = column
            proposal.comments["items.in_stock"] = "Products that are out of stock are not recommended."
            return
        if unclear:
            proposal.comments.setdefault(
                "items.in_stock",
                f'"{column}" holds {listed(unclear[:5])}. To leave out what is sold out, add in_stock = "{column}", '
                "and list the values that mean so in out_of_stock.",
            )


def _joining_columns(
    proposal: Proposal, log: Sample, catalogue: Sample, ids: dict[str, list[str]]
) -> tuple[str, str, float]:
    """The events' column and the catalogue's that share their values. Small numbers do by chance, so names count."""
    taken = [proposal.events.get(key) for key in ("user", "session", "time", "price")] + log.named(names.QUANTITY)
    known = {column: set(map(canonical_id, set(cells))) for column, cells in ids.items()}
    pairs = []
    for column, cells in log.values.items():
        counts = Counter(map(canonical_id, cells[:: 1 + len(cells) // 5000])) if column not in taken else Counter()
        for other, values in known.items():
            shared = counts.keys() & values
            overlap = sum(counts[value] for value in shared) / max(counts.total(), 1)
            hints = (
                column in log.named(names.ITEM),
                other in catalogue.named(names.CATALOGUE_ITEM),
                simplified(column) == simplified(other),
            )
            if overlap >= _MIN_OVERLAP:
                score = overlap * (1 + sum(hints) / 2 + len(values) / len(ids[other]))
                pairs.append((round(score, 1), len(shared), column, other, overlap))
    if not pairs:
        raise DataError(
            f"No column of {log.table.name} ({log.table.listed_columns}) holds the IDs of a column of "
            f"{catalogue.table.name} ({catalogue.table.listed_columns}). Check that both files are from one shop."
        )
    return max(pairs, key=lambda pair: pair[:2])[2:]


def _propose_description(proposal: Proposal, table: str, sample: Sample, project: Path) -> None:
    keys = _keys(proposal, table)
    title = names.TITLE
    category = names.CATEGORY
    if table == "items":  # among events, these are as likely the customer's name and the event's type
        title = f"{title} name"
        category = f"{category} type"
    text = [found[0] for kind in (title, names.BRAND, names.COLOUR, names.DESCRIPTION) if (found := sample.named(kind))]
    if not text and table == "items":
        text = [column for column, cells in sample.values.items() if _is_prose(cells[:_PREVIEW_CELLS])]
    if text:
        keys["text"] = text
    else:
        proposal.comments[f"{table}.text"] = "No title or description was found. Name its column to use text."
    if categories := sample.named(category, min_filled=0.5) or sample.named(category):
        keys["category"] = categories[0]
    keys |= _image_keys(sample, keys["item"], project)
    if "image" not in keys:
        proposal.comments[f"{table}.image"] = (
            f'No photos were found. Name a column of URLs, or a template such as "photos/{{{keys["item"]}}}.jpg".'
        )


def _is_prose(cells: list[str]) -> bool:
    return sum(bool(re.search(r"[^\W\d]{2} [^\W\d]{2}", cell)) for cell in cells) > len(cells) / 2


def _image_keys(sample: Sample, item: str, project: Path) -> dict[str, str]:
    like_photos = [
        column
        for column, cells in sample.values.items()
        if sum(cell.partition("?")[0].lower().endswith(PHOTO_SUFFIXES) for cell in cells[:_PREVIEW_CELLS])
        > len(cells[:_PREVIEW_CELLS]) / 2
    ]
    named = [column for column in sample.named(names.IMAGE) if column in like_photos or "/" in sample.values[column][0]]
    for column in named + like_photos:
        folder = find_folder(sample.folder, sample.values[column])
        elsewhere = {"image_folder": written_path(folder, project)} if folder and folder != sample.folder else {}
        return {"image": column, **elsewhere}
    if found := find_template(sample.folder, item, set(sample.values[item])):
        return {"image": f"{written_path(found[0], project)}/{found[1]}"}
    return {}


def _propose_filters(proposal: Proposal, log: Sample) -> None:
    events = proposal.events
    drop: dict[str, Any] = {}
    reasons = []
    kinds = [column for column in log.named(names.EVENT_TYPE) if len(set(log.values[column])) <= _MAX_EVENT_TYPES]
    for column in kinds[:1]:
        counts = Counter(log.values[column]).most_common()
        seen = ", ".join(f'"{value[:40]}" ({count / log.rows:.0%})' for value, count in counts[:12])
        proposal.comments["events.keep"] = (
            f'"{column}" holds {seen}. To use only some: keep = {{ "{column}" = ["{counts[0][0][:40]}"] }}'
        )
        if undoing := sorted(value for value, _ in counts if any(w in value.lower() for w in names.UNDOING_EVENTS)):
            drop[column] = undoing
            reasons.append("events that undo an earlier one")
    for column in log.named(names.QUANTITY)[:1]:
        if any(cell.startswith("-") for cell in log.values[column]):
            drop[column] = {"below": 0}
            reasons.append("returns, which have a negative quantity")
    marks = {re.sub(r"\d+$", "", cell) for cell in log.values.get(events.get("session", ""), [])}
    if {"", "C"} <= marks and "invoice" in simplified(events["session"]):
        drop[events["session"]] = {"prefix": "C"}
        reasons.append("cancellations, whose invoice starts with C")
    for column in (events["item"], events.get("session") or events["user"]):
        if log.filled(column) < 0.99 and column not in drop:
            drop[column] = ""
            reasons.append(f'the {1 - log.filled(column):.0%} of rows that have no "{column}"')
    if drop:
        events["drop"] = drop
        proposal.comments["events.drop"] = f"Leaves out {'; '.join(reasons)}."
    proposal.comments = {key: " ".join(comment.split()) for key, comment in proposal.comments.items()}
