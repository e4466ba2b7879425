"""Sessions and their prefixes as flat arrays of item indices. A prefix is two offsets, so none is ever copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Indices = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


def spans(starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
    """Lay ranges end to end: for each element, the range it belongs to and its value."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]


@dataclass(frozen=True)
class Prefixes:
    """What shoppers have seen so far: prefix `i` is `items[starts[i]:ends[i]]`."""

    items: Indices
    starts: Indices
    ends: Indices

    @classmethod
    def of(cls, sessions: Sequence[Sequence[int]]) -> Self:
        lengths = np.array([len(session) for session in sessions], dtype=np.int64)
        ends = np.cumsum(lengths)
        return cls(np.array([item for session in sessions for item in session], dtype=np.int64), ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Indices | Flags | slice) -> Self:
        return type(self)(self.items, self.starts[rows], self.ends[rows])

    @property
    def lengths(self) -> Indices:
        return self.ends - self.starts

    @property
    def targets(self) -> Indices:
        """The item after each prefix, for prefixes cut from longer sessions."""
        return self.items[self.ends]

    def entries(self, newest: int | None = None) -> tuple[Indices, Indices, Indices]:
        """The row, item and age (0 for the last) of each prefix's items, or of its `newest` ones, oldest first."""
        lengths = self.lengths if newest is None else np.minimum(self.lengths, newest)
        rows, places = spans(self.ends - lengths, lengths)
        return rows, self.items[places].astype(np.int64), self.ends[rows] - 1 - places

    def without_repeats(self) -> Self:
        """With only the first occurrence of each item in a prefix."""
        rows, items, _ = self.entries()
        first = np.sort(np.unique(rows << 32 | items, return_index=True)[1])
        lengths = np.bincount(rows[first], minlength=len(self))
        ends = np.cumsum(lengths)
        return type(self)(items[first], ends - lengths, ends)

    def chunks(self, size: int) -> Iterator[Self]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def sample(self, size: int, seed: int) -> Self:
        return self[np.sort(np.random.default_rng(seed).permutation(len(self))[:size])]


@dataclass(frozen=True)
class Sessions:
    """Whole sessions, oldest first: session `i` is `items[offsets[i]:offsets[i + 1]]`."""

    items: Indices
    offsets: Indices
    first_targets: Indices  # the position in each session of the first item that evaluation asks for

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        lists = table["items"].combine_chunks()
        offsets = np.concatenate([[0], np.cumsum(lists.value_lengths().to_numpy(), dtype=np.int64)])
        return cls(lists.flatten().to_numpy(), offsets, table["first_target"].to_numpy())

    @classmethod
    def of(cls, sessions: Sequence[Sequence[int]]) -> Self:
        whole = Prefixes.of(sessions)
        return cls(whole.items, np.concatenate([[0], whole.ends]), np.ones(len(whole), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def counts(self, catalogue_size: int) -> Indices:
        return np.bincount(self.items, minlength=catalogue_size)

    def __getitem__(self, rows: slice) -> Self:
        start, stop, _ = rows.indices(len(self))
        offsets = self.offsets[start : max(start, stop) + 1]
        return type(self)(self.items[offsets[0] : offsets[-1]], offsets - offsets[0], self.first_targets[rows])

    def __add__(self, later: Self) -> Self:
        return type(self)(
            np.concatenate([self.items, later.items]),
            np.concatenate([self.offsets, self.offsets[-1] + later.offsets[1:]]),
            np.concatenate([self.first_targets, later.first_targets]),
        )

    def without(self, hidden: Flags) -> Self:
        """With the `hidden` items taken out, and then the sessions that have no target left."""
        kept = ~hidden[self.items]
        before = np.concatenate([[0], np.cumsum(kept)])  # how many items are kept before each position
        starts = before[self.offsets[:-1]]
        lengths = np.diff(before[self.offsets])
        first_targets = np.clip(before[self.offsets[:-1] + self.first_targets] - starts, 1, lengths - 1)
        has_target = lengths > 1
        items = self.items[kept & np.repeat(has_target, self.lengths)]
        return type(self)(items, np.concatenate([[0], np.cumsum(lengths[has_target])]), first_targets[has_target])

    def examples(self) -> Prefixes:
        """The prefixes that evaluation asks about."""
        return self._prefixes(np.arange(len(self)), self.first_targets)

    def every_prefix(self, order: Indices) -> Prefixes:
        """All prefixes that have a target, session by session in the given order."""
        return self._prefixes(order, np.ones_like(order))

    def _prefixes(self, order: Indices, shortest: Indices) -> Prefixes:
        starts = self.offsets[order]
        owners, ends = spans(starts + shortest, self.lengths[order] - shortest)
        return Prefixes(self.items, starts[owners], ends)
