"""A batch of sessions as flat arrays, and the ways to pool a value over a session's recent items."""

from typing import NamedTuple

import numpy as np

from windowshop.models.data.sessions import Prefixes
from windowshop.models.recommenders.blend.kernels import Array, kernel

MAX_RECENT = 12  # of a session's items are compared with each candidate
DECAY = 0.75  # the weight of an item against the one after it

POOLINGS = "last", "second_last", "decayed_mean", "mean"
LAST, SECOND_LAST, DECAYED_MEAN, MEAN = range(len(POOLINGS))


def _pooling_weights() -> Array:
    ages = np.arange(MAX_RECENT)
    is_there = ages < np.arange(MAX_RECENT + 1)[:, None, None]
    weights: Array = is_there * np.stack([ages == 0, ages == 1, DECAY**ages, np.ones_like(ages)])
    return np.asarray(weights / weights.sum(2, keepdims=True).clip(1), np.float32)


POOLING = _pooling_weights()  # by the number of recent items, the way of pooling, and the item's age


class Entries(NamedTuple):
    """Session `i` is `items[offsets[i]:offsets[i + 1]]`, with its last item first.

    The methods are those of `nn.network.Batch`, for sessions that are not empty.
    """

    offsets: Array
    rows: Array  # the session of each entry
    items: Array
    ages: Array  # 0 for a session's last item

    @classmethod
    def of(cls, prefixes: Prefixes) -> "Entries":
        lengths = prefixes.lengths
        offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
        lengths.cumsum(out=offsets[1:])
        rows = np.arange(len(lengths)).repeat(lengths)
        ages = np.arange(len(rows)) - offsets[rows]
        return cls(offsets, rows, prefixes.items[prefixes.ends[rows] - 1 - ages].astype(np.int64, copy=False), ages)

    def newest(self, count: int) -> "Entries":
        if len(self.rows) <= count or (kept := self.ages < count).all():
            return self
        rows = self.rows[kept]
        return Entries(rows.searchsorted(np.arange(len(self.offsets))), rows, self.items[kept], self.ages[kept])

    @property
    def last(self) -> Array:
        return self.offsets[:-1]

    @property
    def lengths(self) -> Array:
        lengths: Array = self.offsets[1:] - self.offsets[:-1]
        return lengths

    def sum(self, entries: Array) -> Array:
        return sum_by(self.rows, entries, len(self.offsets) - 1)

    def mean(self, entries: Array) -> Array:
        return self.sum(entries) / self.lengths[:, None].astype(np.float32)

    def spread(self, sessions: Array) -> Array:
        return sessions.take(self.rows, 0)

    def softmax(self, logits: Array) -> Array:
        weights: Array = np.exp(logits - np.maximum.reduceat(logits, self.last)[self.rows])
        weights /= np.add.reduceat(weights, self.last)[self.rows]
        return weights


@kernel
def sum_by(rows: Array, entries: Array, count: int) -> Array:
    """(count, D). NumPy's `reduceat` goes column by column, which is ten times slower."""
    sums = np.zeros((count, entries.shape[1]), np.float32)
    for entry, row in enumerate(rows):
        for column in range(entries.shape[1]):
            sums[row, column] += entries[entry, column]
    return sums
