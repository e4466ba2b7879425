"""Applying a shop's rules to a ranking. They read positions and not scores, so they mean the same for every model."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from windowshop.models.data.masks import ByMask, narrowed
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes
from windowshop.models.filters import Listing
from windowshop.models.placements.baselines import Top, nothing
from windowshop.models.recommenders.base import SCORES_PER_CHUNK
from windowshop.models.rules import MAX_FACTOR, Rules

Ranker = Callable[[Prefixes, int, Flags | None], Top]
DEEPER = 8  # times as many items are ranked where the first did not settle a list


class Ranking(NamedTuple):
    """Each is (prefixes, k). A score is -inf where the items have run out."""

    items: Indices
    scores: Floats
    pinned: Flags


class Merchandiser:
    def __init__(self, rules: Rules, listing: Listing, offered: Flags) -> None:
        blocks = [listing.selected(block) for block in rules.blocks]
        self._unblocked = ByMask(partial(narrowed, ~np.logical_or.reduce(blocks))) if blocks else None
        factors = np.ones(len(offered) if rules.boosts else 1)
        for boost in rules.boosts:
            factors[listing.selected(boost)] *= boost.factor
        self.factors = np.broadcast_to(factors.clip(1 / MAX_FACTOR, MAX_FACTOR), len(offered))
        self._caps = [(listing.groups(cap.per), cap.max) for cap in rules.caps]
        self._pins = [(pin.position, listing.rows[pin.id]) for pin in rules.pins if pin.id in listing.rows]
        self._reorders = bool(self._pins or self._caps or (factors != 1).any())
        self._passing = ByMask(partial(_passing, offered, self.factors))

    def rank(
        self, top: Ranker, prefixes: Prefixes, k: int, allowed: Flags | None, *, keep_capped: bool = False
    ) -> Ranking:
        """With `keep_capped`, items that are over a cap follow the others, and are not left out."""
        allowed = self._unblocked(allowed) if self._unblocked else allowed
        if not self._reorders:
            items, scores = top(prefixes, k, allowed)
            return Ranking(items, scores, np.zeros(items.shape, dtype=bool))
        passing, count, strongest = self._passing(allowed)
        ranking = Ranking(*nothing(len(prefixes), k), np.zeros((len(prefixes), k), dtype=bool))
        waiting = list(range(len(prefixes))) if count else []
        depth = int(2 * k * max(1, strongest))
        while waiting:
            depth = min(depth, count)
            step = max(1, SCORES_PER_CHUNK // depth)
            chunks = [waiting[start : start + step] for start in range(0, len(waiting), step)]
            waiting = []
            for rows in chunks:
                for row, items, scores in zip(rows, *top(prefixes[np.array(rows)], depth, allowed), strict=True):
                    found = np.isfinite(scores)
                    # No item that is ranked deeper can rise above this position.
                    horizon = (depth + 1) / strongest if depth < count and found.all() else np.inf
                    pins = self._pins_for(prefixes.items[prefixes.starts[row] : prefixes.ends[row]], k, passing)
                    chosen = self._choose(items[found], list(pins.values()), k - len(pins), horizon, keep_capped)
                    if len(chosen) < k - len(pins) and horizon < np.inf:
                        waiting.append(row)
                    else:
                        _fill(ranking, row, items[found][chosen], scores[found][chosen], pins)
            depth *= DEEPER
        return ranking

    def _pins_for(self, in_view: Indices, k: int, passing: Flags) -> dict[int, int]:
        """Items by position. A pin whose position is taken gets the next free one."""
        pins: dict[int, int] = {}
        for position, item in self._pins:
            if passing[item] and item not in in_view and item not in pins.values():
                while position in pins:
                    position += 1
                if position <= k:
                    pins[position] = item
        return pins

    def _choose(self, items: Indices, pinned: list[int], wanted: int, horizon: float, keep_capped: bool) -> Indices:
        """Places in `items`, in their new order."""
        factors = self.factors[items]
        positions = np.arange(1, len(items) + 1) / factors
        order = np.lexsort((-factors, positions))
        order = order[(positions[order] < horizon) & ~np.isin(items[order], pinned)]
        if not self._caps:
            return np.asarray(order[:wanted])
        chosen = self._within_caps(items, order, pinned, wanted)
        return np.concatenate([chosen, order[~np.isin(order, chosen)]])[:wanted] if keep_capped else chosen

    def _within_caps(self, items: Indices, order: Indices, pinned: list[int], wanted: int) -> Indices:
        """The first places of the `order` that no cap forbids. The `pinned` items count towards the caps."""
        counts: Counter[tuple[int, int]] = Counter()
        is_capped = np.zeros(len(items), dtype=bool)  # by place

        def fills_a_group(item: int) -> bool:
            fills = False
            for cap, (groups, most) in enumerate(self._caps):
                for group in groups.of(item):
                    counts[cap, group] += 1
                    if counts[cap, group] == most:
                        is_capped[groups.holds(group, items)] = fills = True
            return fills

        for item in pinned:
            fills_a_group(item)
        order = order[~is_capped[order]]
        chosen: list[int] = []
        while len(order) and len(chosen) < wanted:
            chosen.append(order[0])
            order = order[1:]
            if fills_a_group(items[chosen[-1]]):
                order = order[~is_capped[order]]
        return np.array(chosen, dtype=np.int64)


def _passing(offered: Flags, factors: Floats, allowed: Flags | None) -> tuple[Flags, int, float]:
    """The items that may be shown, how many they are, and the largest of their factors."""
    passing = narrowed(offered, allowed)
    return passing, int(np.count_nonzero(passing)), float(factors.max(initial=1 / MAX_FACTOR, where=passing))


def _fill(ranking: Ranking, row: int, items: Indices, scores: Floats, pins: dict[int, int]) -> None:
    """Scores stay with the positions, so that sorting by them undoes no rule."""
    listed = items.tolist()
    falling = sorted(scores.tolist(), reverse=True)
    for position, item in sorted(pins.items()):
        place = min(position - 1, len(listed))
        listed.insert(place, item)
        falling.insert(place, falling[min(place, len(falling) - 1)] if falling else 0.0)
        ranking.pinned[row, place] = True
    ranking.items[row, : len(listed)] = listed
    ranking.scores[row, : len(listed)] = falling
