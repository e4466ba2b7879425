"""Proposes the columns that describe a product, in either table."""

import re
from pathlib import Path

from windowshop.storage.autoconfig.photo_folder import PHOTO_SUFFIXES, find_folder, find_template
from windowshop.storage.autoconfig.proposal import PREVIEW_CELLS, Proposal, written_path
from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop import column_names as names
from windowshop.storage.sources.shop.categories import find_separator
from windowshop.storage.sources.shop.platforms.base import one_or_list
from windowshop.storage.tables.readers.delimited import DelimitedTable
from windowshop.storage.tables.table import simplified
from windowshop.storage.tables.values.numbers import find_decimal_mark
from windowshop.storage.tables.values.prices import parse_price

_OTHER_PRICE = re.compile("cost|purchase|wholesale|compare|old|original|total")  # than the one that a shopper sees


def propose_price(proposal: Proposal, table: str, sample: Sample) -> None:
    suggestive = [column for column in sample.values if "price" in simplified(column)]
    suggestive.sort(key=lambda column: bool(_OTHER_PRICE.search(simplified(column))))
    candidates = dict.fromkeys(sample.known("price") + sample.named(names.PRICE) + suggestive)
    prices = [column for column in candidates if any(map(parse_price, sample.values[column][:PREVIEW_CELLS]))]
    if not prices:
        return
    columns = prices[:1]
    if table == "items":
        sale = [column for column in sample.values if simplified(column) in names.SALE_PRICE.split()]
        columns = sale[:1] + [column for column in prices if column not in sale][:1]
    proposal.keys(table).setdefault("price", one_or_list(columns))
    try:
        if isinstance(sample.table, DelimitedTable):  # other formats store numbers as numbers
            cells = {cell for column in columns for cell in sample.values[column][: 10 * PREVIEW_CELLS]}
            find_decimal_mark(cells, parse_price, columns[0])
    except DataError:
        proposal.comments[f"{table}.decimal"] = 'A price such as 1.250 is ambiguous. Add decimal = "." or ",".'


def propose_description(proposal: Proposal, table: str, sample: Sample, project: Path) -> None:
    """What a platform's layout says goes before what the names suggest."""
    keys = proposal.keys(table)
    title = names.TITLE
    category = names.CATEGORY
    if table == "items":  # among events, these are as likely the customer's name and the event's type
        title = f"{title} name"
        category = f"{category} type"

    def firsts(*kinds: str) -> list[str]:
        return [found[0] for kind in kinds if (found := sample.named(kind))]

    text = sample.known("text") or firsts(title, names.BRAND, names.COLOUR, names.DESCRIPTION)
    if not text and table == "items":
        text = [column for column, cells in sample.values.items() if _is_prose(cells[:PREVIEW_CELLS])]
    if text:
        keys.setdefault("text", text)
    else:
        proposal.comments[f"{table}.text"] = "No title or description was found. Name its column to use text."
    if categories := sample.known("category") or (sample.named(category, 0.5) or sample.named(category))[:1]:
        keys.setdefault("category", one_or_list(categories))
        # Other formats may store a list as a list, which the sample shows with commas.
        is_text = len(categories) == 1 and isinstance(sample.table, DelimitedTable)
        if is_text and (separator := find_separator(set(sample.values[categories[0]]))):
            keys.setdefault("category_separator", separator)
    if attributes := sample.known("attributes") or firsts(names.BRAND, names.COLOUR, *names.OTHER_ATTRIBUTES):
        keys.setdefault("attributes", one_or_list(attributes))
    item = keys["item"] if isinstance(keys["item"], str) else keys["item"][0]
    if not sample.known("image"):
        keys |= _image_keys(sample, item, project)
    if "image" not in keys:
        proposal.comments[f"{table}.image"] = (
            f'No photos were found. Name a column of URLs, or a template such as "photos/{{{item}}}.jpg".'
        )


def _is_prose(cells: list[str]) -> bool:
    return sum(bool(re.search(r"[^\W\d]{2} [^\W\d]{2}", cell)) for cell in cells) > len(cells) / 2


def _image_keys(sample: Sample, item: str, project: Path) -> dict[str, str]:
    like_photos = [
        column
        for column, cells in sample.values.items()
        if sum(cell.partition("?")[0].lower().endswith(PHOTO_SUFFIXES) for cell in cells[:PREVIEW_CELLS])
        > len(cells[:PREVIEW_CELLS]) / 2
    ]
    starts = {column: "".join(cells[:PREVIEW_CELLS]) for column, cells in sample.values.items()}
    named = [column for column in sample.named(names.IMAGE) if column in like_photos or "/" in starts[column]]
    for column in named + like_photos:
        folder = find_folder(sample.folder, sample.values[column])
        if sample.platform and not folder and "//" not in starts[column]:
            continue  # the files are on the platform's server
        elsewhere = {"image_folder": written_path(folder, project)} if folder and folder != sample.folder else {}
        return {"image": column, **elsewhere}
    if found := find_template(sample.folder, item, set(sample.values[item])):
        return {"image": f"{written_path(found[0], project)}/{found[1]}"}
    return {}
