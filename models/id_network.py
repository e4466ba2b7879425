"""What RMMCNN and the neural baselines share: a learned vector for each item, and the way that items are scored."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from windowshop.models.data.sessions import Flags
from windowshop.models.nn.layers import dropout
from windowshop.models.nn.network import Batch, ItemTable, Network, constant
from windowshop.models.settings.baselines import BaselineSettings

SPREAD = 0.1  # of the Gaussian that item vectors start from


class IdNetwork(Network):
    """A subclass encodes a session. An item's score is its cosine with that, times `scale`, plus the item's bias.

    `vectors` is always what `embed` gave, (items, d + 1): a vector and then a bias. A subclass may append columns.
    """

    def __init__(self, settings: BaselineSettings, seen: Flags) -> None:
        super().__init__()
        self.d = settings.width
        self.scale = settings.scale
        self.dropout = settings.dropout
        self.seen = constant(seen)
        self.table = ItemTable(len(seen), self.d, SPREAD)
        self.biases = ItemTable(len(seen), 1)

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        """The session embeddings: (sessions, d)."""
        raise NotImplementedError

    def ids(self, items: Tensor) -> Tensor:
        """Unit vectors, (items, d). A cold item, which training never met, gets zeros in place of its random start."""
        return normalize(self.table(items)) * self.seen[items, None]

    def embed(self, items: Tensor) -> Tensor:
        return self.scorable(items, self.ids(items))

    def scorable(self, items: Tensor, vectors: Tensor) -> Tensor:
        """(items, d) to (items, d + 1), with the biases. A cold item with no vector scores as if its cosine were -1."""
        seen = self.seen[items, None]
        unknown = ~(seen | vectors.any(1, keepdim=True))
        return torch.cat([vectors, self.biases(items) * seen - self.scale * unknown], 1)

    def unit(self, items: Tensor, vectors: Tensor) -> Tensor:
        """Normalise (items, d) sums of an ID vector and more. A cold item's lacks its ID, and stays shorter."""
        return vectors * (vectors.square().sum(1, keepdim=True) + ~self.seen[items, None] + 1e-12).rsqrt()

    def inputs(self, batch: Batch, vectors: Tensor) -> Tensor:
        """The vector of each of the batch's entries: (entries, d)."""
        return self.as_input(vectors.index_select(0, batch.items)[:, : self.d])

    def as_input(self, unit_vectors: Tensor) -> Tensor:
        """(rows, d), scaled by √d and dropped out. At unit length they would leave gates and sigmoids nearly linear."""
        return dropout(unit_vectors * self.d**0.5, self.dropout, self.training)

    def scores(self, sessions: Tensor, vectors: Tensor) -> Tensor:
        """(sessions, d) to (sessions, items). A column of ones picks up the biases in the same product."""
        return pad(self.scale * normalize(sessions), (0, 1), value=1) @ vectors[:, : self.d + 1].T

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        return self.scores(self.encode(batch, vectors), vectors)
