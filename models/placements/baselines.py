"""What a shop would show without a model. A model that has not learned a placement falls back on these.

Each gives the best `k` of the `allowed` items and their scores, both (prefixes, k). Where items run out, that is -inf.
"""

from collections.abc import Callable

import numpy as np

from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes
from windowshop.models.data.timeline import PURCHASE, UNKNOWN
from windowshop.models.evaluation.topk import top_items
from windowshop.models.placements.sales import Sales
from windowshop.models.recommenders.base import SCORES_PER_CHUNK

Top = tuple[Indices, Floats]


def best_sellers(
    sales: Sales, prefixes: Prefixes, k: int, allowed: Flags | None = None, *, repeats: bool = False
) -> Top:
    """What sells now, scored by its share. Unless `repeats`, a prefix's own items are left out."""
    items, scores = nothing(len(prefixes), min(k, len(sales)))
    most_own = 0 if repeats else int(prefixes.lengths.max(initial=0))
    best = _best_allowed(sales, k + most_own, allowed)
    if not most_own:
        items[:, : len(best)] = best
        scores[:, : len(best)] = sales.shares[best]
        return items, scores
    for row, (start, end) in enumerate(zip(prefixes.starts.tolist(), prefixes.ends.tolist(), strict=True)):
        own = set(prefixes.items[start:end].tolist())
        others = [item for item in best[: k + len(own)].tolist() if item not in own][:k]
        items[row, : len(others)] = others
        scores[row, : len(others)] = sales.shares[others]
    return items, scores


def _best_allowed(sales: Sales, count: int, allowed: Flags | None) -> Indices:
    """It looks only as far down the best sellers as it must."""
    depth = 4 * count
    while True:
        best = sales.best_first[:depth]
        best = best if allowed is None else best[allowed[best]]
        if len(best) >= count or depth >= len(sales):
            return best[:count]
        depth *= 8


def own_most_bought(
    sales: Sales, prefixes: Prefixes, k: int, allowed: Flags | None = None, *, repeats: bool = False
) -> Top:
    """What the customer bought most often, of equals the latest, and then what sells now.

    An event without a type counts as a purchase.
    """

    def score(chunk: Prefixes) -> Floats:
        scores = np.tile(sales.standing, (len(chunk), 1))
        if chunk.context is not None:
            rows, events, in_session = chunk.context.known()
            bought = ~in_session & np.isin(events.types, (PURCHASE, UNKNOWN))
            rows = rows[bought]
            cells = rows, events.items[bought]
            later_events = np.searchsorted(rows, rows, side="right") - 1 - np.arange(len(rows))
            scores[cells] = 1 / (2 + later_events)  # the last one stays
            np.add.at(scores, cells, 1)
        return scores

    return top_of(score, len(sales), prefixes, k, allowed, repeats=repeats)


def co_purchase(
    sales: Sales,
    prefixes: Prefixes,
    k: int,
    allowed: Flags | None = None,
    *,
    last: Callable[[Prefixes], Flags] | None = None,
) -> Top:
    """What was most often in a basket with the prefix's items, and then what sells now. Never those items.

    The items that `last` marks, (prefixes, items), come after all others.
    """

    def score(chunk: Prefixes) -> Floats:
        rows, items, _ = chunk.entries()
        owners, partners, counts = sales.bought_with.of(items)
        scores = np.tile(sales.standing, (len(chunk), 1))
        np.add.at(scores, (rows[owners], partners), counts.astype(float))
        return scores if last is None else np.where(last(chunk), -1 / scores, scores)

    return top_of(score, len(sales), prefixes.without_repeats(), k, allowed)


def top_of(
    score: Callable[[Prefixes], Floats],
    size: int,
    prefixes: Prefixes,
    k: int,
    allowed: Flags | None,
    *,
    repeats: bool = False,
) -> Top:
    """From a function that scores all `size` items for a chunk of prefixes."""
    items, scores = nothing(len(prefixes), min(k, size))
    step = max(1, min(256, SCORES_PER_CHUNK // size))
    for start in range(0, len(prefixes), step):
        rows = slice(start, start + step)
        found = score(prefixes[rows])
        if allowed is not None:
            found[:, ~allowed] = -np.inf
        if not repeats:
            found[prefixes[rows].entries()[:2]] = -np.inf
        items[rows], scores[rows] = top_items(found, k)
    return items, scores


def nothing(rows: int, k: int) -> Top:
    return np.zeros((rows, k), dtype=np.int64), np.full((rows, k), -np.inf)
