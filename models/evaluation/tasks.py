"""Each placement's own task: what to ask it about held-out sessions, and which answers are right.

All of these need sessions with a timeline. `kinds` has each item's category, or 0.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from windowshop.models.data.sessions import Floats, Indices, Prefixes, Sessions, spans
from windowshop.models.data.timeline import PURCHASE, Timeline


@dataclass(frozen=True)
class Task:
    """One question for each prefix."""

    metric: str  # "hit@k" is whether any of the k answers is right, and "precision@k" the share that are
    prefixes: Prefixes
    shoppers: Indices  # questions about one session or customer have the same number, as they are not independent
    questions: Indices  # a number of its own for each
    right: Indices  # each right answer, paired with its question's number

    @property
    def k(self) -> int:
        return int(self.metric.partition("@")[2])

    def sample(self, size: int, seed: int) -> Self:
        rows = np.sort(np.random.default_rng(seed).permutation(len(self.prefixes))[:size])
        return replace(self, prefixes=self.prefixes[rows], shoppers=self.shoppers[rows], questions=self.questions[rows])

    def gains(self, items: Indices, scores: Floats) -> Floats:
        """What each of these lists adds to the metric, which is their mean."""
        found = (np.isin(_pairs(self.questions[:, None], items), self.right) & np.isfinite(scores)).sum(1)
        gains: Floats = found / self.k if self.metric.startswith("precision") else (found > 0).astype(float)
        return gains


def next_product(sessions: Sessions) -> Task:
    return _of_targets("hit@20", sessions.examples())


def completing_baskets(sessions: Sessions, kinds: Indices) -> Task:
    """From the start of a basket, its next product, where that is the first of its category."""
    baskets = replace(sessions, weights=None).baskets()
    examples = baskets.examples()
    owners = np.repeat(np.arange(len(baskets)), baskets.lengths)
    is_first = np.zeros(len(owners), dtype=bool)
    is_first[np.unique(_pairs(owners, kinds[baskets.items]), return_index=True)[1]] = True
    return _of_targets("hit@10", examples[is_first[examples.ends] & (kinds[examples.targets] > 0)])


def alternatives(sessions: Sessions, kinds: Indices) -> Task:
    """From the first product of a category in a session, the session's other products of that category."""
    timeline, places = _timed(sessions)
    owners = np.repeat(np.arange(len(sessions)), sessions.lengths)
    _, firsts, groups = np.unique(_pairs(owners, kinds[sessions.items]), return_index=True, return_inverse=True)
    is_other = (sessions.items != sessions.items[firsts[groups]]) & (kinds[sessions.items] > 0)
    asked = np.unique(firsts[groups[is_other]])
    at = places[asked]
    context = replace(timeline.before(at), starts=at, ends=at + 1, now=timeline.events.times[at])
    right = _pairs(firsts[groups[is_other]], sessions.items[is_other])
    return Task("hit@10", Prefixes(sessions.items, asked, asked + 1, context), owners[asked], asked, right)


def customers_purchases(sessions: Sessions) -> Task:
    """For each customer who is known when the sessions' period starts and who buys during it, all that they buy."""
    timeline, _ = _timed(sessions)
    visits, start = _period(sessions)
    # A customer's visits are together, and share the place where their history starts.
    customers, firsts = np.unique(timeline.history_starts[visits], return_index=True)
    context = timeline.before(timeline.offsets[visits[firsts]])
    opened = np.minimum(context.opened, start)
    context = replace(context, opened=opened, now=opened)
    buyers, items = _purchases(timeline, visits)
    buyers = timeline.history_starts[buyers]
    asked = context.has_history & np.isin(customers, buyers)
    prefixes = replace(_empty(len(customers)), context=context)[asked]
    return Task("precision@10", prefixes, customers[asked], customers[asked], _pairs(buyers, items))


def visits_purchases(sessions: Sessions) -> Task:
    """For each visit of the sessions' period that has a purchase, what is bought in it."""
    timeline, _ = _timed(sessions)
    visits, items = _purchases(timeline, _period(sessions)[0])
    asked = np.unique(visits)
    prefixes = replace(_empty(len(asked)), context=timeline.before(timeline.offsets[asked]))
    return Task("hit@10", prefixes, asked, asked, _pairs(visits, items))


def _of_targets(metric: str, examples: Prefixes) -> Task:
    return Task(metric, examples, examples.starts, examples.ends, _pairs(examples.ends, examples.targets))


def _period(sessions: Sessions) -> tuple[Indices, float]:
    """The sessions' visits with those of that time that are too short for the split, and when the first one ended."""
    timeline, places = _timed(sessions)
    ends = timeline.events.times[timeline.offsets[1:] - 1]
    own = np.zeros(len(ends), dtype=bool)
    own[timeline.visits(places)] = True
    start = ends[own].min()
    # A visit that ended at that very time may have been learned from, as where times are dates.
    return np.flatnonzero(own | (~timeline.in_split & (start < ends) & (ends <= ends[own].max()))), start


def _purchases(timeline: Timeline, visits: Indices) -> tuple[Indices, Indices]:
    """The visit and the item of each. Where no event has a type, every event is one."""
    rows, places = spans(timeline.offsets[visits], np.diff(timeline.offsets)[visits])
    events = timeline.events[places]
    bought = (events.items >= 0) & ((events.types == PURCHASE) | (not timeline.events.types.any()))
    return visits[rows[bought]], events.items[bought]


def _timed(sessions: Sessions) -> tuple[Timeline, Indices]:
    assert sessions.timeline is not None and sessions.places is not None
    return sessions.timeline, sessions.places


def _empty(count: int) -> Prefixes:
    return Prefixes.of([()] * count)


def _pairs(first: Indices, second: Indices) -> Indices:
    return first.astype(np.int64) << 32 | second
