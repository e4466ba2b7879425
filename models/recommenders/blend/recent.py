"""A session's newest items, and the ways to pool a value over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from windowshop.models.data.sessions import Prefixes

MAX_RECENT = 12  # of a session's items are compared with each candidate
POSITIONS = 4  # the newest of those have features of their own, so R is at least this
DECAY = 0.75  # the weight of an item against the one after it

# The rows of `RecentItems.pooling`.
LAST, SECOND_LAST, DECAYED_MEAN, MEAN = range(4)


@dataclass(frozen=True)
class RecentItems:
    """The last item comes first. A session shorter than R is padded with its first item."""

    items: Tensor  # (B, R, 1), to broadcast against candidates of (B, 1, C)
    mask: Tensor  # (B, R, 1): 0 for padding, and otherwise 1
    pooling: Tensor  # (B, 4, R): weights over the items
    lengths: Tensor  # (B, 1, 1): of the whole sessions

    @classmethod
    def of(cls, prefixes: Prefixes, device: torch.device) -> Self:
        ages = np.arange(max(POSITIONS, min(MAX_RECENT, prefixes.lengths.max())))  # (R,)
        mask = ages < prefixes.lengths[:, None]
        items = prefixes.items[np.maximum(prefixes.ends[:, None] - 1 - ages, prefixes.starts[:, None])]
        weights = mask[:, None] * np.stack([ages == 0, ages == 1, DECAY**ages, np.ones_like(ages)])
        pooling = weights / weights.sum(2, keepdims=True).clip(1)
        return cls(
            items=torch.as_tensor(items[..., None], dtype=torch.int64, device=device),
            mask=torch.as_tensor(mask[..., None], dtype=torch.float32, device=device),
            pooling=torch.as_tensor(pooling, dtype=torch.float32, device=device),
            lengths=torch.as_tensor(prefixes.lengths[:, None, None], dtype=torch.float32, device=device),
        )

    @cached_property
    def _pooling_rows(self) -> tuple[Tensor, ...]:
        return self.pooling.chunk(4, 1)

    def rows_of(self, table: Tensor) -> Tensor:
        """(N, X) to (B, R, X)."""
        return embedding(self.items[..., 0], table)

    def cosines(self, unit_vectors: Tensor, others: Tensor) -> Tensor:
        """(B, R, C): between the recent items and `others`, (B, C), by their `unit_vectors`, (N, X)."""
        return self.rows_of(unit_vectors) @ embedding(others, unit_vectors).mT

    def pool(self, values: Tensor, way: int) -> Tensor:
        """(B, R, X) to (B, 1, X), by one row of `pooling`."""
        return self._pooling_rows[way].bmm(values)

    def pool_every_way(self, values: Tensor) -> Tensor:
        """(B, R, X) to (B, 4, X)."""
        return self.pooling.bmm(values)

    def sum(self, values: Tensor) -> Tensor:
        """(B, R, X) to (B, 1, X)."""
        return self.mask.mT.bmm(values)

    def max(self, values: Tensor) -> Tensor:
        """(B, R, X) to (B, 1, X), and at least 0."""
        return (values * self.mask).amax(1, keepdim=True).relu()
