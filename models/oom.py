"""Batches that shrink when memory runs out."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from windowshop.models.errors import ModelError

Result = TypeVar("Result")

# Only torch's own GPU allocator has a class for it. The others raise a RuntimeError, which has to be read.
_NO_GPU_MEMORY = re.compile(r"OutOfMemoryError|out of memory|ALLOC(ATION)?_FAILED")
_ADVICE = {
    "GPU memory": "Stop other programs on the GPU, choose a smaller model, or set WINDOWSHOP_DEVICE=cpu.",
    "memory": "Stop other programs, or choose a smaller model.",
}


def _lacking(error: Exception) -> str | None:
    """The kind of memory that `error` says has run out."""
    if _NO_GPU_MEMORY.search(repr(error)):
        return "GPU memory"
    return "memory" if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error) else None


@contextmanager
def needing_memory(what: str, detail: str = "") -> Iterator[None]:
    """Turn any library's lack of memory into one message, in which `what` names the work."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not (kind := _lacking(error)):
            raise
        raise ModelError(
            f"{what} ran out of {kind}{detail}. {_ADVICE[kind]} Finished steps and cached vectors are kept."
        ) from error


def largest_fitting(what: str, compute: Callable[[int], Result], size: int, smallest: int = 1) -> tuple[int, Result]:
    """The first of `size`, its half and so on for which `compute` has the memory, and what it returned."""
    while size > smallest:
        try:
            return size, compute(size)
        except (RuntimeError, MemoryError) as error:
            if not _lacking(error):
                raise
        size = max(size // 2, smallest)  # out here, where the error no longer holds the failed attempt's tensors
    with needing_memory(what, f" on a batch of {size}"):
        return size, compute(size)


class Passes:
    """Splits inputs into forward passes, and halves a pass that runs out of memory. `what` names it in the error."""

    def __init__(self, what: str, budget: int) -> None:
        """`budget` is what one pass may hold: inputs, or their tokens. Once lowered, it stays so."""
        self.what = what
        self.budget = budget

    def over(
        self, count: int, compute: Callable[[slice], Result], cost: Callable[[int], int] = lambda _: 1
    ) -> Iterator[Result]:
        """`compute`'s results for consecutive slices of `count` inputs. Each in a slice costs as much as its first."""

        def from_start(size: int) -> Result:
            return compute(slice(start, start + size))

        start = 0
        while start < count:
            wanted = min(count - start, max(1, self.budget // cost(start)))
            size, result = largest_fitting(self.what, from_start, wanted)
            if size < wanted:
                self.budget = size * cost(start)
            yield result
            start += size
