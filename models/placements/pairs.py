"""How often two items occur together, for each item's commonest partners."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from windowshop.models.data.spans import Indices, spans

PARTNERS = 100  # are kept of each item
LONGEST_GROUP = 50  # a wholesale order counts as several of this size, since its pairs grow with the square
EVENTS_PER_CHUNK = 50_000


@dataclass(frozen=True)
class Pairs:
    """The partners of item `i` are `partners[offsets[i]:offsets[i + 1]]`, the commonest first."""

    offsets: Indices
    partners: Indices
    counts: Indices

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size + 1, dtype=np.int64), np.zeros(0, dtype=np.int32), np.zeros(0, dtype=np.int32))

    @classmethod
    def count(cls, groups: Indices, items: Indices, size: int) -> Self:
        """`groups` rises, and has the basket or visit of each of `items`."""
        from scipy.sparse import csr_array

        first = first_occurrences(groups, items)
        if not len(first):
            return cls.none(size)
        groups = groups[first]
        items = items[first]
        pieces = np.cumsum((np.arange(len(groups)) - np.searchsorted(groups, groups)) % LONGEST_GROUP == 0) - 1
        by_piece = csr_array((np.ones(len(items), dtype=np.int32), (pieces, items)), shape=(pieces[-1] + 1, size))
        by_item = by_piece.T.tocsr()
        borders = np.flatnonzero(np.diff(by_item.indptr[:-1] // EVENTS_PER_CHUNK, prepend=-1))
        parts = []
        for start, stop in pairwise([*borders.tolist(), size]):
            found = (by_item[start:stop] @ by_piece).tocoo()
            parts.append(_commonest(found.row + start, found.col, found.data))
        return cls._of(size, *map(np.concatenate, zip(*parts, strict=True)))

    def of(self, items: Indices) -> tuple[Indices, Indices, Indices]:
        """For each partner of each of `items`: the place in `items`, the partner and the count."""
        owners, places = spans(self.offsets[items], self.offsets[items + 1] - self.offsets[items])
        return owners, self.partners[places], self.counts[places]

    def grown(self, size: int) -> Self:
        if size + 1 == len(self.offsets):
            return self
        return type(self)(np.pad(self.offsets, (0, size + 1 - len(self.offsets)), "edge"), self.partners, self.counts)

    def merged(self, rows: Indices) -> Self:
        """With each item counted as the one in its place in `rows`."""
        owners, partners, counts = self.of(np.arange(len(rows)))
        keys, places = np.unique(rows[owners] << 32 | rows[partners], return_inverse=True)
        return self._of(len(rows), *_commonest(keys >> 32, keys & 0xFFFFFFFF, np.bincount(places, counts).astype(int)))

    @classmethod
    def _of(cls, size: int, owners: Indices, partners: Indices, counts: Indices) -> Self:
        return cls(np.searchsorted(owners, np.arange(size + 1)), partners.astype(np.int32), counts.astype(np.int32))


def first_occurrences(groups: Indices, items: Indices) -> Indices:
    """The places, in order, where an item is new to its group."""
    return np.sort(np.unique(groups.astype(np.int64) << 32 | items, return_index=True)[1])


def _commonest(owners: Indices, partners: Indices, counts: Indices) -> tuple[Indices, Indices, Indices]:
    order = np.argsort((owners.astype(np.int64) << 32) - counts, kind="stable")
    order = order[owners[order] != partners[order]]
    order = order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < PARTNERS]
    return owners[order], partners[order], counts[order]
