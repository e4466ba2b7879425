"""What the ranker is told of each candidate. No feature of a candidate depends on the other candidates.

Their names are saved with a model. Its ranker reads them by position, so changing the list takes a migration.
"""

from functools import cache
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import embedding

from windowshop.models.nn.session_graphs import paired
from windowshop.models.recommenders.blend.candidates import CandidateGenerator, Candidates
from windowshop.models.recommenders.blend.cooccurrence import (
    AS_FIRST,
    AS_LAST,
    AS_REPEAT,
    DECAYED_OCCURRENCES,
    LATER,
    NEXT,
    OCCURRENCES,
    PAIR_NAMES,
    TOGETHER,
    TOGETHER_BY_LENGTH,
    TOGETHER_DECAYED,
    Cooccurrence,
    SparseTable,
    triple,
)
from windowshop.models.recommenders.blend.recent import DECAYED_MEAN, MAX_RECENT, MEAN, POSITIONS, RecentItems
from windowshop.models.recommenders.blend.shopper_features import ShopperFeatures

# Features by their name, or names. Each is (B, names, C), or (B, names, 1) if it is the same for all candidates.
Group = dict[str | tuple[str, ...], Tensor]

POOLINGS = "last", "second_last", "decayed_mean", "mean"  # the rows of `RecentItems.pooling`
PLACES = "last", "second_last", "third_last", "fourth_last"  # there are POSITIONS of them
VISIT_DECAY = 0.9  # the weight of an event against the one after it


class FeatureExtractor:
    def __init__(self, generator: CandidateGenerator) -> None:
        self.device = generator.device
        self.network = generator.retriever.network
        self.cooccurrence = generator.counts.sessions
        self.content = generator.content
        self.embeddings = generator.retriever.vectors[:, :-1].contiguous()  # (N, D)
        self.biases = generator.retriever.vectors[:, -1]
        self.categories = self.network.categories.long()
        self.price_levels = self.network.levels * self.network.seen  # a cold item's price is not read
        self.occurrences = self.cooccurrence.item_counts[:, OCCURRENCES]
        self.inverse_occurrences = 1 / (self.occurrences + 1)

        self.positions = torch.arange(1.0, MAX_RECENT + 1, device=self.device)[:, None]
        # The pair columns that are read for the items before the last, and those that are read as rates.
        self.earlier_columns = torch.tensor([NEXT, LATER, TOGETHER], device=self.device)
        self.rate_columns = torch.tensor([TOGETHER_BY_LENGTH, NEXT, TOGETHER, TOGETHER_DECAYED], device=self.device)

        popularity = self._item_popularity()
        columns = popularity | self._item_attributes() | self._item_content_neighbours()
        if habits := generator.counts.habits:
            columns |= {name: torch.tensor(habits.columns[name], device=self.device) for name in sorted(habits.columns)}
            vectors = {"embedding": self.embeddings} | self.content
            self.of_shoppers = ShopperFeatures(habits.profile, vectors, self.categories)
        self.item_table = torch.stack(list(columns.values()), 1)  # (N, columns)
        self.item_names = tuple(columns)
        self.popularity_names = tuple(popularity)

    def __call__(self, candidates: Candidates) -> Tensor:
        """(B, C, F)."""
        count = candidates.items.shape[1]
        features = [feature for group in self.groups(candidates).values() for feature in group.values()]
        return torch.cat([f if f.shape[2] == count else f.expand(-1, -1, count) for f in features], 1).mT

    def names(self, candidates: Candidates) -> list[str]:
        """One for each of F, such as `similarity.text_max`."""
        keys = ((group, key) for group, features in self.groups(candidates).items() for key in features)
        return [f"{group}.{name}" for group, key in keys for name in ([key] if isinstance(key, str) else key)]

    @torch.inference_mode()
    def groups(self, candidates: Candidates) -> dict[str, Group]:
        recent = candidates.recent
        items = candidates.items[:, None]  # (B, 1, C)
        return {
            "retrieval": self._retrieval(candidates),
            "visits": self._visits(candidates),
            "repetition": self._repetition(recent, items),
            "similarity": self._similarity(recent, items),
            "cooccurrence": self._cooccurrence(candidates.cooccurrence, recent, items),
            "category": self._category(recent, items),
            "price": self._price(recent, items),
            "session": self._session(recent),
            "item": {self.item_names: embedding(candidates.items, self.item_table).mT},
            "shopper": self._shopper(candidates),
        }

    def _shopper(self, candidates: Candidates) -> Group:
        if not candidates.shoppers:
            return {}
        columns = self.of_shoppers(candidates.shoppers, candidates.items)
        return {tuple(columns): torch.stack([column.expand_as(candidates.items) for column in columns.values()], 1)}

    def _retrieval(self, candidates: Candidates) -> Group:
        """What the first stage makes of the candidate, and how sure it is of the session."""
        return {
            "log_probability": candidates.log_probabilities.clamp(min=-20)[:, None],
            "logit": candidates.logits[:, None],
            "shared_neighbours": (candidates.shared_neighbours + 1e-5).log()[:, None],
            "max_logit": candidates.max_logit[:, None],
            "log_normaliser": candidates.log_normaliser[:, None],
        }

    def _visits(self, candidates: Candidates) -> Group:
        """How often the candidate is in the whole session, and not only among its recent items."""
        rows, items, ages = (torch.as_tensor(array, device=self.device) for array in candidates.prefixes.entries())
        decayed = VISIT_DECAY**ages
        table = SparseTable.summing(paired(rows, items), torch.stack([torch.ones_like(decayed), decayed], 1))
        sessions = torch.arange(len(candidates.items), device=self.device)[:, None]
        visits = table[paired(sessions, candidates.items)].log1p().mT  # (B, 2, C)
        count, decayed_count = visits.chunk(2, 1)
        return {"count": count, "decayed_count": decayed_count, "any": count.sign()}

    def _repetition(self, recent: RecentItems, items: Tensor) -> Group:
        """Where the candidate is among the recent items."""
        same = (recent.items == items) * recent.mask  # (B, R, C)
        return {
            each("is", PLACES): same[:, :POSITIONS],
            "decayed_share": recent.pool(same, DECAYED_MEAN),
            "reciprocal_position": (same / self.positions[: same.shape[1]]).amax(1, keepdim=True),
            "share": recent.pool(same, MEAN),
            "is_oldest": (items == recent.items[:, -1:]).float(),
        }

    def _similarity(self, recent: RecentItems, items: Tensor) -> Group:
        """Cosines between the candidate and the recent items. Its cosine with itself is left out."""
        different = recent.items != items  # (B, R, C)
        recent_embeddings = recent.rows_of(self.embeddings)  # (B, R, D)
        candidate_embeddings = embedding(items[:, 0], self.embeddings).mT  # (B, D, C)
        one_item_sessions = self.network.session_embedding(recent_embeddings, recent_embeddings)  # (B, R, D)
        group = _summaries("embedding", recent, recent_embeddings @ candidate_embeddings * different)
        group |= _summaries("one_item_session", recent, one_item_sessions @ candidate_embeddings)
        for name, vectors in self.content.items():
            cosines = recent.cosines(vectors, items[:, 0]) * different
            group |= _summaries(name, recent, cosines)
            group[f"{name}_near_duplicates"] = recent.sum(cosines.clamp(min=0.1) ** 16)
        return group

    def _cooccurrence(self, counted: Cooccurrence, recent: RecentItems, items: Tensor) -> Group:
        """How often the candidate occurred with the recent items in training."""
        pairs = counted.pairs[paired(recent.items, items)].mT.contiguous()  # (B, R, pair columns, C)
        log_pairs = pairs.log1p()
        with_earlier = log_pairs[:, 1:POSITIONS].index_select(2, self.earlier_columns)
        with_earlier = with_earlier * recent.mask[:, 1:POSITIONS, None]
        # (B, R, 4, C): for each occurrence of the recent item.
        inverse_occurrences = 1 / (counted.item_counts[recent.items, OCCURRENCES] + 1)
        rates = pairs.index_select(2, self.rate_columns) * inverse_occurrences[..., None]
        linked = recent.sum(pairs[:, :, TOGETHER].sign())  # (B, 1, C): the recent items that it ever occurred with
        last_two = recent.items[:, :2]
        triples = counted.triples[triple(last_two.flip(1), last_two, items)][..., 0]  # (B, 2, C)
        return {
            each("with_last", PAIR_NAMES): log_pairs[:, 0],
            each("with", PLACES[1:], ("next", "later", "together")): with_earlier.flatten(1, 2),
            each("decayed_mean", PAIR_NAMES): _decayed_mean_by_column(recent, log_pairs),
            ("after_last_two", "after_last_two_reversed"): triples.log1p() * recent.mask[:, 1:2],
            "linked_items": linked.log1p(),
            "linked_share": linked * recent.pooling[:, MEAN:, :1],
            **_summaries("rate_by_length", recent, rates[:, :, 0].sqrt()),
            each("rate", ("next", "together", "together_decayed")): (
                _decayed_mean_by_column(recent, rates[:, :, 1:]) + 1e-4
            ).log(),
        }

    def _category(self, recent: RecentItems, items: Tensor) -> Group:
        recent_categories = self.categories.take(recent.items)  # (B, R, 1); 0 is no category
        categories = self.categories.take(items)  # (B, 1, C)
        same = ((recent_categories == categories) & (recent_categories > 0)).float()
        from_last = paired(recent_categories[:, :1], categories)
        from_own = paired(categories, categories)
        transitions = self.cooccurrence.category_pairs[torch.cat([from_last, from_own], 1)][..., 0]  # (B, 2, C)
        return {
            each("same_as", POOLINGS): recent.pool_every_way(same),
            ("follows_last", "follows_itself"): transitions.log1p(),
        }

    def _price(self, recent: RecentItems, items: Tensor) -> Group:
        recent_levels = self.price_levels.take(recent.items)  # (B, R, 1); 0 is no price
        levels = self.price_levels.take(items)  # (B, 1, C)
        gaps = ((recent_levels - levels).abs() * (recent_levels * levels > 0)).log1p()
        return {"gap_to_last": gaps[:, :1], "gap_decayed_mean": recent.pool(gaps, DECAYED_MEAN)}

    def _session(self, recent: RecentItems) -> Group:
        """The same for all candidates of a session."""
        popularity = recent.rows_of(self.item_table)[..., : len(self.popularity_names)]  # (B, R, columns)
        log_occurrences = popularity[..., :1]
        same = (recent.items == recent.items.mT).float()  # (B, R, R)
        last_pair = self.cooccurrence.pairs[paired(recent.items[:, :1], recent.items[:, 1:2])]
        return {
            "length": recent.lengths.log(),
            "is_one_item": (recent.lengths == 1).float(),
            "visits_per_item": (recent.pool(same, MEAN) @ recent.mask).log(),
            "last_two_together": (last_pair[..., TOGETHER] * recent.mask[:, 1:2]).log1p(),
            "popularity_decayed_mean": recent.pool(log_occurrences, DECAYED_MEAN),
            each("popularity_of", PLACES[1:]): (log_occurrences * recent.mask)[:, 1:POSITIONS],
            each("last_items", self.popularity_names): popularity[:, 0, :, None],
        }

    # The columns of `item_table`, which depend on no session. Each is (N,).

    def _item_popularity(self) -> dict[str, Tensor]:
        counts = self.cooccurrence.item_counts
        return {
            "occurrences": self.occurrences.log1p(),
            **{f"decayed_occurrences_{column}": counts[:, column].log1p() for column in DECAYED_OCCURRENCES},
            "first_rate": counts[:, AS_FIRST] / (self.occurrences + 2),
            "last_rate": counts[:, AS_LAST] / (self.occurrences + 2),
            "repeat_rate": counts[:, AS_REPEAT] / (self.occurrences + 2),
        }

    def _item_attributes(self) -> dict[str, Tensor]:
        items = torch.arange(len(self.occurrences), device=self.device)
        return {
            "follows_itself_rate": self.cooccurrence.pairs[paired(items, items)][:, NEXT] * self.inverse_occurrences,
            "retriever_bias": self.biases,
            "is_cold": self.occurrences == 0,
            **{f"has_{name}": vectors.any(1) for name, vectors in self.content.items()},
            "price_level": self.price_levels.log1p(),
            "has_no_price": self.price_levels == 0,
        }

    def _item_content_neighbours(self) -> dict[str, Tensor]:
        """How well similar items sell, which is the best guess for a cold one."""
        if not self.network.content:
            return {}
        similarities = self.network.content.similarities  # (N, K)
        occurrences = self.occurrences[self.network.content.neighbours]  # (N, K)
        return {
            "max_similarity": similarities[:, 0],
            "mean_similarity": similarities.mean(1),
            "neighbour_popularity": occurrences.log1p().mean(1),
            # The high powers leave only near duplicates.
            "near_duplicate_popularity_sum": (occurrences * similarities**16).sum(1).log1p(),
            "near_duplicate_popularity_max": (occurrences * similarities**32).amax(1).log1p(),
        }


@cache
def each(name: str, *kinds: tuple[str, ...]) -> tuple[str, ...]:
    """A feature's name for each combination of the `kinds`."""
    return tuple("_".join((name, *combination)) for combination in product(*kinds))


def _summaries(name: str, recent: RecentItems, values: Tensor) -> Group:
    """Five features from `values`, (B, R, C): the last item's, the second last's, two means and the largest."""
    return {each(name, POOLINGS): recent.pool_every_way(values), f"{name}_max": recent.max(values)}


def _decayed_mean_by_column(recent: RecentItems, values: Tensor) -> Tensor:
    """(B, R, columns, C) to (B, columns, C)."""
    return recent.pool(values.flatten(2), DECAYED_MEAN).view(len(values), *values.shape[2:])
