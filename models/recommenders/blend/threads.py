"""A batch in chunks, on as many threads as NumPy's linear algebra may use."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

CANDIDATES_PER_CHUNK = 3200  # their features stay in the processor's cache


def in_chunks(count: int, candidates: int, compute: Callable[[slice], Result]) -> Iterator[Result]:
    """`compute`'s results for consecutive slices of `count` sessions, each of which has so many `candidates`."""
    size = max(1, CANDIDATES_PER_CHUNK // candidates)
    if count <= size:
        yield compute(slice(0, count))
        return
    threads = min((library["num_threads"] for library in _blas().info()), default=1)
    if threads == 1:  # as while another batch runs, whose limit this one would otherwise put back for good
        yield from (compute(slice(start, start + size)) for start in range(0, count, size))
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()  # few, since a result may be large
        for start in range(0, count, size):
            waiting.append(pool.submit(compute, slice(start, start + size)))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
