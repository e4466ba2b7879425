"""What a recommender knows about each item. An item's index is its row."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.models.data.sessions import Flags, Floats, Indices

MODALITIES = ("text", "image", "pseudo_text", "pseudo_image")
LISTING = ("category_name", "price", "in_stock")
ROWS_PER_BLOCK = 8192  # of full-width vectors, where they are copied


@dataclass(frozen=True)
class Vectors:
    """One vector for each item; zeros where the item lacks this modality."""

    values: Floats  # (items, width)
    present: Flags

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> Self:
        present = column.is_valid().to_numpy()
        width = column.type.list_size
        values = np.zeros((len(present), width), dtype=np.float32)
        for start in range(0, len(present), ROWS_PER_BLOCK):  # all at once would make two more copies
            rows = slice(start, start + ROWS_PER_BLOCK)
            values[rows][present[rows]] = column[rows].combine_chunks().flatten().to_numpy().reshape(-1, width)
        return cls(values, present)

    def to_arrow(self) -> pa.Array:
        flat = pa.array(self.values.astype(np.float32, copy=False).ravel())
        return pa.FixedSizeListArray.from_arrays(flat, self.values.shape[1], mask=pa.array(~self.present))


@dataclass(frozen=True)
class Catalogue:
    ids: list[str]
    price_levels: Indices  # from 1; 0 for no price
    categories: Indices  # from 1; 0 for no category
    offered: Flags  # false for an item that sessions may hold but that the shop cannot show
    vectors: dict[str, Vectors] = field(default_factory=dict)  # by modality; one that no item has is left out
    # What filters read and models do not: any of the LISTING columns, null where an item's value is unknown.
    listing: dict[str, pa.ChunkedArray] = field(default_factory=dict)

    @classmethod
    def of(cls, ids: list[str]) -> Self:
        """A catalogue of bare IDs."""
        levels = np.zeros(len(ids), dtype=np.int64)
        categories = np.zeros(len(ids), dtype=np.int64)
        return cls(ids, levels, categories, np.ones(len(ids), dtype=bool))

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        vectors = {name: Vectors.from_arrow(table[name]) for name in MODALITIES if name in table.column_names}
        levels, categories, offered = (table[name].to_numpy() for name in ("price_level", "category", "offered"))
        listing = {name: table[name] for name in LISTING if name in table.column_names}
        return cls(table["item_id"].to_pylist(), levels, categories, offered, vectors, listing)

    def to_arrow(self) -> pa.Table:
        columns = {
            "item_id": pa.array(self.ids),
            "price_level": self.price_levels,
            "category": self.categories,
            "offered": self.offered,
        }
        return pa.table(columns | self.listing | {name: vectors.to_arrow() for name, vectors in self.vectors.items()})

    def content(self) -> Floats:
        """(items, text width + image width). An item that lacks a photo or a text gets the pseudo one."""
        parts = [np.zeros((len(self), 0), dtype=np.float32)]
        for name in ("text", "image"):
            if real := self.vectors.get(name):
                pseudo = self.vectors.get(f"pseudo_{name}", real)
                parts.append(np.where(real.present[:, None], real.values, pseudo.values))
        return np.concatenate(parts, axis=1)

    def without(self, *inputs: str) -> Self:
        """As if no item had these: text, image, pseudo, price or category.

        A pseudo-modality is made from the text or the photo and stands for the other, so it goes with either.
        """
        gone = {*inputs, "pseudo"} if {"text", "image"} & {*inputs} else {*inputs}
        return replace(
            self,
            price_levels=self.price_levels * ("price" not in inputs),
            categories=self.categories * ("category" not in inputs),
            vectors={name: found for name, found in self.vectors.items() if name.split("_")[0] not in gone},
        )

    def __len__(self) -> int:
        return len(self.ids)


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    """(items, ...) to (size, ...), with zeros for the items that joined after the array was made."""
    return np.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1))


def rows_in(catalogue: Catalogue, ids: list[str]) -> Indices:
    """The catalogue's row for each ID, or -1 if it lacks the item."""
    rows: Indices = pc.index_in(pa.array(ids, pa.string()), pa.array(catalogue.ids)).fill_null(-1).to_numpy()
    return rows


def follow(own: Catalogue, shop: Catalogue) -> Catalogue:
    """`own` with what the `shop` says now, and with the new items at its end.

    The shop's numbers and vectors must be in the model's own coding. A modality that it lacks stays as it was, and is
    masked for new items. A withdrawn item is no longer offered, but keeps its details for the sessions that hold it.
    """
    ids = list(dict.fromkeys(own.ids + shop.ids))
    rows = rows_in(shop, ids)
    offered = (rows >= 0) & shop.offered[rows]
    from_shop = offered | (np.arange(len(ids)) >= len(own))

    def merged(old: NDArray[Any], new: NDArray[Any] | None) -> NDArray[Any]:
        values = grown(old, len(ids))
        if new is not None:
            values[from_shop] = new[rows[from_shop]]
        return values

    def vectors(old: Vectors, new: Vectors | None) -> Vectors:
        return Vectors(
            merged(old.values, new.values if new else None), merged(old.present, new.present if new else None)
        )

    return Catalogue(
        ids,
        merged(own.price_levels, shop.price_levels),
        merged(own.categories, shop.categories),
        offered,
        {name: vectors(old, shop.vectors.get(name)) for name, old in own.vectors.items()},
        {name: column.take(pa.array(rows, mask=rows < 0)) for name, column in shop.listing.items()},
    )
