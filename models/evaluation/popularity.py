"""The baseline that every model must beat: the same best-sellers for everyone."""

import numpy as np

from windowshop.models.data.sessions import Flags, Floats, Prefixes, Sessions
from windowshop.models.evaluation.topk import commonest_first

EXAMPLES_PER_CHUNK = 1000  # a prefix may hold thousands of items


def popularity_ranks(sessions: Sessions, examples: Prefixes, offered: Flags, *, repeats: bool) -> Floats:
    """Each target's rank by its count in `sessions`. Nothing is scored, so the catalogue's size hardly matters."""
    order = commonest_first(sessions.counts(len(offered)))
    places = np.full(len(offered), np.inf)
    places[order[offered[order]]] = np.arange(1, np.count_nonzero(offered) + 1)
    if repeats:
        return places[examples.targets]
    ranks = []
    for chunk in examples.chunks(EXAMPLES_PER_CHUNK):
        rows, items, _ = chunk.entries()
        targets = places[chunk.targets]
        # A target moves up by one for each of the prefix's own items that was ahead of it.
        ranks.append(targets - np.bincount(rows, places[items] < targets[rows], len(chunk)))
    return np.concatenate(ranks)
