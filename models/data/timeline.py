"""What a shop knows beyond a session's items: each event's type and time, and whose it is."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from windowshop.models.data.spans import Flags, Floats, Indices, spans

TYPES = "unknown", "view", "cart", "purchase", "other"
UNKNOWN, VIEW, CART, PURCHASE, OTHER = range(len(TYPES))
DAY = 86_400.0  # times are seconds since 1970
MAX_HISTORY = 2000  # a customer's newest events count
MAX_PAST = 5_000_000  # the shop's newest events count
LONGEST_SILENCE = 3 * DAY  # of the whole shop, by the clock that ages its events


@dataclass(frozen=True)
class Events:
    items: Indices  # -1 for one that the model must not see
    types: Indices
    times: Floats  # NaN where unknown

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, places: Indices | Flags | slice) -> Self:
        return type(self)(self.items[places], self.types[places], self.times[places])


class Known(NamedTuple):
    """The events that are known of each shopper, end to end and oldest first."""

    rows: Indices
    events: Events
    in_session: Flags  # false for those of earlier sessions


@dataclass(frozen=True)
class Context:
    """For each shopper, earlier sessions are `events[history_starts:starts]` and this one is `events[starts:ends]`."""

    events: Events
    history_starts: Indices
    starts: Indices
    ends: Indices
    opened: Floats  # when the session began; NaN where that is unknown
    now: Floats  # when its last event was, or when it began if it has none

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Indices | Flags | slice) -> Self:
        bounds = self.history_starts[rows], self.starts[rows], self.ends[rows]
        return type(self)(self.events, *bounds, self.opened[rows], self.now[rows])

    def known(self) -> Known:
        """Sessions can overlap, so a history is cut by time too: it holds only what was before this session."""
        firsts = np.maximum(self.history_starts, self.starts - MAX_HISTORY)
        rows, places = spans(firsts, self.ends - firsts)
        in_session = places >= self.starts[rows]
        kept = (in_session | ~(self.events.times[places] >= self.opened[rows])) & (self.events.items[places] >= 0)
        return Known(rows[kept], self.events[places[kept]], in_session[kept])

    @property
    def has_history(self) -> Flags:
        found: Flags = self.history_starts < self.starts
        found[found] = ~(self.events.times[self.history_starts[found]] >= self.opened[found])
        return found

    def as_history(self) -> Self:
        """Of the same shoppers when they come back, at an unknown time. What was not known stays unknown."""
        rows, events, _ = self.known()
        offsets = np.searchsorted(rows, np.arange(len(self) + 1))
        unknown = np.full(len(self), np.nan)
        return type(self)(events, offsets[:-1], offsets[1:], offsets[1:], unknown, unknown)

    def anonymous(self, rows: Flags | bool = True) -> Self:
        return replace(self, history_starts=np.where(rows, self.starts, self.history_starts))


class Past(NamedTuple):
    """The shop's events up to some session, visit by visit and oldest first."""

    events: Events
    visits: Indices  # rises from 0
    customers: Indices  # 0 for an anonymous shopper
    ages: Floats  # in days


@dataclass(frozen=True)
class Timeline:
    """Every visit, also those of one item. A customer's visits are together, oldest first."""

    events: Events
    offsets: Indices  # visit `i` is `events[offsets[i]:offsets[i + 1]]`
    customers: Indices  # of each visit: a salted hash, or 0
    history_starts: Indices  # of each visit: where its customer's events start
    in_split: Flags  # of each visit: whether it is a session of the split
    moves: Indices  # of each visit as it is stored: its number here
    stored_offsets: Indices

    @classmethod
    def from_arrow(cls, timeline: pa.Table, sessions: pa.Table) -> Self:
        """From the two whole tables."""
        items, types, numbers, keys = (timeline[name].to_numpy() for name in ("item", "type", "visit", "customer"))
        times = timeline["time"].cast(pa.int64()).to_numpy() / 1e6
        starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        lengths = np.diff(starts, append=len(numbers))
        # By each customer's first visit, and not by their hash, so that the salt changes no result.
        _, firsts, groups = np.unique(keys[starts], return_index=True, return_inverse=True)
        owners = np.where(keys[starts] == 0, np.arange(len(starts)), firsts[groups])
        order = np.lexsort((times[starts], owners))
        offsets = np.concatenate([[0], lengths[order].cumsum()])
        in_split = np.zeros(len(starts), dtype=bool)
        lists = sessions["places"].combine_chunks()
        first_places = lists.values.to_numpy()[lists.offsets.to_numpy()[:-1]]
        in_split[np.searchsorted(starts, first_places, side="right") - 1] = True
        return cls(
            events=Events(items, types, times)[spans(starts[order], lengths[order])[1]],
            offsets=offsets,
            customers=keys[starts[order]],
            history_starts=offsets[np.searchsorted(owners[order], owners[order])],
            in_split=in_split[order],
            moves=np.argsort(order),
            stored_offsets=starts,
        )

    def places(self, stored: Indices) -> Indices:
        """Where these rows of the stored table are in `events`."""
        visits = np.searchsorted(self.stored_offsets, stored, side="right") - 1
        places: Indices = stored - self.stored_offsets[visits] + self.offsets[self.moves[visits]]
        return places

    def visits(self, places: Indices) -> Indices:
        return np.searchsorted(self.offsets, places, side="right") - 1

    def before(self, places: Indices) -> Context:
        """All that was known just before each of these events."""
        visits = self.visits(places)
        starts = self.offsets[visits]
        times = self.events.times
        now = times[np.maximum(places - 1, starts)]
        return Context(self.events, self.history_starts[visits], starts, places, times[starts], now)

    def reaches(self, places: Indices, *types: int) -> Flags:
        """Whether the visit has an event of one of these types for the item at each place, there or later."""
        found = np.flatnonzero(np.isin(self.events.types, types) & (self.events.items >= 0))[::-1]
        keys, lasts = np.unique(self.visits(found) << 32 | self.events.items[found], return_index=True)
        if not len(keys):
            return np.zeros(len(places), dtype=bool)
        wanted = self.visits(places) << 32 | self.events.items[places]
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        reached: Flags = (keys[at] == wanted) & (found[lasts[at]] >= places)
        return reached

    def without(self, hidden: Flags, until: float = np.inf) -> Self:
        """As if the `hidden` items had had no event `until` then."""
        items = np.where(hidden[self.events.items] & (self.events.times <= until), -1, self.events.items)
        return replace(self, events=replace(self.events, items=items))

    def past(self, places: Indices) -> Past:
        """The visits of these events, and those outside the split that ended no later."""
        ends = self.events.times[self.offsets[1:] - 1]
        own = np.zeros(len(ends), dtype=bool)
        own[self.visits(places)] = True
        visits = np.flatnonzero(own | (~self.in_split & (ends <= ends[own].max())))
        visits = visits[np.argsort(ends[visits], kind="stable")]
        lengths = np.diff(self.offsets)[visits]
        newest = slice(-max(1, int((lengths[::-1].cumsum() <= MAX_PAST).sum())), None)
        visits = visits[newest]
        rows, at = spans(self.offsets[visits], lengths[newest])
        # A stray date years ahead must not make all other events ancient.
        clock = np.diff(ends[visits], prepend=ends[visits[0]]).clip(max=LONGEST_SILENCE).cumsum()
        ages = (clock[-1] - clock + ends[visits])[rows] - self.events.times[at]
        seen = self.events.items[at] >= 0
        return Past(self.events[at[seen]], rows[seen], self.customers[visits][rows[seen]], ages[seen] / DAY)
