"""The known events of a batch of shoppers."""

from typing import NamedTuple

import numpy as np

from windowshop.models.data.sessions import Flags, Prefixes
from windowshop.models.data.timeline import DAY, UNKNOWN, Events, Known
from windowshop.models.recommenders.blend.habits import SHORTEST_BREAK, Habits
from windowshop.models.recommenders.blend.kernels import Array, insert, item_table, kernel, slot

FURTHEST_FUTURE = 365 * DAY  # a request that is later than the training by more says nothing of a history's age


class Shoppers(NamedTuple):
    """Shopper `i` has the events `offsets[i]:offsets[i + 1]` of the other arrays, oldest first."""

    offsets: Array
    items: Array
    types: Array
    is_timed: Array
    ages: Array  # in days; 0 where the time is unknown
    in_history: Array  # false for an event of this session
    visits_ago: Array  # 0 for this session and for the visit before it
    history_counts: Array  # how often the event's item is in the shopper's history
    is_in_session: Array  # whether the event's item is in this session too

    @classmethod
    def of(cls, prefixes: Prefixes, habits: Habits, blind: Flags | None, *, as_basket: bool = False) -> "Shoppers":
        """The sessions of `blind` shoppers lose their types and times, as those of a request with bare IDs do.

        A basket is only its items, whatever else the session held.
        """
        if context := prefixes.context:
            known = context.known()
            rows, events, in_session = _with_history(_bare(prefixes), known) if as_basket else known
            now = context.now.astype(float)
        else:
            rows, events, in_session = _bare(prefixes)
            now = np.full(len(prefixes), np.nan)
        offsets = rows.searchsorted(np.arange(len(prefixes) + 1))
        items = events.items.astype(np.int64)
        types = events.types.astype(np.int64) * bool(habits.profile.types)
        times = events.times.astype(float)
        if blind is not None:
            hidden = in_session & blind[rows]
            types[hidden] = UNKNOWN
            times[hidden] = np.nan
        # A request may hold several visits. What came before a longer pause than any session had is history.
        pause = max(habits.profile.longest_pause, SHORTEST_BREAK) if habits.profile.has_customers else np.inf
        placed = _place_in_time(offsets, items, times, in_session, now, habits.until, pause)
        return cls(offsets, items, types, np.isfinite(times), *placed)


@kernel
def _place_in_time(
    offsets: Array, items: Array, times: Array, in_session: Array, now: Array, until: float, longest_pause: float
) -> tuple[Array, Array, Array, Array, Array]:
    """The last five fields of `Shoppers`."""
    ages = np.zeros(len(items), np.float32)
    in_history = np.zeros(len(items), np.bool_)
    visits_ago = np.zeros(len(items), np.int64)
    history_counts = np.zeros(len(items), np.float32)
    is_in_session = np.zeros(len(items), np.bool_)
    for row in range(len(now)):
        start, end = offsets[row], offsets[row + 1]
        history_now = now[row] if now[row] < until + FURTHEST_FUTURE else until
        table = item_table(end - start)
        counts = np.zeros((len(table), 2), np.float32)  # in this session, and in the history
        has_paused = False
        for event in range(end - 1, start - 1, -1):
            age = (now[row] if in_session[event] else history_now) - times[event]
            if age > 0:
                ages[event] = age / DAY
            if event + 1 < end:
                pause = times[event + 1] - times[event]
                has_paused |= pause > longest_pause
                visits_ago[event] = visits_ago[event + 1] + (pause > SHORTEST_BREAK and in_history[event + 1])
            in_history[event] = has_paused or not in_session[event]
            counts[insert(table, items[event]), np.int64(in_history[event])] += 1
        for event in range(start, end):
            at = slot(table, items[event])
            is_in_session[event] = counts[at, 0] > 0
            history_counts[event] = counts[at, 1]
    return ages, in_history, visits_ago, history_counts, is_in_session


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
