"""Confidence intervals and paired tests that resample whole sessions, whose examples are not independent.

Each resample gives every session a random weight (the Bayesian bootstrap), the same for all models. One
pseudo-session joins them, the worst possible for the lower limit and the best possible for the upper one, so that thin
data gives a wide interval even if all its examples agree. For hits in sessions of one example, this comes to the
Clopper-Pearson interval and McNemar's exact test.
"""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from windowshop.models.data.sessions import Floats, Indices

Key = TypeVar("Key")

ALPHA = 0.05
RESAMPLES = 10_000
RESAMPLES_PER_CHUNK = 500
# More sessions than this are dealt at random into as many groups, which are weighted whole. The variance stays the
# same, and the cost of resampling stops growing.
GROUPS = 1_000


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% limits."""

    value: float
    low: float
    high: float

    def scaled(self, factor: float) -> Self:
        low, high = sorted((factor * self.low, factor * self.high))
        return replace(self, value=factor * self.value or 0.0, low=low, high=high)  # never -0.0


@dataclass(frozen=True)
class Difference(Interval):
    p: float  # two-sided

    @property
    def significant(self) -> bool:
        return self.p < ALPHA


class Resampled:
    """Models' mean gains on the same examples.

    `gains` has, for each model, an array for each of its seeds, with a value from 0 to 1 for each example. Each array
    is read once, so a generator keeps only one in memory. `sessions` names each example's session, and `weights` say
    what each example is worth, where they differ.
    """

    def __init__(
        self, gains: Mapping[str, Iterable[Floats]], sessions: Indices, seed: int = 0, *, weights: Floats | None = None
    ) -> None:
        if not len(sessions):
            raise ValueError("There is no example to resample.")
        random = np.random.default_rng(seed)
        distinct, owners = np.unique(sessions, return_inverse=True)
        self.examples = len(sessions)
        self.sessions = len(distinct)
        groups = (random.permutation(self.sessions) % GROUPS)[owners]
        worth = 1 if weights is None else weights / weights.mean()  # so they add up to the number of examples
        # For each model, (seeds, groups).
        sums = {name: np.array([np.bincount(groups, run * worth) for run in runs]) for name, runs in gains.items()}
        self.by_seed: dict[str, Floats] = {name: runs.sum(1) / self.examples for name, runs in sums.items()}

        # The number of examples and each model's gain: (groups, 1 + models), and weighted, (resamples, 1 + models).
        columns = np.column_stack(
            [np.bincount(groups, np.broadcast_to(worth, groups.shape)), *(runs.mean(0) for runs in sums.values())]
        )
        chunks = range(RESAMPLES // RESAMPLES_PER_CHUNK)
        totals = np.vstack([random.standard_exponential((RESAMPLES_PER_CHUNK, len(columns))) @ columns for _ in chunks])
        pseudo_weight = random.standard_exponential(RESAMPLES) * self.examples / self.sessions
        weight = totals[:, 0] + pseudo_weight
        self._pseudo_share = pseudo_weight / weight
        self._means = {
            name: totals[:, column] / weight + _seed_noise(self.by_seed[name], [seed, zlib.crc32(name.encode())])
            for column, name in enumerate(sums, 1)
        }

    def interval(self, model: str) -> Interval:
        means = self._means[model]
        return Interval(float(self.by_seed[model].mean()), *_limits(means, means + self._pseudo_share, floor=0))

    def difference(self, model: str, reference: str) -> Difference:
        """`model` less `reference`. Its p-value is not corrected for other comparisons."""
        gaps = self._means[model] - self._means[reference]
        lower = gaps - self._pseudo_share
        upper = gaps + self._pseudo_share
        contrary = min(np.count_nonzero(lower <= 0), np.count_nonzero(upper >= 0))
        value = float(self.by_seed[model].mean() - self.by_seed[reference].mean())
        return Difference(value, *_limits(lower, upper, floor=-1), min(1, 2 * (int(contrary) + 1) / (RESAMPLES + 1)))

    def against(self, reference: str) -> dict[str, Difference]:
        """Each other model less `reference`, with p-values corrected for their number. The intervals are not."""
        found = {name: self.difference(name, reference) for name in self._means if name != reference}
        return {name: replace(found[name], p=p) for name, p in holm({name: d.p for name, d in found.items()}).items()}


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Holm's correction: of those that fall below a level, the chance that any does so by luck is below that level."""
    corrected = dict(p_values)
    highest = 0.0
    for place, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = min(1.0, max(highest, (len(p_values) - place) * p_values[key]))
        corrected[key] = highest
    return corrected


def _limits(lower: Floats, upper: Floats, floor: float) -> tuple[float, float]:
    return max(floor, float(np.quantile(lower, ALPHA / 2))), min(1.0, float(np.quantile(upper, 1 - ALPHA / 2)))


def _seed_noise(means: Floats, seed: list[int]) -> Floats:
    """How far the mean of these few seeds may lie from that of all seeds, by Student's t."""
    if len(means) == 1:
        return np.zeros(RESAMPLES)
    error = float(means.std(ddof=1)) / len(means) ** 0.5
    noise: Floats = np.random.default_rng(seed).standard_t(len(means) - 1, RESAMPLES) * error
    return noise
