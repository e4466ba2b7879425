"""Plain co-occurrence, as a yardstick: python benchmarks/accuracy.py FOLDER cooccurrence:Cooccurrence"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from windowshop.models.data.sessions import Prefixes
from windowshop.models.recommenders.base import Recommender, popularity_order
from windowshop.models.training.progress import Training


class Cooccurrence(Recommender):
    """Each of a session's items votes for those it has shared a session with. Popularity breaks ties."""

    def fit(self, sessions, validation=None, *, epochs=None):
        self.restore({"items": sessions.items, "offsets": sessions.offsets})
        return Training()

    def score(self, prefixes):
        return (self._sets(prefixes) @ self.votes).toarray() + 1e-6 * self.popularity

    def state(self):
        return self._state

    def restore(self, state):
        self._state = state
        sets = self._sets(Prefixes(state["items"], state["offsets"][:-1], state["offsets"][1:]))
        counts = sets.sum(0)
        self.votes = diags_array((counts + 1) ** -0.5) @ sets.T @ sets
        self.popularity = popularity_order(counts)

    def _sets(self, prefixes):
        rows, items, _ = prefixes.entries()
        return csr_array((np.ones(len(rows)), (rows, items)), shape=(len(prefixes), len(self.catalogue))).sign()
