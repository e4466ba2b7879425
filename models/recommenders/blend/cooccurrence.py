"""Counts of items, of pairs and of triples in the training sessions."""

from typing import Any, NamedTuple

import numpy as np

from windowshop.models.data.catalogue import grown
from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.kernels import Array, frozen, routine

# Half-lives of time decay, as shares of the history.
POPULARITY_HALF_LIVES = (0.005, 0.03, 0.15)
PAIR_HALF_LIFE = 0.1

# The columns of a pair (a, b). A gap of 1 means that the two are adjacent.
NEXT = 0  # b came right after a
LATER = 1  # b came further after a, weighted by 1 / (gap - 1)
PREVIOUS = 2  # b came right before a
EARLIER = 3  # b came further before a, weighted by 1 / (gap - 1)
TOGETHER = 4  # in either order
TOGETHER_DECAYED = 5  # in either order, with time decay and weighted by 1 / √gap
TOGETHER_BY_LENGTH = 6  # in either order, weighted by 1 / (session length - 1)
NEXT_DECAYED = 7  # NEXT with time decay
PAIR_NAMES = "next", "later", "previous", "earlier", "together", "together_decayed", "by_length", "next_decayed"
PAIR_COLUMNS = len(PAIR_NAMES)

# The columns of an item.
OCCURRENCES = 0
DECAYED_OCCURRENCES = (1, 2, 3)  # one for each of POPULARITY_HALF_LIVES
AS_FIRST = 4  # of a session
AS_LAST = 5
AS_REPEAT = 6


# Numba has no float16, so the pairs' sums are read as bits and looked up here.
FLOAT16 = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
FLOAT16_LOG1P = np.log1p(FLOAT16)

PAIR_BITS = 32  # a pair's key is its first item, shifted by so much, and its second
TRIPLE_BITS = 21  # beyond two million items, a rare collision only blurs one feature


class SparseTable(NamedTuple):
    """A row of sums for each key that occurs, and zeros for any other key."""

    keys: Array  # (keys,), sorted
    sums: Array  # (keys + 1, columns); the last row is the zeros

    def rows(self, keys: Array) -> Array:
        """(...) to (..., columns)."""
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        found: Array = self.sums[np.where(self.keys[places] == keys, places, len(self.keys))]
        return found


@routine
def _first_from(keys: Array, key: int) -> int:
    """As `np.searchsorted`, which takes seconds to compile."""
    start, end = 0, len(keys)
    while start < end:
        middle = (start + end) >> 1
        start, end = (middle + 1, end) if keys[middle] < key else (start, middle)
    return start


@routine
def look_up(keys: Array, prefix: Any, bits: Any, lasts: Array, rows: Array) -> None:
    """Fill in a table's `rows` for the keys that begin with `prefix`, and end in one of the `lasts` of so many bits."""
    lowest = prefix << bits
    start = _first_from(keys, lowest)
    end = _first_from(keys, lowest + (1 << bits))
    for place in range(len(lasts)):
        rows[place] = start
    length = end - start
    while length > 1:  # all searches take each step together, so that none waits for memory
        half = length >> 1
        for place in range(len(lasts)):
            rows[place] += half * (keys[np.uint64(rows[place] + half)] <= lowest + lasts[place])
        length -= half
    for place in range(len(lasts)):
        rows[place] = rows[place] if length and keys[rows[place]] == lowest + lasts[place] else len(keys)


class Cooccurrence(NamedTuple):
    pairs: SparseTable  # its sums are the bits of FLOAT16
    triples: SparseTable  # three items in a row
    category_pairs: SparseTable  # the categories of an item and the next
    item_counts: Array  # (N, item columns)
    neighbours: Array  # (N, K): the items that occur most with each, strongest first
    neighbour_weights: Array  # (N, K): each neighbour's share of the item's pairs; 0 where they run out

    @property
    def occurrences(self) -> Array:
        return self.item_counts[:, OCCURRENCES]

    def of_pairs(self, first: Array, second: Array) -> Array:
        """(..., pair columns)."""
        sums: Array = FLOAT16[self.pairs.rows(first << PAIR_BITS | second)]
        return sums

    def state(self) -> State:
        state: State = {}
        for name, value in self._asdict().items():
            is_table = isinstance(value, SparseTable)
            state |= {f"{name}.keys": value.keys, f"{name}.sums": value.sums} if is_table else {name: value}
        return state | {"pairs.sums": self.pairs.sums.view(np.float16)}

    @classmethod
    def restore(cls, state: State, size: int) -> "Cooccurrence":
        """For a catalogue of `size` items, which may have grown since."""

        def table(name: str, sums: Array) -> SparseTable:
            return SparseTable(frozen(state[f"{name}.keys"], np.int64), frozen(sums, sums.dtype))

        return cls(
            table("pairs", state["pairs.sums"].view(np.uint16)),
            table("triples", state["triples.sums"]),
            table("category_pairs", state["category_pairs.sums"]),
            frozen(grown(state["item_counts"], size)),
            frozen(grown(state["neighbours"], size), np.int32),
            frozen(grown(state["neighbour_weights"], size)),
        )
