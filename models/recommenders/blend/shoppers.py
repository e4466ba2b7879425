"""The known events of a batch of shoppers, on the device. Tensors are (E,), with an entry for each event, or (B,)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from windowshop.models.data.sessions import Flags, Indices, Prefixes
from windowshop.models.data.timeline import DAY, UNKNOWN, Events, Known
from windowshop.models.recommenders.blend.habits import SHORTEST_BREAK, Habits

FURTHEST_FUTURE = 365 * DAY  # a request that is later than the training by more says nothing of a history's age


@dataclass(frozen=True)
class Shoppers:
    count: int
    rows: Tensor
    items: Tensor
    types: Tensor
    ages: Tensor  # in days; 0 where the time is unknown
    is_timed: Tensor
    in_history: Tensor  # false for an event of this session
    visits_ago: Tensor  # 0 for this session and for the visit before it
    history_counts: Tensor  # how often the event's item is in the shopper's history
    is_in_session: Tensor  # whether the event's item is in this session too

    @classmethod
    def of(
        cls,
        prefixes: Prefixes,
        habits: Habits,
        size: int,
        device: torch.device,
        blind: Flags | None,
        *,
        as_basket: bool = False,
    ) -> Self:
        """The sessions of `blind` shoppers lose their types and times, as those of a request with bare IDs do.

        A basket is only its items, whatever else the session held.
        """
        now = np.full(len(prefixes), habits.until)
        if context := prefixes.context:
            rows, events, in_session = context.known()
            if as_basket:
                rows, events, in_session = _with_history(_bare(prefixes), Known(rows, events, in_session))
            session_now = context.now[rows]
            now = np.where(context.now < habits.until + FURTHEST_FUTURE, context.now, now)
        else:
            rows, events, in_session = _bare(prefixes)
            session_now = events.times
        hidden = in_session & (False if blind is None else blind[rows])
        times = np.where(hidden, np.nan, events.times)
        ages = np.nan_to_num(np.where(in_session, session_now, now[rows]) - times).clip(0) / DAY

        # A request may hold several visits. What came before a longer pause than any session had is history.
        pauses = np.diff(times, append=np.nan) * (np.diff(rows, append=-1) == 0)
        in_history = ~in_session | (_later_in_row(pauses > max(habits.profile.longest_pause, SHORTEST_BREAK), rows) > 0)
        in_history &= habits.profile.has_customers | ~in_session
        ends_visit = (pauses > SHORTEST_BREAK) & in_history & np.roll(in_history, -1)

        keys = rows * size + events.items
        distinct, inverse = np.unique(keys, return_inverse=True)
        arrays = (
            rows,
            events.items.astype(np.int64),
            np.where(hidden | (not habits.profile.types), UNKNOWN, events.types).astype(np.int64),
            ages.astype(np.float32),
            np.isfinite(times),
            in_history,
            _later_in_row(ends_visit, rows).astype(np.float32),
            np.bincount(inverse, in_history, len(distinct))[inverse].astype(np.float32),
            np.bincount(inverse, ~in_history, len(distinct))[inverse] > 0,
        )
        return cls(len(prefixes), *(torch.as_tensor(array, device=device) for array in arrays))

    def total(self, values: Tensor) -> Tensor:
        """(E, ...) to (B, ...)."""
        values = values.float()
        return values.new_zeros(self.count, *values.shape[1:]).index_add_(0, self.rows, values)

    def most(self, values: Tensor) -> Tensor:
        """(E,) to (B,), and at least 0."""
        return values.new_zeros(self.count).scatter_reduce_(0, self.rows, values, "amax")


def _bare(prefixes: Prefixes) -> Known:
    rows, items, _ = prefixes.entries()
    events = Events(items, np.full(len(rows), UNKNOWN), np.full(len(rows), np.nan))
    return Known(rows, events, np.ones(len(rows), dtype=bool))


def _with_history(session: Known, known: Known) -> Known:
    """`session` in place of the one that is `known`."""
    earlier = ~known.in_session
    rows = np.concatenate([known.rows[earlier], session.rows])
    order = np.argsort(rows, kind="stable")
    columns = zip(vars(known.events[earlier]).values(), vars(session.events).values(), strict=True)
    events = Events(*(np.concatenate(column)[order] for column in columns))
    return Known(rows[order], events, order >= earlier.sum())


def _later_in_row(marks: Flags, rows: Indices) -> Indices:
    """For each entry, how many of its row's are marked from there on."""
    from_here = np.append(marks[::-1].cumsum()[::-1], 0)
    counts: Indices = from_here[:-1] - from_here[np.bincount(rows).cumsum()[rows]]
    return counts
