"""What every recommender offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from windowshop.models.catalogue import Catalogue
from windowshop.models.sessions import Floats, Prefixes, Sessions
from windowshop.models.settings import ModelSettings

State = dict[str, NDArray[Any]]
S = TypeVar("S", bound=ModelSettings)

# A chunk of scores stays near the processor's cache, and memory stays flat however large the catalogue.
SCORES_PER_CHUNK = 2_000_000


@dataclass(frozen=True)
class Training:
    """How a fit went. Models that have no epochs leave it empty."""

    epochs: int | None = None  # the number chosen on validation
    curve: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch


class Recommender(ABC, Generic[S]):
    def __init__(self, settings: S, catalogue: Catalogue, *, repeats: bool, seed: int = 0) -> None:
        self.settings = settings
        self.catalogue = catalogue
        self.repeats = repeats  # may a session's own items be recommended to it?
        self.seed = seed
        self._withheld = np.flatnonzero(~catalogue.offered)

    @abstractmethod
    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        """Learn from `sessions`, stopping early on `validation`, or after the `epochs` that an earlier fit chose."""

    @abstractmethod
    def score(self, prefixes: Prefixes) -> Floats:
        """A row of scores over the catalogue for each non-empty prefix. No row depends on another."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None: ...

    def scores_in_chunks(self, prefixes: Prefixes) -> Iterator[tuple[Prefixes, Floats]]:
        """The scores that are ranked: -inf for an item that may not be recommended."""
        for chunk in prefixes.chunks(max(16, min(1024, SCORES_PER_CHUNK // len(self.catalogue)))):
            scores = self.score(chunk)
            scores[:, self._withheld] = -np.inf
            if not self.repeats:
                rows, items, _ = chunk.entries()
                scores[rows, items] = -np.inf
            yield chunk, scores


def popularity_order(counts: NDArray[Any]) -> Floats:
    """A distinct value in (0, 1) for each item, larger for the more popular."""
    places = np.empty(len(counts))
    places[np.argsort(-counts, kind="stable")] = np.arange(len(counts), 0, -1)
    return places / (len(counts) + 1)
