"""Sharing the event loop among requests.

Models run on the loop itself. Another thread would cost two hand-overs a request, and would then compete for the
interpreter lock at each array operation. So calls are short, and requests that wait share one call of the model.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from windowshop.models.filters import NO_FILTERS, Filters
from windowshop.models.query import Placement, Query
from windowshop.models.rules import Rules
from windowshop.models.saved_model import Recommendations
from windowshop.pipelines.serving.messages import BatchQuery, RerankQuery, Session, SessionQuery
from windowshop.pipelines.serving.published import Loaded

MICRO_BATCH_SECONDS = 0.025
MIN_SESSIONS = 8  # these two in one call of a model
MAX_SESSIONS = 256
LOOP_PASSES = 8  # enough for a request to get from a new connection to its answer


class _Options(NamedTuple):
    """What the sessions of one call of a model have in common."""

    k: int
    placement: Placement
    filters: Filters
    rules: Rules | None
    explain: bool

    def answer(self, model: Loaded, sessions: list[Session]) -> list[Recommendations]:
        queries = [one.items if one.user is None else Query(items=one.items, user=one.user) for one in sessions]
        return model.saved.recommend_each(queries, **self._asdict())


@dataclass
class _Group:
    sessions: list[Session] = field(default_factory=list)
    answers: list[Recommendations] | None = None


class MicroBatcher:
    def __init__(self) -> None:
        self._batch_threads = torch.get_num_threads()
        self._waiting: dict[tuple[Loaded, _Options], _Group] = {}
        self._batch_lock = asyncio.Lock()  # however many batches run, a request waits for one micro-batch

    async def single(self, model: Loaded, query: SessionQuery) -> Recommendations:
        """Requests that arrived together and ask alike go to the model together. None waits for others to come."""
        options = _Options(query.k, query.placement or "next", query.filters or NO_FILTERS, query.rules, query.explain)
        key = model, options
        group = self._waiting.setdefault(key, _Group())
        place = len(group.sessions)
        group.sessions.append(query)
        try:
            await asyncio.sleep(0)
        finally:
            if self._waiting.get(key) is group:
                del self._waiting[key]
        if group.answers is None:
            _use_threads(1)  # waking another takes longer than its share of a few sessions
            group.answers = options.answer(model, group.sessions)
        return group.answers[place]

    def rerank(self, model: Loaded, query: RerankQuery) -> Recommendations:
        """No two pages are alike, so each goes to the model alone."""
        _use_threads(1)
        return model.saved.rerank(query.page, query.items, user=query.user, rules=query.rules, explain=query.explain)

    async def batch(self, model: Loaded, query: BatchQuery) -> AsyncGenerator[list[tuple[int, Recommendations]], None]:
        """Yield a micro-batch's answers at a time, each with its place in the batch."""
        parts = _parts(model, query)
        while True:
            async with self._batch_lock:
                answers = []
                deadline = time.perf_counter() + MICRO_BATCH_SECONDS / 2
                _use_threads(self._batch_threads)
                for part in parts:
                    answers += part
                    if time.perf_counter() > deadline:
                        break
                if not answers:
                    return
                yield answers
                for _ in range(LOOP_PASSES):
                    await asyncio.sleep(0)


def _use_threads(count: int) -> None:
    if torch.get_num_threads() != count:  # setting it rebuilds a pool
        torch.set_num_threads(count)


def _parts(model: Loaded, query: BatchQuery) -> Iterator[list[tuple[int, Recommendations]]]:
    """Answer the sessions that share their options together, as many at a time as fit in a micro-batch."""
    groups: dict[tuple[Placement, Filters | None, Rules | None], list[int]] = {}
    for place, session in enumerate(query.sessions):
        groups.setdefault((session.placement or query.placement, session.filters, session.rules), []).append(place)
    model.saved.check(filters=query.filters, rules=query.rules)
    for _, filters, rules in groups:  # before any work is done
        model.saved.listing.check(filters or NO_FILTERS)
        model.saved.check(rules=rules)
    size = 2 * MIN_SESSIONS
    for (placement, filters, rules), places in groups.items():
        chosen = filters or query.filters or NO_FILTERS
        options = _Options(query.k, placement, chosen, rules or query.rules, query.explain)
        while some := places[:size]:
            del places[:size]
            started = time.perf_counter()
            found = options.answer(model, [query.sessions[place] for place in some])
            if len(some) == size:
                fitting = int(size * MICRO_BATCH_SECONDS / (time.perf_counter() - started))
                size = min(MAX_SESSIONS, max(MIN_SESSIONS, fitting))
            yield list(zip(some, found, strict=True))
