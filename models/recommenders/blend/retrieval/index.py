"""Finds the items with the largest product of a query and their vector, roughly. The caller rescores them exactly."""

from collections.abc import Callable
from typing import Self

import numpy as np

from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.kernels import Array, frozen
from windowshop.models.recommenders.blend.retrieval.lists import InvertedLists
from windowshop.models.recommenders.blend.retrieval.scan import Scanned, scan

MAX_SCANNED = 65_536  # the most popular items; any others go into inverted lists
PROBED_ITEMS = 8192  # so many of the scanned items are scored for a query, from its nearest groups

EVERY_ITEM = frozen(np.zeros((1, 0)), bool)  # in place of a mask


class ItemIndex:
    def __init__(self, state: State) -> None:
        self.state = state
        self._scanned = Scanned.restore(state)
        self._lists = InvertedLists(state["lists"]) if "lists" in state else None

    @classmethod
    def of(cls, vectors_of: Callable[[Array], Array], by_popularity: Array, width: int) -> Self:
        """`vectors_of` takes items, so that a large catalogue's vectors are never all in memory.

        The first `width` columns are the embedding.
        """
        popular = np.sort(by_popularity[:MAX_SCANNED])
        state = Scanned.of(popular, vectors_of(popular), width, grouped=len(popular) > PROBED_ITEMS)._asdict()
        if len(others := by_popularity[MAX_SCANNED:]):
            state["lists"] = InvertedLists.of(others, vectors_of, width).stored
        return cls(state)

    def search(self, queries: Array, lengths: Array, leading: int, wanted: int, allowed: Array) -> tuple[Array, Array]:
        """For each query, at least its `leading` best items, and more that make up the `wanted` best `allowed` ones.

        `allowed` is (1, N), (B, N) or EVERY_ITEM. A session's own items may be among the best, so both counts are
        raised by its `lengths`. Both results are in no order, and padded with NOTHING.
        """
        more_wanted = wanted if allowed.size or wanted > leading else 0
        first, more = scan(self._scanned, queries, lengths, allowed, leading, more_wanted, PROBED_ITEMS)
        if self._lists:
            listed = self._lists.search(queries, lengths, leading, wanted, allowed)
            return np.hstack([first, listed[0]]), np.hstack([more, listed[1]])
        return first, more
