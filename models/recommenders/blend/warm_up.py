"""Compiles the kernels into Numba's cache, so that no first request waits for that. It needs no model and no torch.

python -m windowshop.models.recommenders.blend.warm_up
"""

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes
from windowshop.models.recommenders.blend.cooccurrence import AS_REPEAT, PAIR_COLUMNS, Cooccurrence
from windowshop.models.recommenders.blend.counts import Counts, prefixed
from windowshop.models.recommenders.blend.features.extractor import FeatureExtractor
from windowshop.models.recommenders.blend.habits import Habits, Profile
from windowshop.models.recommenders.blend.kernels import Array
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator
from windowshop.models.recommenders.blend.retrieval.items import ItemVectors
from windowshop.models.settings import BlendSettings


def warm_up() -> None:
    """Ask the first stage of a shop with one item, in which every weight and count is 1."""

    def ones(*shape: int) -> Array:
        return np.ones(shape, dtype=np.float32)

    counted = {"item_counts": ones(1, AS_REPEAT + 1), "neighbours": 0 * ones(1, 1), "neighbour_weights": ones(1, 1)}
    counted |= {f"{table}.keys": 0 * ones(1) for table in ("pairs", "triples", "category_pairs")}
    counted |= {"triples.sums": ones(2, 1), "category_pairs.sums": ones(2, 1)}
    cooccurrence = Cooccurrence.restore(counted | {"pairs.sums": ones(2, PAIR_COLUMNS).astype(np.float16)}, 1)
    counts = Counts(cooccurrence, cooccurrence, Habits(Profile((), False, 0.0), 0.0, {}))
    network = {f"{layer}.weight": ones(1, 1) for layer in ("key", "ages", "attention.1")}
    network |= {
        "query.weight": ones(1, 2),
        "projection.weight": ones(1, 2),
        "key.bias": ones(1),
        "repeat_bonus": ones(),
    }
    retriever = prefixed("network", network) | {"seen": ones(1)}
    catalogue = Catalogue.of(["item"])
    vectors = ItemVectors.of(ones(1, 2), catalogue, cooccurrence.occurrences)
    generator = CandidateGenerator(BlendSettings(), catalogue, retriever, counts, vectors, repeats=True)
    FeatureExtractor(generator)(generator.generate("next", Prefixes.of([[0]]), None))


if __name__ == "__main__":
    warm_up()
