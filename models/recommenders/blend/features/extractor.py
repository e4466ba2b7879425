"""All features of a batch's candidates, in one array."""

import numpy as np

from windowshop.models.data.catalogue import grown
from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.cooccurrence import PAIR_BITS
from windowshop.models.recommenders.blend.features import of_shoppers
from windowshop.models.recommenders.blend.features.of_items import item_features
from windowshop.models.recommenders.blend.features.of_neighbourhoods import neighbourhoods
from windowshop.models.recommenders.blend.features.of_sessions import GROUPS, Tables, describe
from windowshop.models.recommenders.blend.kernels import Array, frozen
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator, Candidates
from windowshop.models.recommenders.blend.retrieval.items import SPACES


class FeatureExtractor:
    def __init__(self, generator: CandidateGenerator, state: State | None = None) -> None:
        """With a `state`, the items' own features are not worked out again."""
        catalogue = generator.catalogue
        vectors = generator.vectors
        counted = generator.counts.sessions
        price_levels = catalogue.price_levels * grown(generator.retriever["seen"], len(catalogue))  # none if cold
        if not state:
            columns = item_features(generator, price_levels)
            names = np.frombuffer(" ".join(columns).encode(), np.uint8)
            state = {"names": names, "of_items": np.stack(list(columns.values()), 1, dtype=np.float32)}
            state["neighbourhoods"] = neighbourhoods(vectors.embeddings, counted.neighbours, counted.neighbour_weights)
        self.state = state

        habits = generator.counts.habits
        groups = {
            name: () if name in {*SPACES} - {*vectors.spaces} else group._fields for name, group in GROUPS.items()
        }
        groups["item"] = state["names"].tobytes().decode().split()
        groups["shopper"] = of_shoppers.names(habits.profile, {*vectors.spaces}) if habits else []
        self.names = [f"{group}.{name}" for group, names in groups.items() for name in names]  # one for each of F
        self._of_shoppers = np.array([getattr(of_shoppers.ALL, name) for name in groups["shopper"]], dtype=np.int64)
        categories = np.arange(catalogue.categories.max() + 1, dtype=np.int64)
        self._tables = Tables(
            vectors.embeddings,
            vectors.content,
            vectors.bounds,
            frozen(catalogue.categories, np.int64),
            frozen(price_levels, np.int64),
            frozen(state["neighbourhoods"], np.int8),
            frozen(state["of_items"]),
            counted.pairs,
            counted.category_pairs,
            staying=np.log1p(counted.category_pairs.rows(categories << PAIR_BITS | categories)[:, 0]),
            starts=np.cumsum([0, *map(len, groups.values())]),
        )

    def __call__(self, candidates: Candidates) -> Array:
        """(B, C, F)."""
        found = candidates.retrieved
        features = np.zeros((*found.logits.shape, len(self.names)), dtype=np.float32)
        recent = candidates.recent.offsets, candidates.one_item_sessions
        describe(self._tables, candidates.cooccurrence, found, candidates.sessions, *recent, features)
        if candidates.shoppers:
            of_shoppers.describe_shoppers(
                self._tables[:4], candidates.shoppers, found.items, self._of_shoppers, features
            )
        return features
