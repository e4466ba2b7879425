"""Which product of a later catalogue each item of an earlier one has become, and giving a model the later one."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from windowshop.models.data.catalogue import Catalogue, Vectors, grown, rows_in
from windowshop.models.data.sessions import Indices


def shared_ids(old: Catalogue, new: Catalogue) -> tuple[Indices, Indices]:
    """The old and the new row of each ID that both understand."""
    ids, old_rows = old.every_id
    new_rows = rows_in(new, ids)
    return old_rows[new_rows >= 0], new_rows[new_rows >= 0]


def successors(old: Catalogue, new: Catalogue) -> Indices:
    """The new row of each old one, or -1. Where its own ID is gone, an alias may lead to an offered product."""
    rows = rows_in(new, old.ids)
    if "aliases" in old.listing and (rows < 0).any():
        old_rows, new_rows = shared_ids(old, new)
        by_alias = (rows[old_rows] < 0) & new.offered[new_rows]
        rows[old_rows[by_alias]] = new_rows[by_alias]
    return rows


def renamed(old: Catalogue, new: Catalogue) -> dict[str, str]:
    """The new ID of each old item that has another one now."""
    pairs = zip(old.ids, successors(old, new).tolist(), strict=True)
    return {item: new.ids[row] for item, row in pairs if row >= 0 and new.ids[row] != item}


def regrouped(old: Catalogue, new: Catalogue) -> Indices:
    """The old rows of which some ID means another product now."""
    old_rows, new_rows = shared_ids(old, new)
    is_other = pc.not_equal(pa.array(old.ids).take(old_rows), pa.array(new.ids).take(new_rows))
    return np.unique(old_rows[is_other.to_numpy(zero_copy_only=False)])


def predecessors(old: Catalogue, new: Catalogue, counts: Indices) -> Indices:
    """The old row of each new one, or -1. Of several, such as variants, it is the one with the highest of `counts`."""
    rows = successors(old, new)
    order = np.lexsort((counts, rows_in(new, old.ids) >= 0))
    order = order[rows[order] >= 0]
    found = np.full(len(new), -1)
    found[rows[order]] = order  # the last one stays
    return found


def follow(own: Catalogue, shop: Catalogue, counts: Indices, *, for_training: bool = False) -> Catalogue:
    """`own` with what the `shop` says now, and with the new items at its end. `counts` are those of the training.

    The shop's numbers and vectors must be in the model's own coding. A modality that it lacks stays as it was, and is
    masked for new items. A withdrawn item is no longer offered, but keeps its details for the sessions that hold it.

    Rows keep the IDs that they were trained under, so that a merger can be undone. A product that several rows have
    become is served from its predecessor, and the IDs of the others are its aliases. `for_training`, each of the shop's
    rows gets one of its own, or a session could hold an item twice.
    """
    places = predecessors(own, shop, counts)  # of the shop's products in the result
    # Once a product is deleted, the shop knows its aliases only as IDs in the events. Those are no new items.
    joining = np.flatnonzero((places < 0) & (for_training | shop.offered | (rows_in(own, shop.ids) < 0)))
    places[joining] = len(own) + np.arange(len(joining))
    ids = own.ids + [shop.ids[row] for row in joining.tolist()]
    rows = np.full(len(ids), -1)
    rows[places[places >= 0]] = np.flatnonzero(places >= 0)
    offered = (rows >= 0) & shop.offered[rows]
    from_shop = offered | (np.arange(len(ids)) >= len(own))

    def merged(old: NDArray[Any], new: NDArray[Any] | None) -> NDArray[Any]:
        values = grown(old, len(ids)).copy()
        if new is not None:
            values[from_shop] = new[rows[from_shop]]
        return values

    def vectors(old: Vectors, new: Vectors | None) -> Vectors:
        return Vectors(
            merged(old.values, new.values if new else None), merged(old.present, new.present if new else None)
        )

    shop_rows = pa.array(rows, mask=rows < 0)
    listing = {name: column.take(shop_rows) for name, column in shop.listing.items()}
    if "aliases" in own.listing | shop.listing:
        listing["shown_id"] = pa.chunked_array([pa.array(shop.shown_ids).take(shop_rows)])
        listing["aliases"] = _aliases(own, shop, places, ids)
    return Catalogue(
        ids,
        merged(own.price_levels, shop.price_levels),
        merged(own.categories, shop.categories),
        offered,
        {name: vectors(old, shop.vectors.get(name)) for name, old in own.vectors.items()},
        listing,
    )


def _aliases(own: Catalogue, shop: Catalogue, places: Indices, ids: list[str]) -> pa.ChunkedArray:
    """An ID means what the shop says. One that the shop no longer has keeps its meaning."""
    shop_ids, shop_rows = shop.every_id
    own_ids, own_rows = own.every_id
    following = successors(own, shop)
    own_places = np.where(following >= 0, places[following], np.arange(len(own)))
    rows = np.concatenate([places[shop_rows], own_places[own_rows]])
    names = pa.concat_arrays([shop_ids, own_ids]).filter(rows >= 0)
    rows = rows[rows >= 0]
    is_first = pc.index_in(names, names).to_numpy() == np.arange(len(names))
    is_alias = pc.not_equal(names, pa.array(ids).take(rows)).to_numpy(zero_copy_only=False)
    kept = np.flatnonzero(is_first & is_alias)
    kept = kept[np.argsort(rows[kept], kind="stable")]
    offsets = np.searchsorted(rows[kept], np.arange(len(ids) + 1))
    return pa.chunked_array([pa.ListArray.from_arrays(offsets, names.take(kept))])
