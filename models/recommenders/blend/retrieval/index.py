"""Finds the items with the largest product of a query and their vector, roughly. The caller rescores them exactly.

The most popular items are all scanned, as 8-bit codes. Any others are searched through inverted lists.
A vector ends in two columns of another scale, the item's bias and whether it is cold, which the scan keeps as floats.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.entries import Entries
from windowshop.models.recommenders.blend.kernels import (
    LOWEST,
    NOTHING,
    Array,
    frozen,
    item_of,
    kernel,
    offer,
    routine,
    score_of,
)
from windowshop.models.recommenders.blend.retrieval.lists import InvertedLists

MAX_SCANNED = 65_536
BLOCK = 512  # items whose sums stay in the processor's registers
TOGETHER = 6  # queries for which the codes are read from memory once
STRIDE = 8  # columns that are added at once
GROUP = 16  # items that are passed over together if none of them is good enough
LARGEST_SUM = 30_000  # a product must fit 16 bits, with room for rounding

_BARRED = np.array([-np.inf, 0], np.float32)  # by whether an item is allowed; a branch would be mispredicted
EVERY_ITEM = frozen(np.zeros((1, 0)), bool)  # in place of a mask


class Scanned(NamedTuple):
    items: Array  # (n,), padded to whole blocks
    places: Array  # (N,): of each item in `items`, or NOTHING
    codes: Array  # (blocks, width · BLOCK), column by column
    floats: Array  # (2, n); the padding's bias is -inf
    scales: Array  # what a vector was multiplied by, and the largest norm of any code


class ItemIndex:
    def __init__(self, state: State) -> None:
        self.state = state
        kinds = {"items": np.int32, "places": np.int32, "codes": np.int8, "floats": np.float32, "scales": np.float32}
        self._scanned = Scanned(**{name: frozen(state[name], kind) for name, kind in kinds.items()})
        self._lists = InvertedLists(state["lists"]) if "lists" in state else None

    @classmethod
    def of(cls, vectors_of: Callable[[Array], Array], by_popularity: Array, width: int) -> Self:
        """`vectors_of` takes items, so that a large catalogue's vectors are never all in memory.

        The first `width` columns are the embedding.
        """
        state = _encoded(np.sort(by_popularity[:MAX_SCANNED]), vectors_of, len(by_popularity))
        if len(others := by_popularity[MAX_SCANNED:]):
            state["lists"] = InvertedLists.of(others, vectors_of, width).stored
        return cls(state)

    def search(
        self, queries: Array, sessions: Entries, leading: int, wanted: int, allowed: Array
    ) -> tuple[Array, Array]:
        """For each query, at least its `leading` best items, and more that make up the `wanted` best `allowed` ones.

        `allowed` is (1, N), (B, N) or EVERY_ITEM. The sessions' own items take up no place. Both results are in no
        order, and padded with NOTHING.
        """
        needs_more = allowed.size or wanted > leading
        first, more = _scan(self._scanned, queries, sessions, allowed, leading, wanted if needs_more else 0)
        if self._lists:
            listed = self._lists.search(queries, np.diff(sessions.offsets), leading, wanted, allowed)
            return np.hstack([first, listed[0]]), np.hstack([more, listed[1]])
        return first, more


def _encoded(items: Array, vectors_of: Callable[[Array], Array], size: int) -> State:
    vectors = np.nan_to_num(vectors_of(items))
    padding = -len(items) % BLOCK
    scale = 127 / max(np.abs(vectors[:, :-2]).max(), 1e-9)
    codes = np.pad(np.rint(vectors[:, :-2] * scale), [(0, padding), (0, -(vectors.shape[1] - 2) % STRIDE)])
    places = np.full(size, NOTHING, dtype=np.int32)
    places[items] = np.arange(len(items))
    return {
        "items": np.pad(items, (0, padding)).astype(np.int32),
        "places": places,
        "codes": codes.astype(np.int8).reshape(-1, BLOCK, codes.shape[1]).mT.reshape(-1, codes.shape[1] * BLOCK),
        "floats": np.vstack([vectors[:, -2:], np.tile([-np.inf, 0], (padding, 1))], dtype=np.float32).T.copy(),
        "scales": np.array([scale, np.linalg.norm(codes, axis=1).max()], dtype=np.float32),
    }


@kernel
def _scan(
    scanned: Scanned, queries: Array, sessions: Entries, allowed: Array, leading: int, wanted: int
) -> tuple[Array, Array]:
    first = np.zeros((len(queries), leading), np.int64)
    more = np.zeros((len(queries), wanted), np.int64)
    together = min(TOGETHER, len(queries))
    whole_numbers = np.zeros((together, scanned.codes.shape[1] // BLOCK), np.int16)
    units = np.zeros(together, np.float32)
    sums = np.empty((together, len(scanned.items)), np.int16)
    scores = np.empty(len(scanned.items), np.float32)
    biases, is_cold = scanned.floats[0], scanned.floats[1]
    for row in range(len(queries)):
        turn = row % together
        if not turn:
            count = min(together, len(queries) - row)
            for one in range(count):
                units[one] = (
                    _quantise(queries[row + one, :-2], scanned.scales[1], whole_numbers[one]) / scanned.scales[0]
                )
            _multiply(scanned.codes, whole_numbers[:count], sums)
        unit, trust, cold_shift = units[turn], queries[row, -2], queries[row, -1]
        for place in range(len(scores)):
            scores[place] = unit * np.float32(sums[turn, place]) + trust * biases[place] + cold_shift * is_cold[place]
        for item in sessions.items[sessions.offsets[row] : sessions.offsets[row + 1]]:
            if scanned.places[item] != NOTHING:
                scores[scanned.places[item]] = -np.inf
        _find_best(scores, scanned.items, first[row])
        mask = allowed[min(row, len(allowed) - 1)]
        for place in range(len(scores) if len(mask) else 0):
            scores[place] += _BARRED[np.uint8(mask[np.uint32(scanned.items[place])])]
        if wanted:
            _find_best(scores, scanned.items, more[row])
    return first, more


@routine
def _quantise(query: Array, largest_norm: Any, whole_numbers: Array) -> Any:
    """Return the unit. No product exceeds that of the two norms, so partial sums may wrap around without harm."""
    squares = 1e-12
    for value in query:
        squares += value * value
    unit = math.sqrt(squares) * max(largest_norm, 1) / LARGEST_SUM
    for column in range(len(query)):
        whole_numbers[column] = round(query[column] / unit)
    return unit


@routine
def _multiply(codes: Array, queries: Array, sums: Array) -> None:
    for block in range(len(codes)):
        for row in range(len(queries)):
            _multiply_block(codes[block], queries[row], sums[row, block * BLOCK :])


@routine
def _multiply_block(codes: Array, query: Array, sums: Array) -> None:
    """In 16 bits, of which any processor handles twice as many at once as of 32."""
    for place in range(BLOCK):
        sums[place] = 0
    for step in range(len(query) // STRIDE):
        part = codes[step * STRIDE * BLOCK :]
        q = query[step * STRIDE :]
        a, b, c, d, e, f, g, h = q[0], q[1], q[2], q[3], q[4], q[5], q[6], q[7]
        for j in range(BLOCK):
            total = a * part[j] + b * part[BLOCK + j] + c * part[2 * BLOCK + j] + d * part[3 * BLOCK + j]
            total += e * part[4 * BLOCK + j] + f * part[5 * BLOCK + j] + g * part[6 * BLOCK + j]
            sums[j] += total + h * part[7 * BLOCK + j]


@routine
def _find_best(scores: Array, items: Array, best: Array) -> None:
    """The k-th best of the maxima at each place of a block bounds the best k, which leaves few scores to compare."""
    maxima = np.full(BLOCK, -np.inf, np.float32)
    for start in range(0, len(scores), BLOCK):
        block = scores[start:]
        for place in range(BLOCK):
            maxima[place] = block[place] if block[place] > maxima[place] else maxima[place]
    heap = np.full(len(best), LOWEST)
    for place in range(BLOCK):
        offer(heap, maxima[place], place)
    floor = score_of(heap[0])
    heap = np.full(len(best), LOWEST)
    for group in range(len(scores) // GROUP):
        reaching = np.int32(0)
        for offset in range(GROUP):
            reaching = np.int32(reaching + (scores[group * GROUP + offset] >= floor))
        for place in range(group * GROUP, (group + 1) * GROUP if reaching else 0):
            if scores[place] >= floor:
                offer(heap, scores[place], np.int64(items[place]))
    for place, ranked in enumerate(heap):
        best[place] = item_of(ranked)
