"""Answering a batch without holding up other requests.

Models run on the event loop itself. Another thread would compete for the interpreter lock at each array operation. So
a batch goes to the model in short calls, and the loop gets its turn between them.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator

from windowshop.models.filters import NO_FILTERS, Filters
from windowshop.models.query import Placement, Query
from windowshop.models.rules import Rules
from windowshop.models.saved_model import Recommendations, SavedModel
from windowshop.pipelines.serving.messages import BatchQuery

SLICE_SECONDS = 0.003
MAX_SLICE_SECONDS = 0.025
MAX_SESSIONS = 256  # in one call of a model
LOOP_PASSES = 8  # enough for a request to get from a new connection to its answer


class Slicer:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()  # however many batches run, a request waits for one slice

    async def run(self, steps: Iterator[object], client_left: Awaitable[object]) -> bool:
        """Take all the `steps`, unless the client leaves first."""
        left = asyncio.ensure_future(client_left)
        try:
            while not left.done():
                async with self._lock:
                    deadline = time.perf_counter() + SLICE_SECONDS / 2
                    if not any(time.perf_counter() > deadline for _ in steps):
                        return True
                    for _ in range(LOOP_PASSES):
                        await asyncio.sleep(0)
            return False
        finally:
            left.cancel()


def answer(
    model: Callable[[], SavedModel], query: BatchQuery, keep: Callable[[int, Recommendations], None]
) -> Iterator[None]:
    """In short steps. Sessions that share their options go together, and `keep` gets each answer with its place."""
    model().check(filters=query.filters, rules=query.rules)
    groups: dict[tuple[Placement, Filters | None, Rules | None], list[int]] = {}
    for place, session in enumerate(query.sessions):
        groups.setdefault((session.placement or query.placement, session.filters, session.rules), []).append(place)
        yield
    for _, filters, rules in groups:  # before any work is done
        model().listing.check(filters or NO_FILTERS)
        model().check(rules=rules)
        yield
    size = 1
    budget = 0.0
    for (placement, filters, rules), places in groups.items():
        while some := places[:size]:
            del places[:size]
            started = time.thread_time()  # by the clock, a busy machine would shrink the calls, and get busier
            sessions = (query.sessions[place] for place in some)
            found = model().recommend_each(
                [one.items if one.user is None else Query(items=one.items, user=one.user) for one in sessions],
                query.k,
                placement=placement,
                filters=filters or query.filters,
                rules=rules or query.rules,
                explain=query.explain,
            )
            for place, answered in zip(some, found, strict=True):
                keep(place, answered)
            seconds = max(time.thread_time() - started, 1e-6)
            # A slow model gets longer slices, or the fixed cost of its calls would be all that it spends.
            budget = budget or min(MAX_SLICE_SECONDS, max(SLICE_SECONDS, 2 * seconds))
            if len(some) == size:
                size = min(MAX_SESSIONS, max(1, int(size * budget / seconds)))
            yield
