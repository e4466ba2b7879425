"""Groups of items with similar embeddings, by spherical k-means. A query then scores only its nearest groups.

An item's other columns are as large as its embedding but count far less, so they would part what belongs together.
"""

import numpy as np

from windowshop.models.recommenders.blend.entries import sum_by
from windowshop.models.recommenders.blend.kernels import Array
from windowshop.models.recommenders.blend.networks import NUMPY

SAMPLED_PER_GROUP = 40  # items from which the centres are learned
ROUNDS = 8
ITEMS_PER_CHUNK = 2048


def sample_for(items: Array, groups: int) -> Array:
    return np.random.default_rng(0).permutation(items)[: SAMPLED_PER_GROUP * groups]


def centres_of(embeddings: Array, groups: int) -> Array:
    """(groups, D), from `embeddings` in random order."""
    centres = embeddings[:groups]
    for _ in range(ROUNDS):
        centres = NUMPY.normalise(sum_by(nearest(embeddings, centres), embeddings, groups))
    return centres


def nearest(embeddings: Array, centres: Array) -> Array:
    starts = range(0, len(embeddings), ITEMS_PER_CHUNK)
    return np.concatenate([(embeddings[at : at + ITEMS_PER_CHUNK] @ centres.T).argmax(1) for at in starts])
