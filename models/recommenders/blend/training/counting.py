"""Counting items, pairs and triples in the training sessions."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Indices, Sessions
from windowshop.models.nn.session_graphs import paired, unpaired
from windowshop.models.recommenders.blend.cooccurrence import (
    EARLIER,
    LATER,
    NEXT,
    NEXT_DECAYED,
    PAIR_COLUMNS,
    PAIR_HALF_LIFE,
    POPULARITY_HALF_LIVES,
    PREVIOUS,
    TOGETHER,
    TOGETHER_BY_LENGTH,
    TOGETHER_DECAYED,
    TRIPLE_BITS,
    Cooccurrence,
)
from windowshop.models.recommenders.blend.counts import Counts
from windowshop.models.recommenders.blend.habits import Habits, Profile

WINDOW = 10  # items further apart in a session are not a pair
NEIGHBOURS = 24  # kept for each item
MAX_PAIRS = 15_000_000  # only about so many of the newest pairs are counted, which bounds the model's size
MAX_PAIR_SUM = 60_000  # fits float16


def count(sessions: Sessions, catalogue: Catalogue, profile: Profile | None) -> Counts:
    counted = count_cooccurrence(sessions, catalogue.categories)
    baskets = sessions.baskets() or sessions
    of_baskets = counted if baskets is sessions else count_cooccurrence(baskets, catalogue.categories)
    return Counts(counted, of_baskets, Habits.of(sessions, len(catalogue), profile) if profile else None)


def count_cooccurrence(sessions: Sessions, categories: Indices) -> Cooccurrence:
    size = len(categories)
    lengths = torch.tensor(sessions.lengths)
    # These have an entry for each event.
    items = torch.tensor(sessions.items, dtype=torch.int64)
    session_ids = torch.repeat_interleave(lengths)
    ages = 1 - (session_ids + 1) / len(sessions)  # 0 for the newest session, and near 1 for the oldest
    event_categories = torch.tensor(categories, dtype=torch.int64)[items]

    newest = _newest_events(lengths[session_ids])
    keys, sums = _count_pairs(items[newest], session_ids[newest], ages[newest], lengths[session_ids[newest]])
    triples = (items[:-2] << 2 * TRIPLE_BITS) + (items[1:-1] << TRIPLE_BITS) + items[2:]
    starts_triple = session_ids[2:] == session_ids[:-2]
    starts_pair = session_ids[1:] == session_ids[:-1]
    tensors = {"pairs.keys": keys, "pairs.sums": sums, "item_counts": _count_items(items, session_ids, ages, size)}
    tensors |= _table("triples", triples[newest][starts_triple[newest]])
    tensors |= _table("category_pairs", paired(event_categories[:-1], event_categories[1:])[starts_pair])
    tensors["neighbours"], tensors["neighbour_weights"] = _top_neighbours(keys, sums[:-1], size)
    return Cooccurrence.restore({name: tensor.numpy() for name, tensor in tensors.items()}, size)


def _table(name: str, keys: Tensor) -> dict[str, Tensor]:
    """How often each key occurs."""
    distinct, counts = torch.unique(keys, return_counts=True)
    return {f"{name}.keys": distinct, f"{name}.sums": pad(counts, (0, 1))[:, None].float()}


def _newest_events(session_lengths: Tensor) -> slice:
    """The newest events that make at most MAX_PAIRS pairs, given the length of each event's session."""
    pairs_per_event = (session_lengths - 1).clamp(max=2 * WINDOW)
    return slice(-int((pairs_per_event.flip(0).cumsum(0) <= MAX_PAIRS).sum()), None)


def _count_pairs(items: Tensor, session_ids: Tensor, ages: Tensor, session_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The keys and sums of a `SparseTable`. Each argument has an entry for each event."""
    gaps = range(1, WINDOW + 1)
    # For each gap, the events that have a partner so far ahead in their session.
    starts = [(session_ids[gap:] == session_ids[:-gap]).nonzero()[:, 0] for gap in gaps]
    ordered = [(items[first], items[first + gap]) for gap, first in zip(gaps, starts, strict=True)]
    both_ways = torch.cat([paired(a, b) for a, b in ordered] + [paired(b, a) for a, b in ordered])
    keys, rows = torch.unique(both_ways, return_inverse=True)
    # For each gap, the table's rows of (a, b) and of (b, a).
    forward_rows, backward_rows = (half.split_with_sizes([len(first) for first in starts]) for half in rows.chunk(2))

    sums = torch.zeros(PAIR_COLUMNS, len(keys) + 1)
    for gap, first, forward, backward in zip(gaps, starts, forward_rows, backward_rows, strict=True):
        ones = torch.ones(len(first))
        decay = 0.5 ** (ages[first] / PAIR_HALF_LIFE)
        if gap == 1:
            sums[NEXT].index_add_(0, forward, ones)
            sums[NEXT_DECAYED].index_add_(0, forward, decay)
            sums[PREVIOUS].index_add_(0, backward, ones)
        else:
            sums[LATER].index_add_(0, forward, ones / (gap - 1))
            sums[EARLIER].index_add_(0, backward, ones / (gap - 1))
        symmetric = {
            TOGETHER: ones,
            TOGETHER_DECAYED: decay / gap**0.5,
            TOGETHER_BY_LENGTH: 1 / (session_lengths[first] - 1),
        }
        for column, weights in symmetric.items():
            sums[column].index_add_(0, forward, weights).index_add_(0, backward, weights)
    return keys, sums.T.clamp(max=MAX_PAIR_SUM).half().contiguous()


def _count_items(items: Tensor, session_ids: Tensor, ages: Tensor, size: int) -> Tensor:
    """(N, item columns), from an entry for each event."""

    def total(weights: Tensor) -> Tensor:
        return ages.new_zeros(size).index_add_(0, items, weights)

    occurrences = total(torch.ones_like(ages))
    decayed = [total(0.5 ** (ages / half_life)) for half_life in POPULARITY_HALF_LIVES]
    boundaries = pad(session_ids[1:] != session_ids[:-1], (1, 1), value=True).float()  # (events + 1,)
    as_first = total(boundaries[:-1])
    as_last = total(boundaries[1:])
    _, once_per_session = unpaired(torch.unique(paired(session_ids, items)))
    as_repeat = occurrences - once_per_session.bincount(minlength=size)
    return torch.stack([occurrences, *decayed, as_first, as_last, as_repeat], 1)


def _top_neighbours(keys: Tensor, sums: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Each item's strongest partners, (N, K), and their shares of its pairs, (N, K)."""
    sources, targets = unpaired(keys)
    strengths = sums[:, NEXT].float() + sums[:, TOGETHER_BY_LENGTH] + sums[:, TOGETHER_DECAYED]
    shares = strengths / strengths.new_zeros(size).index_add_(0, sources, strengths)[sources]
    # By source, and then by falling share. The keys are sorted, so this leaves `sources` as it is.
    order = paired(sources, ((1 - shares) * 2**30).long()).argsort(stable=True)
    ranks = torch.arange(len(order)) - torch.searchsorted(sources, sources)
    kept = ranks < NEIGHBOURS
    neighbours = sources.new_zeros(size, NEIGHBOURS, dtype=torch.int32)
    neighbours[sources[kept], ranks[kept]] = targets[order[kept]].int()
    weights = shares.new_zeros(size, NEIGHBOURS)
    weights[sources[kept], ranks[kept]] = shares[order[kept]]
    return neighbours, weights
