"""Sharing the event loop among requests.

Models run on the loop itself. Another thread would cost two hand-overs a request, and would then compete for the
interpreter lock at each array operation. So calls are short, and requests that wait share one call of the model.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field

import torch

from windowshop.models.filters import NO_FILTERS, Filters
from windowshop.models.saved_model import Recommendations
from windowshop.pipelines.serving.messages import BatchQuery, SessionQuery
from windowshop.pipelines.serving.published import Loaded

MICRO_BATCH_SECONDS = 0.025
MIN_SESSIONS = 8  # these two in one call of a model
MAX_SESSIONS = 256
LOOP_PASSES = 8  # enough for a request to get from a new connection to its answer


@dataclass
class _Group:
    sessions: list[list[str]] = field(default_factory=list)
    answers: list[Recommendations] | None = None


class MicroBatcher:
    def __init__(self) -> None:
        self._batch_threads = torch.get_num_threads()
        self._waiting: dict[tuple[Loaded, int, Filters, bool], _Group] = {}
        self._batch_lock = asyncio.Lock()  # however many batches run, a request waits for one micro-batch

    async def single(self, model: Loaded, query: SessionQuery) -> Recommendations:
        """Requests that arrived together and ask alike go to the model together. None waits for others to come."""
        key = model, query.k, query.filters or NO_FILTERS, query.explain
        group = self._waiting.setdefault(key, _Group())
        place = len(group.sessions)
        group.sessions.append(query.items)
        try:
            await asyncio.sleep(0)
        finally:
            if self._waiting.get(key) is group:
                del self._waiting[key]
        if group.answers is None:
            _use_threads(1)  # waking another takes longer than its share of a few sessions
            group.answers = model.saved.recommend_each(
                group.sessions, query.k, filters=query.filters, explain=query.explain
            )
        return group.answers[place]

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
    """Answer the sessions that share filters together, as many at a time as fit in a micro-batch."""
    groups: dict[Filters | None, list[int]] = {}
    for place, session in enumerate(query.sessions):
        groups.setdefault(session.filters, []).append(place)
    for filters in groups:  # before any work is done
        model.saved.listing.check(filters or query.filters or NO_FILTERS)
    size = 2 * MIN_SESSIONS
    for filters, places in groups.items():
        while some := places[:size]:
            del places[:size]
            started = time.perf_counter()
            sessions = [query.sessions[place].items for place in some]
            found = model.saved.recommend_each(
                sessions, query.k, filters=filters or query.filters, explain=query.explain
            )
            if len(some) == size:
                fitting = int(size * MICRO_BATCH_SECONDS / (time.perf_counter() - started))
                size = min(MAX_SESSIONS, max(MIN_SESSIONS, fitting))
            yield list(zip(some, found, strict=True))
