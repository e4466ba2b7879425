"""A few test sessions, with what the published model recommends for them."""

import base64
import io
import math
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image, ImageOps

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.sessions import Sessions
from windowshop.models.placements.explanations import Explanation, explanation
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.photos import usable_pictures
from windowshop.pipelines.steps.models.gate.export import present_listing
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.errors import DataError
from windowshop.storage.images.decode import normalise
from windowshop.storage.images.local import locate
from windowshop.storage.images.store import ImageStore
from windowshop.storage.store.disk import read_table
from windowshop.storage.tables.values.text import shortened

SESSIONS = 5
CANDIDATES = 200
LETTERS = "ABC"  # by which reasons name the session's newest items, which are those shown
SHOWN = len(LETTERS)
RECOMMENDED = 5
THUMBNAIL = 160, 200


@dataclass(frozen=True)
class Product:
    id: str
    title: str | None = None
    category: str | None = None
    photo: str | None = None  # a data URL
    letter: str | None = None
    reason: str | None = None

    @property
    def hue(self) -> int:
        """Without a photo, a colour of its own shows where an item comes again."""
        return zlib.crc32(self.id.encode()) % 360


@dataclass(frozen=True)
class Example:
    earlier: int  # items of the session that come before those shown
    session: list[Product]
    recommended: list[Product]
    target: Product
    rank: int | None  # of the target in the test; None beyond the deepest that is recorded


def examples(data: Dataset, model: SavedModel, ranks: pa.Table | None) -> list[Example]:
    """Drawn at random, never by how well the model did. Sessions that show well come first.

    There are no `ranks` where the present split has not been tested.
    """
    table = read_table(data.layout.table("sessions"))
    test = Sessions.from_arrow(table.filter(pc.equal(table["part"], "test")))
    shelf = _Shelf(data)
    if ranks is None:
        asked = test.examples()
        sessions = np.searchsorted(test.offsets, asked.starts)
        ranks = pa.table({"session": sessions, "length": asked.lengths, "rank": np.full(len(asked), np.inf)})

    def items_of(row: dict[str, Any]) -> list[int]:
        """The prefix, and then the target."""
        return [int(item) for item in test.items[test.offsets[row["session"]] :][: row["length"] + 1]]

    def plainness(row: dict[str, Any]) -> tuple[bool, bool]:
        return row["length"] < 2, not all(map(shelf.has_photo, items_of(row)[-SHOWN - 1 :]))

    def example(row: dict[str, Any]) -> Example:
        *session, target = (shelf.catalogue.shown_ids[item] for item in items_of(row))
        found = model.recommend(session, RECOMMENDED, explain=True)
        shown = session[-SHOWN:]
        # A model whose catalogue is older may name the same product by another variant.
        rows = model.listing.rows
        names = [model.recommender.catalogue.shown_ids[rows[item]] if item in rows else item for item in shown]
        reasons = [_in_words(strongest, names) for strongest, *_ in found.reasons or []]
        return Example(
            len(session) - len(shown),
            [replace(shelf.product(item), letter=letter) for item, letter in zip(shown, LETTERS, strict=False)],
            [replace(shelf.product(item), reason=reason) for item, reason in zip(found, reasons, strict=True)],
            shelf.product(target),
            int(row["rank"]) if math.isfinite(row["rank"]) else None,
        )

    drawn = np.random.default_rng(0).choice(len(ranks), min(len(ranks), CANDIDATES), replace=False)
    candidates = {row["session"]: row for row in ranks.take(drawn).to_pylist()}
    return [example(row) for row in sorted(candidates.values(), key=plainness)[:SESSIONS]]


@dataclass(frozen=True)
class _Shelf:
    data: Dataset

    @cached_property
    def items(self) -> pa.Table:
        items = read_items(self.data, "item_id", "text", "category", "image")
        return items.append_column("stored", usable_pictures(self.data))

    @cached_property
    def catalogue(self) -> Catalogue:
        return present_listing(self.data)

    def has_photo(self, row: int) -> bool:
        return bool(self.items["stored"][row].is_valid)

    def product(self, item: str) -> Product:
        [place] = rows_in(self.catalogue, [item])
        if place < 0:  # an older model may recommend what has since left the catalogue
            return Product(item)
        [row] = self.items.slice(place, 1).to_pylist()
        title, category = (shortened(row[name] or "") for name in ("text", "category"))
        return Product(item, title, category, self._thumbnail(row["stored"], row["image"]))

    def _thumbnail(self, stored: str | None, location: str | None) -> str | None:
        """Where no model reads photos none is stored, but a local one can still be shown. None is ever fetched."""
        layout = self.data.layout
        folder = self.data.source.image_folder(self.data.layout)
        with suppress(DataError):
            if stored:
                return _data_url(ImageStore(layout.images).open(stored))
            if location and folder:
                content = locate(location.strip(), folder.resolve()).read(self.data.run.crawl.max_bytes)
                return _data_url(Image.open(io.BytesIO(normalise(content))))
        return None


def _in_words(reason: Explanation, shown: list[str]) -> str | None:
    if reason.item_id is None:
        return None if reason.kind == "fits" else reason.text  # which would say nothing, under every item
    return explanation(reason.kind, dict(zip(shown, LETTERS, strict=False)).get(reason.item_id, "an earlier item")).text


def _data_url(photo: Image.Image) -> str:
    ImageOps.contain(photo, THUMBNAIL).save(jpeg := io.BytesIO(), "JPEG", quality=72, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
