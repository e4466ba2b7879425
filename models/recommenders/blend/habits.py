"""What the timeline says of each product: how it sells by the clock, and how often customers come back to it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from windowshop.models.data.catalogue import grown
from windowshop.models.data.sessions import Flags, Floats, Indices, Sessions, spans
from windowshop.models.data.timeline import CART, DAY, PURCHASE, TYPES, VIEW, Context, Past
from windowshop.models.recommenders.base import State, Task

HALF_LIVES = {"3h": 1 / 8, "1d": 1, "7d": 7, "30d": 30}  # in days
SHORTEST_BREAK = 1800.0  # seconds between two visits
SMALLEST_SHARE = 1e-6
STRAY_SHARE = 0.01  # of the events may be dated far ahead


@dataclass(frozen=True)
class Profile:
    """What a shop's log tells apart. It is settled once, so that all folds of a training have the same features."""

    types: tuple[int, ...]  # of VIEW, CART and PURCHASE; none where all events are of one type
    has_customers: bool
    longest_pause: float  # within a session, in seconds

    @classmethod
    def of(cls, past: Past) -> Self:
        found = np.unique(past.events.types).tolist()
        firsts = np.flatnonzero(np.diff(past.visits, prepend=-1))
        customers = past.customers[firsts][past.customers[firsts] != 0]
        return cls(
            types=tuple(kind for kind in (VIEW, CART, PURCHASE) if kind in found and len(found) > 1),
            has_customers=len(np.unique(customers)) < len(customers),
            longest_pause=float(np.diff(past.events.times)[np.diff(past.visits) == 0].max(initial=0)),
        )


def tasks_of(profile: Profile | None) -> tuple[Task, ...]:
    """What can be learned from a log. Without a timeline it has no profile."""
    if profile is None:
        return ("next",)
    return ("next", "for_you", "together") if profile.has_customers else ("next", "together")


@dataclass(frozen=True)
class Habits:
    profile: Profile
    until: float  # the time of the last event, but for stray ones
    columns: dict[str, Floats]  # (N,) each. All are 0 for a product without events.

    @classmethod
    def of(cls, sessions: Sessions, size: int, profile: Profile) -> Self:
        past = sessions.past()
        items = past.events.items
        decays = {name: 0.5 ** (past.ages / half_life) for name, half_life in HALF_LIVES.items()}
        # Shares, and not counts, which would be larger when the model is served than when the ranker learned them.
        columns = {f"share_{name}": _log_share(np.bincount(items, decay, size)) for name, decay in decays.items()}
        oldest = np.zeros(size)
        np.maximum.at(oldest, items, past.ages)
        columns["share_of_days_on_sale"] = oldest / max(oldest.max(), 1)
        events = np.bincount(items, minlength=size)
        for kind in profile.types:
            own = past.events.types == kind
            columns[f"{TYPES[kind]}_rate"] = np.bincount(items, own, size) / (events + 2)
            columns[f"{TYPES[kind]}_share_7d"] = _log_share(np.bincount(items, own * decays["7d"], size))
        if profile.has_customers:
            columns |= _repurchases(past, size, only_purchases=PURCHASE in profile.types)
        # Each event's time and age tell when the log ends. They differ only across a silence, as before a stray date.
        until = float(np.quantile(past.events.times + past.ages * DAY, 1 - STRAY_SHARE, method="lower"))
        return cls(profile, until, {name: column.astype(np.float32) for name, column in columns.items()})

    def are_over(self, context: Context) -> Flags:
        """Whose events are several visits, of which even the last had ended before the training data did."""
        pause = max(self.profile.longest_pause, SHORTEST_BREAK)
        has_ended = context.now < self.until - pause
        rows, places = spans(context.starts + 1, (context.ends - context.starts - 1).clip(0) * has_ended)
        is_break = context.events.times[places] - context.events.times[places - 1] > pause
        over: Flags = np.bincount(rows, is_break, len(context)) > 0
        return over

    def state(self) -> State:
        return {f"columns.{name}": column for name, column in self.columns.items()} | {
            "types": np.array(self.profile.types, dtype=np.int64),
            "has_customers": np.array([self.profile.has_customers]),
            "longest_pause": np.array([self.profile.longest_pause]),
            "until": np.array([self.until]),
        }

    @classmethod
    def restore(cls, state: State, size: int) -> Self:
        """For a catalogue of `size` items, which may have grown since."""
        profile = Profile(tuple(state["types"].tolist()), state["has_customers"].item(), state["longest_pause"].item())
        columns = {name.removeprefix("columns."): array for name, array in state.items() if "." in name}
        return cls(profile, state["until"].item(), {name: grown(column, size) for name, column in columns.items()})


def _log_share(counts: Floats | Indices) -> Floats:
    shares: Floats = np.log1p(counts / max(counts.sum(), 1e-30) / SMALLEST_SHARE)
    return shares


def _repurchases(past: Past, size: int, *, only_purchases: bool) -> dict[str, Floats]:
    counted = (past.customers != 0) & ((past.events.types == PURCHASE) | (not only_purchases))
    items, customers, visits, times = (
        array[counted] for array in (past.events.items, past.customers, past.visits, past.events.times)
    )
    order = np.lexsort((items, customers))  # it is stable, so each pair's visits stay in order
    items, customers, visits, times = (array[order] for array in (items, customers, visits, times))
    is_same_pair = (np.diff(items, prepend=-1) == 0) & (np.diff(customers, prepend=0) == 0)
    is_again = is_same_pair & (np.diff(visits, prepend=-1) != 0)
    buyers = np.bincount(items, ~is_same_pair, size)
    again = np.bincount(items, is_again, size)
    days = np.diff(times, prepend=0).clip(0) / DAY
    return {
        "buyers_share": _log_share(buyers),
        "repurchase_rate": again / (buyers + again + 2),
        "repurchase_interval": np.bincount(items, np.log1p(days) * is_again, size) / again.clip(1),
    }
