"""What a shop can count without a model: what sells now, and what is bought or looked at together."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from windowshop.models.data.arrays import Arrays
from windowshop.models.data.catalogue import grown
from windowshop.models.data.sessions import Flags, Floats, Indices, Sessions
from windowshop.models.data.timeline import PURCHASE, VIEW, Past
from windowshop.models.placements.pairs import Pairs, first_occurrences
from windowshop.models.recommenders.base import popularity_order

ENOUGH_PURCHASES = 500  # with fewer, all events count
TIE_BREAK = 1e-6  # what any event is worth beside a purchase
HALF_LIVES = 365.0, 120.0, 60.0, 30.0, 14.0, 7.0, 4.0, 2.0, 1.0, 0.5  # in days; of equals, the first is chosen
TRIAL_DAYS = 7.0  # the newest ones choose the half-life,
TRIAL_SHARES = 0.05, 0.1, 0.2  # in several trials, each of at most this share of the events
TRIAL_LENGTH = 50  # of the list that is tried
OFTEN = 3
RISING = 2.0  # times an item's usual share
_SAVED = "windowshop.sales."
_PAIRS = "bought_with", "viewed_with"


@dataclass(frozen=True)
class Sales:
    recent: Floats  # each item's sales, decayed by the clock
    overall: Floats  # and not decayed
    bought_with: Pairs
    viewed_with: Pairs
    half_life_days: float | None = None
    has_purchases: bool = False  # does the log say what was bought?

    @classmethod
    def of(cls, sessions: Sessions, catalogue_size: int, half_life_days: float | None = None) -> Self:
        """By default, the half-life is the one that best foretells the newest days of the `sessions`."""
        past = sessions.past()
        types = past.events.types
        anything = _once_a_visit(past, np.ones(len(types), dtype=bool))
        purchases = _once_a_visit(past, types == PURCHASE)
        sold = purchases if len(purchases[0]) >= ENOUGH_PURCHASES else anything
        half_life_days = half_life_days or _best_half_life(*sold, catalogue_size)
        recent = _decayed(*sold, half_life_days, catalogue_size)
        if sold is purchases:
            recent += TIE_BREAK * _decayed(*anything, half_life_days, catalogue_size)
        baskets = sessions.baskets()
        looked = (types == VIEW) | (VIEW not in types)
        return cls(
            recent=recent,
            overall=np.bincount(sold[0], minlength=catalogue_size).astype(float),
            bought_with=Pairs.count(np.arange(len(baskets)).repeat(baskets.lengths), baskets.items, catalogue_size),
            viewed_with=Pairs.count(past.visits[looked], past.events.items[looked], catalogue_size),
            half_life_days=half_life_days,
            has_purchases=bool(len(purchases[0])),
        )

    @classmethod
    def of_counts(cls, counts: Indices) -> Self:
        """For a model that was saved with nothing else."""
        return cls(counts.astype(float), counts.astype(float), Pairs.none(len(counts)), Pairs.none(len(counts)))

    @classmethod
    def from_saved(cls, weights: Arrays, description: dict[str, Any]) -> Self | None:
        """The reverse of `to_saved`. It takes its arrays out of `weights`. Format 1 has none."""
        if not (arrays := {key.removeprefix(_SAVED): weights.pop(key) for key in [*weights] if key.startswith(_SAVED)}):
            return None
        bought, viewed = (Pairs(*(arrays[f"{name}.{part.name}"] for part in fields(Pairs))) for name in _PAIRS)
        return cls(arrays["recent"], arrays["overall"], bought, viewed, **description)

    def to_saved(self) -> tuple[Arrays, dict[str, Any]]:
        """Arrays to lie among a model's weights, and the rest."""
        arrays: Arrays = {"recent": self.recent, "overall": self.overall}
        arrays |= {f"{name}.{part}": array for name in _PAIRS for part, array in vars(getattr(self, name)).items()}
        description = {"half_life_days": self.half_life_days, "has_purchases": self.has_purchases}
        return {_SAVED + key: array for key, array in arrays.items()}, description

    def grown(self, size: int) -> Self:
        return replace(
            self,
            recent=grown(self.recent, size),
            overall=grown(self.overall, size),
            bought_with=self.bought_with.grown(size),
            viewed_with=self.viewed_with.grown(size),
        )

    def merged(self, rows: Indices) -> Self:
        """With each item counted as the one in its place in `rows`."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self,
            recent=np.bincount(rows, self.recent, len(self)).astype(float),
            overall=np.bincount(rows, self.overall, len(self)).astype(float),
            bought_with=self.bought_with.merged(rows),
            viewed_with=self.viewed_with.merged(rows),
        )

    def __len__(self) -> int:
        return len(self.recent)

    @cached_property
    def best_first(self) -> Indices:
        return np.argsort(-self.recent, kind="stable")

    @cached_property
    def shares(self) -> Floats:
        shares: Floats = self.recent / (self.recent.sum() or 1)
        return shares

    @cached_property
    def standing(self) -> Floats:
        """A distinct value in (0, 1) for each item, larger for the one that sells more now."""
        return popularity_order(self.recent)

    @cached_property
    def is_popular(self) -> Flags:
        """The better half of what has sold. A model that has only its counts calls every item so."""
        if self.half_life_days is None:
            return np.ones(len(self), dtype=bool)
        sold = self.overall > 0
        popular: Flags = sold & (self.recent >= np.median(self.recent[sold])) if sold.any() else sold
        return popular

    @cached_property
    def is_rising(self) -> Flags:
        rising: Flags = (self.recent >= OFTEN) & (self.shares * self.overall.sum() >= RISING * self.overall)
        return rising


def _once_a_visit(past: Past, chosen: Flags) -> tuple[Indices, Floats]:
    """The items and ages of the `chosen` events. A page that is reloaded all day counts once."""
    items = past.events.items[chosen]
    first = first_occurrences(past.visits[chosen], items)
    return items[first], past.ages[chosen][first]


def _decayed(items: Indices, ages: Floats, half_life_days: float, size: int) -> Floats:
    return np.bincount(items, np.exp2(-ages / half_life_days), size).astype(float)


def _best_half_life(items: Indices, ages: Floats, size: int) -> float:
    gains = np.zeros(len(HALF_LIVES))
    for border in np.unique(np.quantile(ages, TRIAL_SHARES, method="lower").clip(max=TRIAL_DAYS)).tolist():
        is_older = ages > border
        newest = np.bincount(items[~is_older], minlength=size) / np.count_nonzero(~is_older)
        older = items[is_older], ages[is_older] - border
        for place, half_life_days in enumerate(HALF_LIVES):
            best = np.argsort(-_decayed(*older, half_life_days, size), kind="stable")[:TRIAL_LENGTH]
            gains[place] += (newest[best] / np.log2(2 + np.arange(len(best)))).sum()
    return HALF_LIVES[gains.argmax()]
