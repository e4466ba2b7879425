"""A product as a shop has it, and when several IDs are one product."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import TypeVar

import pyarrow as pa

from windowshop.storage.schemas import LISTING, PRODUCTS
from windowshop.storage.sources.shop import column_names
from windowshop.storage.sources.shop.categories import as_path, find_separator, split_categories
from windowshop.storage.sources.shop.image_template import MOST_PHOTOS
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.sources.shop.settings import ShopTable
from windowshop.storage.tables.table import LIST_SEPARATOR, simplified
from windowshop.storage.tables.values.text import plain_text

# A text that more IDs share, or texts that more share on average, are no product's name.
MOST_IDS_OF_A_TEXT = 100
MOST_IDS_ON_AVERAGE = 20

T = TypeVar("T")


@dataclass(slots=True)
class Product:
    item_id: str
    shown_id: str
    text: str | None = None
    title: str | None = None
    images: Sequence[str] = ()
    categories: Sequence[str] = ()  # models learn from the first
    attributes: Sequence[tuple[str, str]] = ()
    price: float | None = None
    in_stock: bool | None = None
    listed: bool = True
    offered: bool = True
    variant_ids: list[str] = field(default_factory=list)  # of all that were merged into it

    @property
    def image(self) -> str | None:
        return _first(self.images)


def describe(rows: dict[str, Row], settings: ShopTable) -> dict[str, Product]:
    """A product for each ID, with what its cells say of its text, categories, attributes and photo."""
    template = settings.template
    given = settings.category_separator
    separators = {
        column: find_separator({row[column] for row in rows.values()}) if given is None else given
        for column in settings.category
    }
    categories = cache(lambda column, cell: split_categories(cell, separators[column]))
    attribute = cache(lambda name, value: (name, plain_text(value)))
    products = {}
    for item, row in rows.items():
        own = [(column, value) for column in settings.attributes for value in row[column].split(LIST_SEPARATOR)]
        cells = [plain_text(row[column].replace(LIST_SEPARATOR, ", ")) for column in settings.text if row[column]]
        products[item] = Product(
            item_id=item,
            shown_id=item,
            text=_sentences(cells),
            title=next(filter(None, cells), None),
            images=template.fill({column: row[column] for column in template.columns}) if template else (),
            categories=[name for column in settings.category for name in categories(column, row[column])],
            attributes=list(dict.fromkeys(attribute(name, value) for name, value in own + row.attributes if value)),
        )
    return products


def merged(item_id: str, variants: Sequence[Product], parent: Product | None = None) -> Product:
    """The parent says whether the product is offered, and the offered variants whether it is in stock."""
    offered = [one for one in variants if one.offered]
    buyable = [one for one in offered if one.in_stock is not False]
    head = [parent] if parent else []
    described = [*head, *(offered or variants)]  # whatever the stock, so that a sale changes no text or photo
    sold = [*head, *buyable, *offered, *variants]
    has_stock = any(one.in_stock is not None for one in offered)
    return Product(
        item_id=item_id,
        shown_id=sold[0].shown_id,
        text=_first(one.text for one in [*described, *variants]),
        title=_first(one.title for one in [*described, *variants]),
        images=list(dict.fromkeys(chain.from_iterable(one.images for one in [*described, *variants])))[:MOST_PHOTOS],
        categories=list(dict.fromkeys(chain.from_iterable(one.categories for one in described))),
        attributes=list(dict.fromkeys(chain.from_iterable(one.attributes for one in described))),
        price=_first(one.price for one in sold),
        in_stock=bool(buyable) if has_stock else parent.in_stock if parent else None,
        listed=sold[0].listed,
        offered=sold[0].offered,
        variant_ids=[item for one in [*head, *variants] for item in one.variant_ids or [one.item_id]],
    )


def merge_same_text(products: list[Product], settings: ShopTable) -> tuple[list[Product], list[str]]:
    """Merge those with the same text and no differing photo. Also return notes."""
    by_text = defaultdict(list)
    for product in products:
        if product.text:
            by_text[product.text.casefold()].append(product)
    if not _names_products(settings) or sum(map(len, by_text.values())) > MOST_IDS_ON_AVERAGE * len(by_text):
        return products, []
    replacements: dict[str, Product] = {}
    for alike in by_text.values():
        for twins in _by_photo(alike) if len(alike) > 1 else ():
            if 1 < len(twins) <= MOST_IDS_OF_A_TEXT:
                product = merged(min(one.item_id for one in twins), twins)
                replacements |= {one.item_id: product for one in twins}
    if not replacements:
        return products, []
    left = {one.item_id: one for one in (replacements.get(product.item_id, product) for product in products)}
    example = " and ".join(f'"{item}"' for item in next(iter(replacements.values())).variant_ids[:2])
    note = (
        f"IDs with the same text and no differing photo are one product, such as {example}: "
        f"{len(replacements):,} became {len(replacements) - len(products) + len(left):,}."
    )
    return list(left.values()), [note]


def as_tables(products: Sequence[Product], aliases: Iterable[tuple[str, str]]) -> tuple[pa.Table, pa.Table]:
    """PRODUCTS and LISTING. `aliases` are pairs of another ID and the product's; one that means several is left out."""
    ids = [product.item_id for product in products]
    taken = set(ids)
    pairs = dict.fromkeys(aliases)
    meanings = Counter(alias for alias, _ in pairs)
    by_item = defaultdict(list)
    for alias, item in pairs:
        if meanings[alias] == 1 and alias not in taken:
            by_item[item].append(alias)
    spellings = cache(lambda category: (category, as_path(category)))

    def columns(*names: str) -> dict[str, list[object]]:
        return {name: [getattr(product, name) for product in products] for name in names}

    details = columns("item_id", "text", "price", "image", "listed", "in_stock")
    details["category"] = [_first(product.categories) for product in products]
    listing = columns("item_id", "offered", "shown_id", "attributes", "title")
    listing["aliases"] = [sorted(by_item.get(item, ())) for item in ids]
    listing["categories"] = [
        list(dict.fromkeys(chain.from_iterable(map(spellings, product.categories)))) for product in products
    ]
    return pa.table(details, schema=PRODUCTS), pa.table(listing, schema=LISTING)


def _names_products(settings: ShopTable) -> bool:
    """Products that share only a brand, a colour or a category are different products."""
    shared = {*map(simplified, settings.category + settings.attributes)}
    shared |= {*f"{column_names.BRAND} {column_names.COLOUR} {column_names.CATEGORY}".split()}
    return any(not {simplified(column), simplified(column.rpartition(".")[2])} & shared for column in settings.text)


def _by_photo(products: list[Product]) -> Iterable[list[Product]]:
    by_photo = defaultdict(list)
    for product in products:
        by_photo[product.image].append(product)
    return [products] if len(by_photo.keys() - {None}) <= 1 else by_photo.values()


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def _sentences(cells: Iterable[str]) -> str | None:
    """The cells as one text, each ended as a sentence but the last, and none said twice."""
    parts = list(dict.fromkeys(filter(None, cells)))
    return " ".join([*(part if part[-1] in ".!?:" else part + "." for part in parts[:-1]), *parts[-1:]]) or None
