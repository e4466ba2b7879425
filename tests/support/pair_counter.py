"""A model that can carry on, and whose weights say exactly what it has been taught."""

import numpy as np

from windowshop.models.recommenders.base import Recommender
from windowshop.models.training.progress import Training


class PairCounter(Recommender):
    refit_continues = True
    fits = 0
    spoil = False

    def fit(self, sessions, validation=None, *, epochs=None):
        PairCounter.fits += 1
        self.pairs = self._count(sessions, np.arange(len(sessions)))
        return Training()

    def refitted(self, sessions, catalogue, training):
        model = self._untrained(catalogue)
        model.pairs = model._count(sessions, np.arange(len(sessions)))
        assert (model.pairs >= self.pairs).all()  # or it has seen a session that is held out
        return model

    def carried_on(self, sessions, catalogue, is_new):
        assert catalogue.ids[: len(self.catalogue)] == self.catalogue.ids
        model = self.with_catalogue(catalogue)
        model.pairs += model._count(sessions, np.flatnonzero(is_new))
        model.pairs *= -1 if self.spoil else 1
        return model

    def score(self, prefixes):
        return self.pairs[prefixes.items[prefixes.ends - 1]]

    def state(self):
        return {"pairs": self.pairs}

    def restore(self, state):
        self.pairs = np.pad(state["pairs"], (0, len(self.catalogue) - len(state["pairs"])))

    def _count(self, sessions, rows):
        pairs = np.zeros((len(self.catalogue),) * 2)
        prefixes = sessions.every_prefix(rows)
        np.add.at(pairs, (prefixes.items[prefixes.ends - 1], prefixes.targets), 1)
        return pairs
