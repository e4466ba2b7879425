"""What counting the sessions tells of each item, and of each pair of items."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from windowshop.models.data.catalogue import grown
from windowshop.models.data.sessions import Indices, Sessions
from windowshop.models.nn.session_graphs import paired, unpaired
from windowshop.models.recommenders.base import State

WINDOW = 10  # items further apart in a session are not a pair
NEIGHBOURS = 24  # of each item, as candidates
MAX_PAIRS = 15_000_000  # counted in about so many of the newest occurrences, which bounds the model's size
HALF_LIVES = (0.005, 0.03, 0.15)  # of popularity, as shares of the history
PAIR_HALF_LIFE = 0.1
# The columns of a pair (a, b): b came right after a; later, by 1 / distance; right before; earlier; and so on.
NEXT, LATER, PREVIOUS, EARLIER, TOGETHER, LATELY, IN_SHORT, NEXT_LATELY = range(8)


@dataclass(frozen=True)
class Tally:
    """A row of sums for each key that occurs."""

    keys: Tensor
    sums: Tensor  # after them, a row of zeros for any other key

    def __getitem__(self, keys: Tensor) -> Tensor:
        places = torch.searchsorted(self.keys, keys.contiguous()).clamp_(max=len(self.keys) - 1)
        rows = torch.where(self.keys[places] == keys, places, len(self.keys))
        return self.sums.index_select(0, rows.flatten()).view(*keys.shape, -1).float()

    @classmethod
    def of(cls, keys: Tensor) -> Self:
        distinct, counts = torch.unique(torch.cat([keys, keys.new_full((1,), -1)]), return_counts=True)
        return cls(distinct, torch.cat([counts, counts.new_zeros(1)])[:, None].float())


def triple(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    """Distinct up to two million items; beyond that a rare clash only blurs one signal."""
    return (first << 42) + (second << 21) + third


@dataclass(frozen=True)
class Counts:
    pairs: Tally
    triples: Tally  # three items in a row
    category_pairs: Tally  # of an item and the next
    items: Tensor  # occurrences, the same by each half-life, and how often first, last and a repeat
    neighbours: Tensor
    strengths: Tensor  # the share of an item's pairs that each neighbour has

    @classmethod
    def of(cls, sessions: Sessions, categories: Indices, device: torch.device) -> Self:
        size = len(categories)
        items = torch.tensor(sessions.items, dtype=torch.int64, device=device)
        lengths = torch.tensor(sessions.lengths, device=device)
        owners = torch.repeat_interleave(lengths)
        ages = 1 - (owners + 1) / len(sessions)
        newest = int(((lengths[owners] - 1).clamp(max=2 * WINDOW).flip(0).cumsum(0) <= MAX_PAIRS).sum())
        pairs = _pairs(*(column[-newest:] for column in (items, owners, ages, lengths[owners])))
        follows, runs = owners[1:] == owners[:-1], (owners[2:] == owners[:-2])[-newest:]
        category = torch.tensor(categories, dtype=torch.int64, device=device)[items]
        return cls(
            pairs,
            Tally.of(triple(items[:-2], items[1:-1], items[2:])[-newest:][runs]),
            Tally.of(paired(category[:-1], category[1:])[follows]),
            _items(items, owners, ages, size),
            *_neighbours(pairs, size),
        )

    def state(self) -> State:
        tensors: dict[str, Tensor] = {}
        for name, value in vars(self).items():
            tensors |= (
                {f"{name}.keys": value.keys, f"{name}.sums": value.sums} if isinstance(value, Tally) else {name: value}
            )
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    @classmethod
    def restore(cls, state: State, size: int, device: torch.device) -> Self:
        def tally(name: str) -> Tally:
            return Tally(*(torch.as_tensor(state[f"{name}.{part}"], device=device) for part in ("keys", "sums")))

        by_item = (
            torch.as_tensor(grown(state[name], size), device=device) for name in ("items", "neighbours", "strengths")
        )
        return cls(tally("pairs"), tally("triples"), tally("category_pairs"), *by_item)


def _pairs(items: Tensor, owners: Tensor, ages: Tensor, lengths: Tensor) -> Tally:
    starts = [(owners[gap:] == owners[:-gap]).nonzero()[:, 0] for gap in range(1, WINDOW + 1)]
    ordered = [(items[first], items[first + gap]) for gap, first in enumerate(starts, 1)]
    both_ways = torch.cat([paired(a, b) for a, b in ordered] + [paired(b, a) for a, b in ordered])
    keys, rows = torch.unique(both_ways, return_inverse=True)
    forward, backward = (half.split_with_sizes([len(first) for first in starts]) for half in rows.chunk(2))
    sums = torch.zeros(8, len(keys) + 1, device=items.device)
    for gap, (first, ahead, behind) in enumerate(zip(starts, forward, backward, strict=True), 1):
        ones, fresh = torch.ones(len(first), device=items.device), 0.5 ** (ages[first] / PAIR_HALF_LIFE)
        sums[NEXT if gap == 1 else LATER].index_add_(0, ahead, ones / max(gap - 1, 1))
        sums[PREVIOUS if gap == 1 else EARLIER].index_add_(0, behind, ones / max(gap - 1, 1))
        if gap == 1:
            sums[NEXT_LATELY].index_add_(0, ahead, fresh)
        for column, weights in (TOGETHER, ones), (LATELY, fresh / gap**0.5), (IN_SHORT, 1 / (lengths[first] - 1)):
            sums[column].index_add_(0, ahead, weights).index_add_(0, behind, weights)
    return Tally(keys, sums.T.clamp(max=60_000).half().contiguous())


def _items(items: Tensor, owners: Tensor, ages: Tensor, size: int) -> Tensor:
    edges = torch.nn.functional.pad(owners[1:] != owners[:-1], (1, 1), value=True).float()
    weights = [torch.ones_like(ages), *(0.5 ** (ages / half_life) for half_life in HALF_LIVES), edges[:-1], edges[1:]]
    sums = [ages.new_zeros(size).index_add_(0, items, weight) for weight in weights]
    repeats = sums[0] - unpaired(torch.unique(paired(owners, items)))[1].bincount(minlength=size)
    return torch.stack([*sums, repeats], 1)


def _neighbours(pairs: Tally, size: int) -> tuple[Tensor, Tensor]:
    (sources, targets), sums = unpaired(pairs.keys), pairs.sums[:-1]
    weights = sums[:, NEXT].float() + sums[:, IN_SHORT] + sums[:, LATELY]
    shares = weights / weights.new_zeros(size).index_add_(0, sources, weights)[sources]
    order = paired(sources, ((1 - shares) * 2**30).long()).argsort(stable=True)
    places = torch.arange(len(order), device=order.device) - torch.searchsorted(sources, sources)
    kept = places < NEIGHBOURS
    neighbours, strengths = sources.new_zeros(size, NEIGHBOURS, dtype=torch.int32), shares.new_zeros(size, NEIGHBOURS)
    neighbours[sources[kept], places[kept]] = targets[order[kept]].int()
    strengths[sources[kept], places[kept]] = shares[order[kept]]
    return neighbours, strengths
