"""Graphs over the catalogue, counted from the training sessions. A node keeps only a fixed number of its edges."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from windowshop.models.data.sessions import Indices, Sessions
from windowshop.models.nn.layers import NEVER


def counted(sources: Indices, targets: Indices, shape: tuple[int, int]) -> csr_array:
    """How often each pair occurs: (sources, targets)."""
    return csr_array((np.ones(len(sources), dtype=np.float32), (sources, targets)), shape=shape)


def followers(sessions: Sessions, size: int, distance: int = 1) -> csr_array:
    """How often the column's item comes `distance` places after the row's: (size, size)."""
    owners = np.repeat(np.arange(len(sessions)), sessions.lengths)
    earlier = np.flatnonzero(owners[distance:] == owners[:-distance])
    return counted(sessions.items[earlier], sessions.items[earlier + distance], (size, size))


class Adjacent:
    """The vectors of a row of neighbours for each of some nodes. A neighbour that several share is read once."""

    def __init__(self, neighbours: Tensor, weights: Tensor, vectors_of: Callable[[Tensor], Tensor]) -> None:
        """`neighbours` and `weights` are (nodes, neighbours)."""
        distinct, self.places = neighbours.unique(return_inverse=True)  # type: ignore[no-untyped-call]
        self.vectors = vectors_of(distinct)  # (distinct, d)
        self.weights = weights

    def mean(self) -> Tensor:
        """Weighted by the edges: (nodes, d)."""
        return self._weighted(self.weights)

    def products(self, vector: Tensor) -> Tensor:
        """Each neighbour's dot product with `vector`: (nodes, neighbours)."""
        return (self.vectors @ vector).take(self.places)

    def attended(self, logits: Tensor) -> Tensor:
        """Weighted by the softmax of `logits` (nodes, neighbours): (nodes, d). A node with no neighbour gets zeros."""
        present = self.weights > 0
        return self._weighted(logits.where(present, NEVER).softmax(1) * present)

    def _weighted(self, weights: Tensor) -> Tensor:
        return embedding_bag(self.places, self.vectors, mode="sum", per_sample_weights=weights)


class Neighbours(nn.Module):
    """For each node, up to `count` items with weights that add up to 1. A weight of 0 marks an empty place."""

    def __init__(self, size: int, count: int) -> None:
        super().__init__()
        self.items = nn.Buffer(torch.zeros(size, count, dtype=torch.int32))
        self.weights = nn.Buffer(torch.zeros(size, count))

    def fill(self, edges: csr_array) -> csr_array:
        """Keep the heaviest edges of each row of (nodes, items), and return those in the same shape.

        Ties are broken at random, so that they do not favour low indices.
        """
        rows = np.repeat(np.arange(edges.shape[0]), np.diff(edges.indptr))
        order = np.lexsort((np.random.default_rng(0).random(len(rows)), -edges.data, rows))
        places = np.arange(len(rows)) - edges.indptr[rows]
        kept = places < self.items.shape[1]
        rows = rows[kept]
        places = places[kept]
        items = edges.indices[order[kept]]
        weights = edges.data[order[kept]]
        weights = weights / np.bincount(rows, weights)[rows]
        self.items.numpy()[rows, places] = items
        self.weights.numpy()[rows, places] = weights
        return csr_array((weights, (rows, items)), shape=edges.shape)

    def around(self, nodes: Tensor, vectors_of: Callable[[Tensor], Tensor]) -> Adjacent:
        return Adjacent(self.items[nodes].long(), self.weights[nodes], vectors_of)
