"""What every recommender offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions
from windowshop.models.evaluation.topk import commonest_first, top_items
from windowshop.models.oom import Passes, Result
from windowshop.models.settings import ModelSettings
from windowshop.models.training.progress import Training

State = dict[str, NDArray[Any]]
S = TypeVar("S", bound=ModelSettings)
ReasonKind = Literal[
    "seen_before",
    "bought_before",
    "carted_before",
    "viewed_before",
    "often_follows",
    "often_with",
    "bought_with",
    "looks_like",
    "reads_like",
    "same_category",
    "trending",
    "fits",
    "fits_history",
]
# What a model may learn beside the next item: what a customer wants before any event, and a basket's complements.
Task = Literal["next", "for_you", "together"]

# A chunk of scores stays near the processor's cache, and memory stays flat however large the catalogue.
SCORES_PER_CHUNK = 2_000_000


class Reason(NamedTuple):
    """Why an item is recommended. `fits` says only that the model scores it high for this session."""

    kind: ReasonKind
    item: int | None = None  # the session's item that it follows, goes with or resembles


class Recommender(ABC, Generic[S]):
    Settings: ClassVar[type[ModelSettings]] = ModelSettings  # read only of a user's own model
    refit_continues: ClassVar[bool] = False  # does `refitted` train on from this model, and not from nothing?

    def __init__(self, settings: S, catalogue: Catalogue, *, repeats: bool, seed: int = 0) -> None:
        self.settings = settings
        self.catalogue = catalogue.without(*settings.without, *(() if settings.reads_content else ("text", "image")))
        self.repeats = repeats  # may a session's own items be recommended to it?
        self.seed = seed

    @abstractmethod
    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        """Learn from `sessions`, stopping early on `validation`, or after the `epochs` that an earlier fit chose."""

    @abstractmethod
    def score(self, prefixes: Prefixes) -> Floats:
        """Scores over the catalogue for each non-empty prefix: (prefixes, items). No row depends on another."""

    @abstractmethod
    def state(self) -> State:
        """The arrays that a saved model holds."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Load what `state` gave. The catalogue may have gained items at its end since then."""

    def top(self, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        """The best `k` of the `allowed` items for each non-empty prefix, and their scores: both (prefixes, k).

        Where the items run out, the score is -inf.
        """
        k = min(k, len(self.catalogue))
        excluded = np.flatnonzero(~(self.catalogue.offered if allowed is None else self.catalogue.offered & allowed))
        items = np.empty((len(prefixes), k), dtype=np.int64)
        scores = np.empty((len(prefixes), k))
        for rows, best in self._in_chunks(prefixes, lambda rows: (rows, self._top(prefixes[rows], k, excluded))):
            items[rows], scores[rows] = best
        return items, scores

    @property
    def learned_tasks(self) -> tuple[Task, ...]:
        """Those that `top_for` answers. For the others, a saved model counts instead."""
        return ("next",)

    @property
    def ranker_feature_names(self) -> dict[str, list[str]]:
        """For each task, what a ranker is told of a candidate. They are saved with the model."""
        return {}

    def top_for(self, task: Task, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        """As `top`. For "for_you", the prefixes are empty and each has a history; for "together", they are baskets."""
        return self.top(prefixes, k, allowed)

    def reasons(self, prefixes: Prefixes, items: Indices, task: Task = "next") -> list[list[list[Reason]]]:
        """For each non-empty prefix and each of its `items` (prefixes, k): one reason or more, the strongest first."""
        sessions = (set(prefixes.items[a:b].tolist()) for a, b in zip(prefixes.starts, prefixes.ends, strict=True))
        return [
            [[Reason("seen_before" if item in own else "fits" if own else "fits_history")] for item in row]
            for own, row in zip(sessions, items.tolist(), strict=True)
        ]

    def refitted(self, sessions: Sessions, catalogue: Catalogue, training: Training) -> Self:
        """A model of more sessions, with the choices that this one's `training` made."""
        model = self._untrained(catalogue)
        model.fit(sessions, epochs=training.epochs)
        return model

    def carried_on(self, sessions: Sessions, catalogue: Catalogue, is_new: Flags) -> Self:
        """A model of `sessions`, of which this one has learned all but the new ones. Only if `refit_continues`.

        `catalogue` has this model's items in their rows, and may have more at its end.
        """
        raise NotImplementedError

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        """The same model, without retraining, for a catalogue whose items may have changed or grown at the end."""
        model = self._untrained(catalogue)
        model.restore(self.state())
        return model

    def _untrained(self, catalogue: Catalogue) -> Self:
        return type(self)(self.settings, catalogue, repeats=self.repeats, seed=self.seed)

    def _chunk_size(self) -> int:
        return max(16, min(1024, SCORES_PER_CHUNK // len(self.catalogue)))

    def _in_chunks(self, prefixes: Prefixes, compute: Callable[[slice], Result]) -> Iterator[Result]:
        return Passes("Scoring", self._chunk_size()).over(len(prefixes), compute)

    def _top(self, prefixes: Prefixes, k: int, excluded: Indices) -> tuple[Indices, Floats]:
        scores = self.score(prefixes)
        np.fmax(scores, -np.inf, out=scores)  # NaN is never recommended
        scores[:, excluded] = -np.inf
        if not self.repeats:
            scores[prefixes.entries()[:2]] = -np.inf
        return top_items(scores, k)


def popularity_order(counts: NDArray[Any]) -> Floats:
    """A distinct value in (0, 1) for each item, larger for the more popular."""
    places = np.empty(len(counts))
    places[commonest_first(counts)] = np.arange(len(counts), 0, -1)
    return places / (len(counts) + 1)
