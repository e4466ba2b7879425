"""The features that depend on no session. Each is (N,)."""

import numpy as np

from windowshop.models.recommenders.blend.cooccurrence import AS_FIRST, AS_LAST, AS_REPEAT, DECAYED_OCCURRENCES, NEXT
from windowshop.models.recommenders.blend.kernels import Array
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator

# The first columns, which the ranker is told of the session's last item too.
POPULARITY = (
    "occurrences",
    *(f"decayed_occurrences_{column}" for column in DECAYED_OCCURRENCES),
    "first_rate",
    "last_rate",
    "repeat_rate",
)


def item_features(generator: CandidateGenerator, price_levels: Array) -> dict[str, Array]:
    counted = generator.counts.sessions
    occurrences = counted.occurrences
    items = np.arange(len(occurrences))
    popularity = [
        np.log1p(occurrences),
        *(np.log1p(counted.item_counts[:, column]) for column in DECAYED_OCCURRENCES),
        *(counted.item_counts[:, column] / (occurrences + 2) for column in (AS_FIRST, AS_LAST, AS_REPEAT)),
    ]
    habits = generator.counts.habits
    return {
        **dict(zip(POPULARITY, popularity, strict=True)),
        "follows_itself_rate": counted.of_pairs(items, items)[:, NEXT] / (occurrences + 1),
        "retriever_bias": generator.vectors.embeddings[:, -1],
        "is_cold": occurrences == 0,
        **{f"has_{name}": vectors.any(1) for name, vectors in generator.vectors.spaces.items()},
        "price_level": np.log1p(price_levels),
        "has_no_price": price_levels == 0,
        **_of_content_neighbours(generator),
        **dict(sorted(habits.columns.items()) if habits else ()),
    }


def _of_content_neighbours(generator: CandidateGenerator) -> dict[str, Array]:
    """How well similar items sell, which is the best guess for a cold one."""
    if "network.content.neighbours" not in generator.retriever:
        return {}
    similarities = generator.retriever["network.content.similarities"]  # (N, K)
    occurrences = generator.counts.sessions.occurrences[generator.retriever["network.content.neighbours"]]
    return {
        "max_similarity": similarities[:, 0],
        "mean_similarity": similarities.mean(1),
        "neighbour_popularity": np.log1p(occurrences).mean(1),
        # The high powers leave only near duplicates.
        "near_duplicate_popularity_sum": np.log1p((occurrences * similarities**16).sum(1)),
        "near_duplicate_popularity_max": np.log1p((occurrences * similarities**32).max(1)),
    }
