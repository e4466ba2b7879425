"""Items in order: by their counts, or the best few by their scores."""

import numpy as np

from windowshop.models.data.sessions import Floats, Indices


def commonest_first(counts: Indices) -> Indices:
    """All items by falling count. Of equals, the earlier row comes first."""
    return np.argsort(-counts, kind="stable")


def top_items(scores: Floats, k: int) -> tuple[Indices, Floats]:
    """Each row's `k` best items and their scores, best first: (rows, items) gives two of (rows, k)."""
    k = min(k, scores.shape[1])
    # The k-th largest of any sample bounds the top k from below, which leaves few scores to sort.
    stride = max(1, int((scores.shape[1] / k) ** 0.5 / 4))
    floor = np.partition(scores[:, ::stride], -k, axis=1)[:, -k, None]  # (rows, 1)
    rows, items = np.divmod(np.flatnonzero(scores >= floor), scores.shape[1])
    order = np.lexsort((-scores[rows, items], rows))
    best = items[order[np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(k)]]
    return best, np.take_along_axis(scores, best, axis=1)
