"""What the compiled loops share: how they are compiled, a hash table of items, and a heap of the best ones."""

import zlib
from collections import namedtuple
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Integer = int | np.int64  # a routine is compiled again for each literal or narrower type, so callers cast those
Function = TypeVar("Function", bound=Callable[..., Any])

ZERO = np.int64(0)
NOTHING = -1  # in place of an item
LOWEST = -(2**63)  # of all ranks

# Sums may be reordered, which lets them use vector instructions. Infinities and NaN keep their meaning.
_compiled = njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})
_FILES = sorted(file for file in Path(__file__).parent.rglob("*.py") if file.parent.name != "training")
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, _FILES)))


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports its whole compiler and SciPy, which takes longer than the rest of a start."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def routine(function: Function) -> Function:
    """Compiled into the kernels that call it."""
    return cast(Function, _compiled(function))


def kernel(function: Function) -> Function:
    """Compiled at its first call, and kept on disk."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # Numba's cache would miss a change to a routine in another file
    compiled = _compiled(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def frozen(array: Array, dtype: DTypeLike = np.float32) -> Array:
    """Read-only, as a mapped file's arrays are. A kernel would be compiled again for a writable one."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def columns(*names: str) -> Any:
    """The position of each name, as its attribute. Kernels read these as constants."""
    return namedtuple("Columns", names)(*range(len(names)))


@routine
def dot(first: Array, row: Integer, second: Array, other: Integer, start: Integer, end: Integer) -> Any:
    """Of two rows, over a range of columns. Taking views of them would cost more, in reference counts, than the sum."""
    total = np.float32(0)
    for column in range(np.uint64(start), np.uint64(end)):
        total += first[row, column] * np.float32(second[other, column])
    return total


@routine
def item_table(capacity: int) -> Array:
    """An empty hash table. Values that belong to its items go in arrays of the same length."""
    size = 16
    while size < 5 * capacity:
        size *= 2
    return np.full(size, NOTHING)


@routine
def slot(table: Array, item: Integer) -> int:
    """Where the item is, or else the empty slot where it would go."""
    last = len(table) - 1
    place = (item * 0x9E3779B1 >> 16) & last
    while (table[place] != item) & (table[place] != NOTHING):  # one branch, and seldom taken
        place = (place + 1) & last
    return int(place)


@routine
def insert(table: Array, item: Integer) -> int:
    place = slot(table, item)
    table[place] = item
    return int(place)


@routine
def rank(score: Any, item: Integer) -> int:
    """One number that sorts as the scores do. Of equals, the earlier item is the better."""
    bits: Any = np.int64(np.float32(score).view(np.int32))
    return int((bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | 0xFFFFFFFF - item)


@routine
def item_of(ranked: int) -> int:
    return NOTHING if ranked == LOWEST else 0xFFFFFFFF - (ranked & 0xFFFFFFFF)


@routine
def score_of(ranked: int) -> Any:
    bits = ranked >> 32
    return np.float32(-np.inf) if ranked == LOWEST else np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF)).view(np.float32)


@routine
def replace_worst(heap: Array, size: int, ranked: int) -> None:
    """The first `size` ranks are a heap with the worst on top. It starts out full of LOWEST."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += heap[min(child + 1, size - 1)] < heap[child]
        if heap[child] >= ranked:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = ranked


@routine
def offer(heap: Array, score: Any, item: Integer) -> None:
    ranked = rank(score, item)
    if (ranked > heap[0]) & (score > -np.inf):
        replace_worst(heap, len(heap), ranked)
