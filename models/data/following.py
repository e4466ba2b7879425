"""A trained model's catalogue, brought up to date without moving any of its rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.models.data.catalogue import Catalogue, Vectors, grown
from windowshop.models.data.sessions import Indices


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
