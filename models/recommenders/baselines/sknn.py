"""SKNN: the items of the most similar past sessions (Jannach and Ludewig, RecSys 2017)."""

import numpy as np
from scipy.sparse import csr_array

from windowshop.models.data.sessions import Floats, Indices, Prefixes, Sessions, spans
from windowshop.models.recommenders.base import Recommender, State, popularity_order
from windowshop.models.settings import SknnSettings
from windowshop.models.training.progress import Training

# Popularity orders the items that neighbours leave tied, and is too small to overturn a neighbour's vote.
TIE_BREAK = 1e-6


class Sknn(Recommender[SknnSettings]):
    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        self.restore({"items": sessions.items, "offsets": sessions.offsets})
        return Training()

    def score(self, prefixes: Prefixes) -> Floats:
        rows, items, _ = prefixes.entries(self.settings.max_length)
        cosines = _unit_rows(self._item_sets(rows, items, len(prefixes))) @ self.index  # (prefixes, past sessions)
        votes = (_largest_per_row(cosines, self.settings.neighbours) @ self.past).toarray()  # (prefixes, items)
        scores: Floats = np.add(votes, self.tie_break, out=votes)
        return scores

    def state(self) -> State:
        return self._state

    def restore(self, state: State) -> None:
        self._state = state
        lengths = np.diff(state["offsets"])
        # Newest first, so that among equally similar sessions the newer one is the neighbour.
        ages = np.repeat(np.arange(len(lengths))[::-1], lengths)
        self.past = self._item_sets(ages, state["items"], len(lengths))  # (past sessions, items)
        by_item = _unit_rows(self.past).T.tocsr()  # (items, past sessions)
        sizes = np.diff(by_item.indptr)
        self.tie_break = TIE_BREAK * popularity_order(sizes)
        # The inverted index keeps only each item's newest sessions.
        items, kept = spans(by_item.indptr[:-1], np.minimum(sizes, self.settings.sessions_per_item))
        self.index = csr_array((by_item.data[kept], (items, by_item.indices[kept])), shape=by_item.shape)

    def _item_sets(self, rows: Indices, items: Indices, height: int) -> csr_array:
        """(height, items), with 1 where a row holds an item."""
        sets = csr_array((np.ones(len(rows)), (rows, items)), shape=(height, len(self.catalogue)))
        sets.data[:] = 1
        return sets


def _unit_rows(sets: csr_array) -> csr_array:
    sizes = np.diff(sets.indptr)
    return csr_array((np.repeat(sizes, sizes) ** -0.5, sets.indices, sets.indptr), shape=sets.shape)


def _largest_per_row(matrix: csr_array, count: int) -> csr_array:
    """Keep each row's `count` largest entries; the lower column wins a tie."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        within = slice(matrix.indptr[row], matrix.indptr[row + 1])
        values = matrix.data[within]
        # One integer orders by value, rounded past the noise of summing, and then by column.
        order = (np.rint(values * 2**30).astype(np.int64) << 32) - matrix.indices[within]
        values[np.argpartition(order, -count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix
