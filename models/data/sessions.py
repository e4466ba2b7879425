"""Sessions and their prefixes as flat arrays of item indices. A prefix is two offsets, so none is ever copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from windowshop.models.data.spans import Flags, Floats, Indices, spans
from windowshop.models.data.timeline import PURCHASE, UNKNOWN, VIEW, Context, Events, Past, Timeline

__all__ = ["Flags", "Floats", "Indices", "Objective", "Prefixes", "Sessions", "spans"]

Objective = Literal["next", "purchases", "revenue"]
Rows = Indices | Flags | slice
ByRow = TypeVar("ByRow", Context, Floats, Indices)


def _rows_of(optional: ByRow | None, rows: Rows) -> ByRow | None:
    return None if optional is None else optional[rows]


def _joined(first: NDArray[Any] | None, second: NDArray[Any] | None) -> NDArray[Any] | None:
    return None if first is None or second is None else np.concatenate([first, second])


@dataclass(frozen=True)
class Prefixes:
    """What shoppers have seen so far: prefix `i` is `items[starts[i]:ends[i]]`."""

    items: Indices
    starts: Indices
    ends: Indices
    context: Context | None = None  # the types and times of the events, and the customers' earlier sessions
    weights: Floats | None = None  # what each target is worth, where they differ

    @classmethod
    def of(cls, sessions: Sequence[Sequence[int]]) -> Self:
        lengths = np.array([len(session) for session in sessions], dtype=np.int64)
        ends = np.cumsum(lengths)
        return cls(np.array([item for session in sessions for item in session], dtype=np.int64), ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Rows) -> Self:
        optional = _rows_of(self.context, rows), _rows_of(self.weights, rows)
        return type(self)(self.items, self.starts[rows], self.ends[rows], *optional)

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
        return replace(self, items=items[first], starts=ends - lengths, ends=ends)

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
    timeline: Timeline | None = None
    places: Indices | None = None  # of each of `items` in the timeline
    weights: Floats | None = None  # what each of `items` is worth as a target; one that is worth 0 is none

    @classmethod
    def from_arrow(cls, table: pa.Table, timeline: Timeline | None = None) -> Self:
        lists = table["items"].combine_chunks()
        offsets = np.concatenate([[0], np.cumsum(lists.value_lengths().to_numpy(), dtype=np.int64)])
        places = timeline.places(table["places"].combine_chunks().flatten().to_numpy()) if timeline else None
        return cls(lists.flatten().to_numpy(), offsets, table["first_target"].to_numpy(), timeline, places)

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
        return self._entries(slice(offsets[0], offsets[-1]), offsets - offsets[0], self.first_targets[rows])

    def __add__(self, later: Self) -> Self:
        places = _joined(self.places, later.places)
        return type(self)(
            np.concatenate([self.items, later.items]),
            np.concatenate([self.offsets, self.offsets[-1] + later.offsets[1:]]),
            np.concatenate([self.first_targets, later.first_targets]),
            None if places is None else later.timeline,
            places,
            _joined(self.weights, later.weights),
        )

    def without(self, hidden: Flags) -> Self:
        """With the `hidden` items taken out, and then the sessions that have no target left."""
        sessions = self._keeping(~hidden[self.items])
        return replace(sessions, timeline=self.timeline and self.timeline.without(hidden))

    def chosen(self, rows: Flags) -> Self:
        return self._keeping(rows.repeat(self.lengths))

    def baskets(self) -> Self:
        """With only what was bought, or chosen beyond a view. Where all events are of one type, that is everything."""
        if self.timeline is None or self.places is None:
            return self
        kinds = set(np.unique(self.timeline.events.types).tolist())
        return self._keeping(self.timeline.reaches(self.places, *kinds - {VIEW})) if kinds > {VIEW} else self

    def valued(self, objective: Objective, prices: Floats) -> Self:
        """With each target's worth. `prices` are by item, and an item without one is worth the median."""
        if objective == "next":
            return self
        weights = np.ones(len(self.items))
        if self.timeline and self.places is not None and self.timeline.events.types.any():
            weights *= self.timeline.reaches(self.places, PURCHASE)
        if objective == "revenue":
            weights *= np.nan_to_num(prices, nan=float(np.nanmedian(prices)))[self.items]
        return replace(self, weights=weights)

    def past(self) -> Past:
        """What the shop knew at the end of these sessions. Without a timeline, all of it happened today."""
        if self.timeline and self.places is not None:
            return self.timeline.past(self.places)
        zeros = np.zeros(len(self.items), dtype=np.int64)
        events = Events(self.items, zeros + UNKNOWN, zeros + np.nan)
        return Past(events, np.repeat(np.arange(len(self)), self.lengths), zeros, zeros + 0.0)

    def examples(self) -> Prefixes:
        """The prefixes that evaluation asks about."""
        prefixes = self._prefixes(np.arange(len(self)), self.first_targets)
        if self.weights is not None:
            prefixes = replace(prefixes, weights=self.weights[prefixes.ends])[self.weights[prefixes.ends] > 0]
        return self._with_context(prefixes)

    def openings(self) -> Prefixes:
        """Each session before its first event: an empty prefix, with the customer's earlier sessions."""
        prefixes = Prefixes(self.items, self.offsets[:-1], self.offsets[:-1])
        if self.timeline is None or self.places is None:
            return prefixes
        starts = self.timeline.offsets[self.timeline.visits(self.places[prefixes.starts])]
        return replace(prefixes, context=self.timeline.before(starts))

    def every_prefix(self, order: Indices) -> Prefixes:
        """All prefixes that have a target, session by session in the given order. They are bare items."""
        return self._prefixes(order, np.ones_like(order))

    def _prefixes(self, order: Indices, shortest: Indices) -> Prefixes:
        starts = self.offsets[order]
        owners, ends = spans(starts + shortest, self.lengths[order] - shortest)
        return Prefixes(self.items, starts[owners], ends)

    def _with_context(self, prefixes: Prefixes) -> Prefixes:
        if self.timeline is None or self.places is None:
            return prefixes
        return replace(prefixes, context=self.timeline.before(self.places[prefixes.ends]))

    def _keeping(self, kept: Flags) -> Self:
        """With only these entries, and only the sessions that still have a target."""
        before = np.concatenate([[0], np.cumsum(kept)])  # how many items are kept before each position
        starts = before[self.offsets[:-1]]
        lengths = np.diff(before[self.offsets])
        first_targets = np.clip(before[self.offsets[:-1] + self.first_targets] - starts, 1, lengths - 1)
        has_target = lengths > 1
        offsets = np.concatenate([[0], np.cumsum(lengths[has_target])])
        return self._entries(kept & np.repeat(has_target, self.lengths), offsets, first_targets[has_target])

    def _entries(self, entries: Rows, offsets: Indices, first_targets: Indices) -> Self:
        optional = _rows_of(self.places, entries), _rows_of(self.weights, entries)
        return type(self)(self.items[entries], offsets, first_targets, self.timeline, *optional)
