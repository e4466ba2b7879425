"""The features that compare the company that items keep.

A rare item's own embedding is noisy. Its neighbourhood, the mean embedding of the items that occur with it, is less so.
"""

import math

import numpy as np

from windowshop.models.recommenders.blend.entries import DECAYED_MEAN, POOLING
from windowshop.models.recommenders.blend.kernels import ZERO, Array, columns, dot, kernel, routine

LARGEST_CODE = 127  # unit vectors are kept in 8 bits

# Products of the candidate's vector, named first, with the decayed mean of the recent items'.
NEIGHBOURHOOD = columns("with_embeddings", "with_neighbourhoods", "embedding_with_neighbourhoods")


@kernel
def neighbourhoods(embeddings: Array, neighbours: Array, weights: Array) -> Array:
    """(N, D): zeros for an item without neighbours."""
    width = embeddings.shape[1] - 1
    codes = np.zeros((len(embeddings), width), np.int8)
    for item in range(len(codes)):
        mean = np.zeros((1, width), np.float32)
        for place, neighbour in enumerate(neighbours[item]):
            for column in range(width):
                mean[0, column] += weights[item, place] * embeddings[neighbour, column]
        scale = LARGEST_CODE / (math.sqrt(dot(mean, ZERO, mean, ZERO, ZERO, width)) + 1e-9)
        for column in range(width):
            codes[item, column] = round(scale * mean[0, column])
    return codes


@routine
def compare_neighbourhoods(embeddings: Array, codes: Array, recent: Array, items: Array, out: Array) -> None:
    width = codes.shape[1]
    means = np.zeros((2, width), np.float32)
    for age, item in enumerate(recent):
        recency = POOLING[len(recent), DECAYED_MEAN, age]
        for column in range(width):
            means[0, column] += recency * embeddings[item, column]
            means[1, column] += recency * np.float32(codes[item, column] / LARGEST_CODE)
    for candidate in range(len(items)):
        item = items[candidate]
        out[candidate, NEIGHBOURHOOD.with_embeddings] = dot(means, ZERO, codes, item, ZERO, width) / LARGEST_CODE
        out[candidate, NEIGHBOURHOOD.with_neighbourhoods] = (
            dot(means, ZERO + 1, codes, item, ZERO, width) / LARGEST_CODE
        )
        out[candidate, NEIGHBOURHOOD.embedding_with_neighbourhoods] = dot(
            means, ZERO + 1, embeddings, item, ZERO, width
        )
