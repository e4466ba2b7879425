"""What the page's explorer searches and shows: the served model's lists, and the products in them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.sessions import Indices
from windowshop.models.placements.explanations import Explanation, explanation
from windowshop.models.query import Placement
from windowshop.models.saved_model import Recommendations, SavedModel
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.report.thumbnails import thumbnails
from windowshop.pipelines.report.wording import price
from windowshop.pipelines.steps.features.item_features import current_features
from windowshop.pipelines.steps.features.photos import usable_pictures
from windowshop.pipelines.steps.models.gate.export import DETAILS, present_listing
from windowshop.pipelines.steps.tables import read_items, read_shop_table
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.history import catalogue_of
from windowshop.storage.store.registry import short_hash

FOR_A_PRODUCT: tuple[Placement, ...] = "next", "together", "similar"
LIST_LENGTH = 6
REASONS = 2  # the strongest of each product
SEARCHABLE = 20_000  # products that can be found, though they may have no lists
TITLE_CHARACTERS = 300  # a longer one is a description
DETAIL_CHARACTERS = 48

Entries = list[tuple[int, int]]  # of one list: a product and its reasons, each by its number


@dataclass(frozen=True)
class Explorer:
    """Products are numbered from the best seller down. The page's script reads these fields."""

    ids: list[str]
    aliases: list[list[str] | None]
    titles: list[str | None]
    details: list[str | None]  # how the text goes on after the title, or else the category
    prices: list[str | None]
    sold_out: list[int]
    photos: dict[int, str]  # only of products that have lists or are in one
    lists: dict[Placement, list[Entries]]  # for each of the first products
    trending: Entries
    reasons: list[str]
    offered: int  # in the whole catalogue


def explore(data: Dataset, model: SavedModel, folder: Path) -> Explorer:
    catalogue = model.recommender.catalogue
    best_first = model.placements.sales.best_first
    offered = best_first[catalogue.offered[best_first]].tolist()
    held = offered[: data.run.report_products]
    numbers = {row: number for number, row in enumerate(offered[:SEARCHABLE])}
    reasons: dict[str, int] = {}
    pictured = set(range(len(held)))

    def entries(found: Recommendations) -> Entries:
        products = [numbers.setdefault(model.listing.rows[item], len(numbers)) for item in found]
        pictured.update(products)
        texts = [reasons.setdefault(_in_words(own), len(reasons)) for own in found.reasons or []]
        return list(zip(products, texts, strict=True))

    sessions = [[catalogue.shown_ids[row]] for row in held]
    lists = {
        placement: list(map(entries, model.recommend_each(sessions, LIST_LENGTH, placement=placement, explain=True)))
        for placement in FOR_A_PRODUCT
    }
    trending = entries(model.recommend([], LIST_LENGTH, placement="trending", explain=True))

    rows = np.array(list(numbers), dtype=np.int64)
    products = _products(data, catalogue, folder, rows)
    shown = sorted(pictured)
    photos = thumbnails(
        data, *products.select(["photo", "location"]).take(pa.array(shown, "int64")).to_pydict().values()
    )
    names = list(map(_name, *products.select(["title", "text", "category"]).to_pydict().values()))

    def listing(column: str) -> list[Any]:
        return catalogue.listing[column].take(rows).to_pylist() if column in catalogue.listing else [None] * len(rows)

    return Explorer(
        ids=[catalogue.shown_ids[row] for row in numbers],
        aliases=[
            sorted({catalogue.ids[row], *(others or ())} - {catalogue.shown_ids[row]}) or None
            for row, others in zip(numbers, listing("aliases"), strict=True)
        ],
        titles=[title for title, _ in names],
        details=[detail for _, detail in names],
        prices=[None if amount is None else price(amount) for amount in listing("price")],
        sold_out=[number for number, in_stock in enumerate(listing("in_stock")) if in_stock is False],
        photos={number: photo for number, photo in zip(shown, photos, strict=True) if photo},
        lists=lists,
        trending=trending,
        reasons=list(reasons),
        offered=len(offered),
    )


def read_titles(data: Dataset) -> pa.ChunkedArray:
    """For each item. Only a shop tells a title from the rest of the text."""
    texts = read_items(data, "text")["text"]
    listing = read_shop_table(data, "listing", "title")
    return texts if listing is None else pc.coalesce(listing["title"], texts)


def _products(data: Dataset, catalogue: Catalogue, folder: Path, rows: Indices) -> pa.Table:
    """For these rows of the served catalogue. While a new one is held back, the model has what that has lost."""
    ids = pa.array(catalogue.ids).take(rows)
    items = read_items(data, "text", "category", "image")
    items = items.append_column("title", read_titles(data)).append_column("photo", usable_pictures(data))
    places = rows_in(present_listing(data), ids)
    found = items.take(pa.array(places, mask=places < 0))
    columns = {name: found[name] for name in ("title", "text", "category", "photo")}
    # Where no model reads photos none is stored, but a local one can still be shown.
    columns["location"] = found["image"] if data.features.image == OFF else pa.nulls(len(found), pa.string())
    if catalogue_of(folder) != short_hash(current_features(data).catalogue) and (folder / DETAILS).exists():
        noted = read_table(folder / DETAILS)
        noted = noted.take(pc.index_in(ids, noted["item_id"]))
        columns["title"] = pc.coalesce(columns["title"], noted["text"])
        columns["photo"] = pc.coalesce(columns["photo"], noted["photo"])
    return pa.table(columns)


def _name(title: str | None, text: str | None, category: str | None) -> tuple[str | None, str | None]:
    """The title, and a few words that tell products of one title apart."""
    rest = (text or "").removeprefix(title or "").lstrip(". ")
    if category and category.casefold() in (title or "").casefold():
        category = None
    return _cut(title, TITLE_CHARACTERS), _cut(rest or category, DETAIL_CHARACTERS)


def _cut(text: str | None, characters: int) -> str | None:
    if text is None or len(text) <= characters:
        return text
    return text[:characters].rsplit(" ", 1)[0].rstrip(".,") + "…"


def _in_words(reasons: list[Explanation]) -> str:
    return " ".join(explanation(reason.kind, "this product").text for reason in reasons[:REASONS])
