"""Scores items as 8-bit codes, group by group, the most promising first.

A vector ends in two columns of another scale, the item's bias and whether it is cold, which are kept as floats.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from windowshop.models.data.spans import spans
from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.entries import sum_by
from windowshop.models.recommenders.blend.kernels import (
    LOWEST,
    NOTHING,
    ZERO,
    Array,
    dot,
    frozen,
    item_of,
    kernel,
    offer,
    rank,
    routine,
)
from windowshop.models.recommenders.blend.retrieval.groups import centres_of, nearest, sample_for

ITEMS_PER_GROUP = 128
BLOCK = 64  # items whose sums stay in the processor's registers
STRIDE = 8  # columns that are added at once
LARGEST_SUM = 30_000  # a product must fit 16 bits, with room for rounding
PROBED_PER_WANTED = 20
LARGEST_SCORE = 32  # beyond it, the best are found as surely but more slowly
BISECTIONS = 10

_LOWEST_SCORE = np.finfo(np.float32).min  # inside a kernel, `finfo` would make each start import SciPy
_BARRED = np.array([-np.inf, 0], np.float32)  # by whether an item is allowed; a branch would be mispredicted


class Scanned(NamedTuple):
    """Each group is padded to whole blocks, with a bias of -inf."""

    items: Array  # (blocks, BLOCK)
    codes: Array  # (blocks, width · BLOCK), column by column
    floats: Array  # (blocks, 2 · BLOCK)
    starts: Array  # group `i` is the blocks `starts[i]:starts[i + 1]`
    means: Array  # (groups, width + 2)
    scales: Array  # what a vector was multiplied by, and the largest norm of any code

    @classmethod
    def of(cls, items: Array, vectors: Array, width: int, *, grouped: bool) -> "Scanned":
        vectors = np.nan_to_num(vectors)
        groups = np.zeros(len(items), np.int64)
        if grouped:
            count = math.ceil(len(items) / ITEMS_PER_GROUP)
            centres = centres_of(vectors[sample_for(np.arange(len(items)), count), :width], count)
            groups = np.unique(nearest(vectors[:, :width], centres), return_inverse=True)[1]
        sizes = np.bincount(groups)
        starts = np.cumsum([0, *-(-sizes // BLOCK)])
        places = spans(starts[:-1] * BLOCK, sizes)[1]
        order = groups.argsort(kind="stable")

        def in_blocks(columns: Array, padding: Any) -> Array:
            padded = np.full((starts[-1] * BLOCK, columns.shape[1]), padding, columns.dtype)
            padded[places] = columns[order]
            return padded.reshape(starts[-1], BLOCK, -1).mT.reshape(starts[-1], -1)

        scale = 127 / max(np.abs(vectors[:, :-2]).max(), 1e-9)
        codes = np.pad(np.rint(vectors[:, :-2] * scale), [(0, 0), (0, -(vectors.shape[1] - 2) % STRIDE)])
        return cls(
            in_blocks(items[:, None].astype(np.int32), 0),
            in_blocks(codes.astype(np.int8), 0),
            in_blocks(vectors[:, -2:], [-np.inf, 0]),
            starts,
            sum_by(groups, vectors, len(sizes)) / sizes[:, None].astype(np.float32),
            np.array([scale, np.linalg.norm(codes, axis=1).max()], dtype=np.float32),
        )

    @classmethod
    def restore(cls, state: State) -> "Scanned":
        return cls(*(frozen(state[name], state[name].dtype) for name in cls._fields))


@kernel
def scan(
    scanned: Scanned, queries: Array, lengths: Array, allowed: Array, leading: int, wanted: int, probed: int
) -> tuple[Array, Array]:
    """As `ItemIndex.search`, among about `probed` items. With a filter, that many allowed ones are looked for."""
    longest = max(lengths)
    first = np.full((len(queries), leading + longest), NOTHING)
    more = np.full((len(queries), wanted + longest if wanted else 0), NOTHING)
    whole_numbers = np.zeros(scanned.codes.shape[1] // BLOCK, np.int16)
    sums = np.empty(BLOCK, np.int16)
    scores = np.empty(scanned.items.size, np.float32)
    items = np.empty(scanned.items.size, np.int32)
    groups = np.empty(len(scanned.means), np.int64)
    for row, length in enumerate(lengths):
        unit = _quantise(queries[row, :-2], scanned.scales[1], whole_numbers) / scanned.scales[0]
        factors = np.float32(unit), queries[row, -2], queries[row, -1]
        for group in range(len(groups)):
            groups[group] = rank(dot(queries, row, scanned.means, group, ZERO, queries.shape[1]), group)
        waiting, end = len(groups), 0
        while waiting and end < max(probed, PROBED_PER_WANTED * leading):
            waiting -= 1
            end = _score_group(scanned, _take_best(groups), whole_numbers, factors, sums, scores, items, end)
        _find_best(scores[:end], items, first[row, : leading + length])
        if wanted:
            mask = allowed[min(row, len(allowed) - 1)]
            passed = _filter(scores[:end], items, mask)
            while waiting and passed < max(probed, PROBED_PER_WANTED * wanted):
                waiting -= 1
                start = end
                end = _score_group(scanned, _take_best(groups), whole_numbers, factors, sums, scores, items, end)
                passed += _filter(scores[start:end], items[start:], mask)
            _find_best(scores[:end], items, more[row, : wanted + length])
    return first, more


@routine
def _take_best(ranks: Array) -> int:
    best = LOWEST
    for place in range(len(ranks)):
        best = max(best, ranks[place])
    ranks[item_of(best)] = LOWEST
    return item_of(best)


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
def _score_group(
    scanned: Scanned, group: int, query: Array, factors: Any, sums: Array, scores: Array, items: Array, end: int
) -> int:
    """Append to `scores` and `items` after `end`, and return their new end."""
    unit, trust, cold_shift = factors
    floats = scanned.floats
    for block in range(np.uint64(scanned.starts[group]), np.uint64(scanned.starts[group + 1])):
        _multiply_block(scanned.codes[block], query, sums)
        for place in range(BLOCK):
            shift = trust * floats[block, place] + cold_shift * floats[block, BLOCK + place]
            scores[np.uint64(end + place)] = unit * np.float32(sums[place]) + shift
        for place in range(BLOCK):
            items[np.uint64(end + place)] = scanned.items[block, place]
        end += BLOCK
    return end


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
def _filter(scores: Array, items: Array, allowed: Array) -> int:
    """Return how many pass. Padding does not."""
    for place in range(len(scores) if len(allowed) else 0):
        scores[place] += _BARRED[np.uint8(allowed[np.uint32(items[place])])]
    return _reaching(scores, _LOWEST_SCORE)


@routine
def _reaching(scores: Array, floor: Any) -> int:
    count = np.int32(0)  # of which a processor adds twice as many at once as of 64 bits
    for place in range(len(scores)):
        count = np.int32(count + (scores[place] >= floor))
    return int(count)


@routine
def _find_best(scores: Array, items: Array, best: Array) -> None:
    """Bisection finds a floor that few more than the best reach. Counting is far quicker than keeping a heap."""
    floor, ceiling = np.float32(-LARGEST_SCORE), np.float32(LARGEST_SCORE)
    for _ in range(BISECTIONS):
        middle = (floor + ceiling) * np.float32(0.5)
        floor, ceiling = (middle, ceiling) if _reaching(scores, middle) >= len(best) else (floor, middle)
    if floor == -LARGEST_SCORE:
        floor = np.float32(-np.inf)
    places = np.empty(len(scores) + 1, np.uint32)
    count = np.uint64(0)
    for place in range(len(scores)):
        places[count] = place
        count += np.uint64(scores[place] >= floor)
    heap = np.full(len(best), LOWEST)
    for place in places[:count]:
        offer(heap, scores[place], np.int64(items[place]))
    for place, ranked in enumerate(heap):
        best[place] = item_of(ranked)
