"""S-POP: the session's most frequent items, then the shop's (Hidasi et al., ICLR 2016)."""

import numpy as np

from windowshop.models.data.catalogue import grown
from windowshop.models.data.sessions import Floats, Prefixes, Sessions
from windowshop.models.recommenders.base import Recommender, State, popularity_order
from windowshop.models.settings import SPopSettings
from windowshop.models.training.progress import Training


class SPop(Recommender[SPopSettings]):
    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        self.popularity = popularity_order(sessions.counts(len(self.catalogue)))
        return Training()

    def score(self, prefixes: Prefixes) -> Floats:
        scores = np.tile(self.popularity, (len(prefixes), 1))  # (prefixes, items); below 1, so it only breaks ties
        rows, items, _ = prefixes.entries()
        np.add.at(scores, (rows, items), 1)
        return scores

    def state(self) -> State:
        return {"popularity": self.popularity}

    def restore(self, state: State) -> None:
        self.popularity = grown(state["popularity"], len(self.catalogue))
