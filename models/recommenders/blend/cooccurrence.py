"""Counts of items, of pairs and of triples in the training sessions."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from windowshop.models.data.catalogue import grown
from windowshop.models.data.sessions import Indices, Sessions
from windowshop.models.nn.session_graphs import paired, unpaired
from windowshop.models.recommenders.base import State

WINDOW = 10  # items further apart in a session are not a pair
NEIGHBOURS = 24  # kept for each item
MAX_PAIRS = 15_000_000  # only about so many of the newest pairs are counted, which bounds the model's size
MAX_PAIR_SUM = 60_000  # fits float16
# Half-lives of time decay, as shares of the history.
POPULARITY_HALF_LIVES = (0.005, 0.03, 0.15)
PAIR_HALF_LIFE = 0.1

# The columns of a pair (a, b). A gap of 1 means that the two are adjacent.
NEXT = 0  # b came right after a
LATER = 1  # b came further after a, weighted by 1 / (gap - 1)
PREVIOUS = 2  # b came right before a
EARLIER = 3  # b came further before a, weighted by 1 / (gap - 1)
TOGETHER = 4  # in either order
TOGETHER_DECAYED = 5  # in either order, with time decay and weighted by 1 / √gap
TOGETHER_BY_LENGTH = 6  # in either order, weighted by 1 / (session length - 1)
NEXT_DECAYED = 7  # NEXT with time decay
PAIR_NAMES = "next", "later", "previous", "earlier", "together", "together_decayed", "by_length", "next_decayed"
PAIR_COLUMNS = len(PAIR_NAMES)

# The columns of an item.
OCCURRENCES = 0
DECAYED_OCCURRENCES = (1, 2, 3)  # one for each of POPULARITY_HALF_LIVES
AS_FIRST = 4  # of a session
AS_LAST = 5
AS_REPEAT = 6


@dataclass(frozen=True)
class SparseTable:
    """A row of sums for each key that occurs, and zeros for any other key."""

    keys: Tensor  # (keys,), sorted
    sums: Tensor  # (keys + 1, columns); the last row is the zeros

    @classmethod
    def counting(cls, keys: Tensor) -> Self:
        """One column: how often each key occurs."""
        unused_key = keys.new_full((1,), -1)  # a lookup needs a table that is not empty
        distinct, counts = torch.unique(torch.cat([keys, unused_key]), return_counts=True)
        return cls(distinct, pad(counts, (0, 1))[:, None].float())

    @classmethod
    def summing(cls, keys: Tensor, values: Tensor) -> Self:
        """Add up the rows of `values`, (n, columns), by their `keys`, (n,). There must be at least one."""
        distinct, rows = torch.unique(keys, return_inverse=True)
        return cls(distinct, values.new_zeros(len(distinct) + 1, values.shape[1]).index_add_(0, rows, values))

    def __getitem__(self, keys: Tensor) -> Tensor:
        """(...) to (..., columns)."""
        places = torch.searchsorted(self.keys, keys.contiguous()).clamp_(max=len(self.keys) - 1)
        rows = torch.where(self.keys.take(places) == keys, places, len(self.keys))
        return embedding(rows, self.sums).float()


def triple(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    """One key for three items. Beyond two million items, a rare collision only blurs one feature."""
    return (first << 42) + (second << 21) + third


@dataclass(frozen=True)
class Cooccurrence:
    pairs: SparseTable
    triples: SparseTable  # three items in a row
    category_pairs: SparseTable  # the categories of an item and the next
    item_counts: Tensor  # (N, item columns)
    neighbours: Tensor  # (N, K): the items that occur most with each, strongest first
    neighbour_weights: Tensor  # (N, K): each neighbour's share of the item's pairs; 0 where they run out

    @classmethod
    def of(cls, sessions: Sessions, categories: Indices, device: torch.device) -> Self:
        size = len(categories)
        lengths = torch.tensor(sessions.lengths, device=device)
        # These have an entry for each event.
        items = torch.tensor(sessions.items, dtype=torch.int64, device=device)
        session_ids = torch.repeat_interleave(lengths)
        ages = 1 - (session_ids + 1) / len(sessions)  # 0 for the newest session, and near 1 for the oldest

        newest = _newest_events(lengths[session_ids])
        pairs = _count_pairs(items[newest], session_ids[newest], ages[newest], lengths[session_ids[newest]])
        starts_triple = (session_ids[2:] == session_ids[:-2])[newest]
        triples = SparseTable.counting(triple(items[:-2], items[1:-1], items[2:])[newest][starts_triple])
        starts_pair = session_ids[1:] == session_ids[:-1]
        event_categories = torch.tensor(categories, dtype=torch.int64, device=device)[items]
        category_pairs = SparseTable.counting(paired(event_categories[:-1], event_categories[1:])[starts_pair])
        item_counts = _count_items(items, session_ids, ages, size)
        neighbours, neighbour_weights = _top_neighbours(pairs, size)
        return cls(pairs, triples, category_pairs, item_counts, neighbours, neighbour_weights)

    def state(self) -> State:
        tensors: dict[str, Tensor] = {}
        for name, value in vars(self).items():
            if isinstance(value, SparseTable):
                tensors[f"{name}.keys"] = value.keys
                tensors[f"{name}.sums"] = value.sums
            else:
                tensors[name] = value
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    @classmethod
    def restore(cls, state: State, size: int, device: torch.device) -> Self:
        """For a catalogue of `size` items, which may have grown since."""

        def table(name: str) -> SparseTable:
            keys = torch.tensor(state[f"{name}.keys"], device=device)
            sums = torch.tensor(state[f"{name}.sums"], device=device)
            return SparseTable(keys, sums)

        def by_item(name: str) -> Tensor:
            return torch.tensor(grown(state[name], size), device=device)

        return cls(
            table("pairs"),
            table("triples"),
            table("category_pairs"),
            by_item("item_counts"),
            by_item("neighbours"),
            by_item("neighbour_weights"),
        )


def _newest_events(session_lengths: Tensor) -> slice:
    """The newest events that make at most MAX_PAIRS pairs, given the length of each event's session."""
    pairs_per_event = (session_lengths - 1).clamp(max=2 * WINDOW)
    return slice(-int((pairs_per_event.flip(0).cumsum(0) <= MAX_PAIRS).sum()), None)


def _count_pairs(items: Tensor, session_ids: Tensor, ages: Tensor, session_lengths: Tensor) -> SparseTable:
    """Each argument has an entry for each event."""
    gaps = range(1, WINDOW + 1)
    # For each gap, the events that have a partner so far ahead in their session.
    starts = [(session_ids[gap:] == session_ids[:-gap]).nonzero()[:, 0] for gap in gaps]
    ordered = [(items[first], items[first + gap]) for gap, first in zip(gaps, starts, strict=True)]
    both_ways = torch.cat([paired(a, b) for a, b in ordered] + [paired(b, a) for a, b in ordered])
    keys, rows = torch.unique(both_ways, return_inverse=True)
    # For each gap, the table's rows of (a, b) and of (b, a).
    forward_rows, backward_rows = (half.split_with_sizes([len(first) for first in starts]) for half in rows.chunk(2))

    sums = torch.zeros(PAIR_COLUMNS, len(keys) + 1, device=items.device)
    for gap, first, forward, backward in zip(gaps, starts, forward_rows, backward_rows, strict=True):
        ones = torch.ones(len(first), device=items.device)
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
    return SparseTable(keys, sums.T.clamp(max=MAX_PAIR_SUM).half().contiguous())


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


def _top_neighbours(pairs: SparseTable, size: int) -> tuple[Tensor, Tensor]:
    """Each item's strongest partners, (N, K), and their shares of its pairs, (N, K)."""
    sources, targets = unpaired(pairs.keys)
    sums = pairs.sums[:-1]
    strengths = sums[:, NEXT].float() + sums[:, TOGETHER_BY_LENGTH] + sums[:, TOGETHER_DECAYED]
    shares = strengths / strengths.new_zeros(size).index_add_(0, sources, strengths)[sources]
    # By source, and then by falling share. The keys are sorted, so this leaves `sources` as it is.
    order = paired(sources, ((1 - shares) * 2**30).long()).argsort(stable=True)
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(sources, sources)
    kept = ranks < NEIGHBOURS
    neighbours = sources.new_zeros(size, NEIGHBOURS, dtype=torch.int32)
    neighbours[sources[kept], ranks[kept]] = targets[order[kept]].int()
    weights = shares.new_zeros(size, NEIGHBOURS)
    weights[sources[kept], ranks[kept]] = shares[order[kept]]
    return neighbours, weights
