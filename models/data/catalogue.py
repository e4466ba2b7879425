"""What a recommender knows about each item. An item's index is its row."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.models.data.arrays import Arrays
from windowshop.models.data.sessions import Flags, Floats, Indices

MODALITIES = ("text", "image", "pseudo_text", "pseudo_image")
LISTING = ("category_name", "price", "in_stock", "shown_id", "aliases", "categories", "attributes")
ROWS_PER_BLOCK = 8192  # of full-width vectors, where they are copied
_SAVED = "windowshop.catalogue.{}"  # the key of a modality's vectors among a model's weights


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

    @cached_property
    def inverse_norms(self) -> Floats:
        inverse: Floats = 1 / np.sqrt(np.einsum("ij,ij->i", self.values, self.values)).clip(1e-9)
        return inverse

    def cosines(self, items: Indices, others: Indices | slice = slice(None)) -> Floats:
        """(items, others), by default with every item. A table of unit vectors would be a copy in each process."""
        cosines: Floats = (self.values[items] * self.inverse_norms[items, None]) @ self.values[others].T
        cosines *= self.inverse_norms[others]
        return cosines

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
    # What serving reads and models do not: any of the LISTING columns, null where an item's value is unknown.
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

    @classmethod
    def from_saved(cls, table: pa.Table, weights: Arrays) -> Self:
        """The reverse of `to_saved`. It takes the vectors out of `weights`. In format 1 the table holds them."""
        names = [name for name in MODALITIES if _SAVED.format(name) in weights]
        vectors = {name: Vectors(weights.pop(_SAVED.format(name)), table[name].to_numpy()) for name in names}
        catalogue = cls.from_arrow(table.drop_columns(names))
        return replace(catalogue, vectors=catalogue.vectors | vectors)

    def to_saved(self) -> tuple[pa.Table, Arrays]:
        """A table that says only whether an item has a modality, and the vectors as arrays, which can be mapped."""
        table = replace(self, vectors={}).to_arrow()
        arrays = {}
        for name, vectors in self.vectors.items():
            table = table.append_column(name, [vectors.present])
            arrays[_SAVED.format(name)] = np.asarray(vectors.values, dtype=np.float32)
        return table, arrays

    @cached_property
    def every_id(self) -> tuple[pa.Array, Indices]:
        """The aliases and then the items' own IDs, each with its row. Where an ID is both, the alias counts."""
        own = pa.array(self.ids, pa.string())
        rows = np.arange(len(self))
        if "aliases" not in self.listing:
            return own, rows
        aliases, owners = entries(self.listing["aliases"])
        return pa.concat_arrays([aliases, own]), np.concatenate([owners, rows])

    @cached_property
    def shown_ids(self) -> list[str]:
        """What answers call each item."""
        if "shown_id" not in self.listing:
            return self.ids
        column = self.listing["shown_id"]
        differs = pc.not_equal(column, pa.array(self.ids, pa.string())).fill_null(False)
        shown = list(self.ids)  # the others share their strings
        for row, item in zip(
            np.flatnonzero(differs.to_numpy()).tolist(), column.filter(differs).to_pylist(), strict=True
        ):
            shown[row] = item
        return shown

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
    """(items, ...) to (size, ...), with zeros for the items that joined after the array was made.

    Where none has, it is the array itself, which may be mapped and read-only.
    """
    if len(array) == size:
        return array
    return np.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1))


def entries(column: pa.ChunkedArray) -> tuple[pa.Array, Indices]:
    """The values in a column of lists, and the row of each."""
    lists = column.combine_chunks()
    return lists.flatten(), np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0).to_numpy())


def rows_in(catalogue: Catalogue, ids: list[str] | pa.Array | pa.ChunkedArray) -> Indices:
    """The catalogue's row for each ID or alias, or -1 if it lacks the item."""
    known, rows = catalogue.every_id
    places = pc.index_in(pa.array(ids, pa.string()) if isinstance(ids, list) else ids, known)
    found: Indices = np.append(rows, -1)[places.fill_null(-1).to_numpy()]
    return found
