"""`blend`: a retriever and co-occurrence counts give candidates, and a ranker orders them by their features.

A trained model scores without torch. What trains or embeds imports `training` when it is called.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.masks import ByMask, narrowed
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions
from windowshop.models.evaluation.metrics import SELECTION_METRIC, accuracy
from windowshop.models.recommenders.base import Reason, Recommender, State, Task
from windowshop.models.recommenders.blend.counts import Counts, part, prefixed
from windowshop.models.recommenders.blend.features.extractor import FeatureExtractor
from windowshop.models.recommenders.blend.habits import Profile, tasks_of
from windowshop.models.recommenders.blend.networks import NUMPY, RankerLayers
from windowshop.models.recommenders.blend.reasons import evidence
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator
from windowshop.models.recommenders.blend.retrieval.items import ItemVectors
from windowshop.models.recommenders.blend.threads import in_chunks
from windowshop.models.settings import BlendSettings
from windowshop.models.training.progress import Training

if TYPE_CHECKING:
    from windowshop.models.recommenders.blend.training.learner import Learner
    from windowshop.models.recommenders.blend.training.retriever import Retriever

VALIDATION_EXAMPLES = 8000
BOOST_SHARES = 1, 0.75, 0.5, 0.25  # of `new_item_boost`
MAX_BOOST_COST = 0.02  # the share of accuracy on validation that boosting cold items may cost
RANKER_KEYS: dict[Task, str] = {"next": "ranker", "for_you": "for_you_ranker", "together": "together_ranker"}


class Blend(Recommender[BlendSettings]):
    refit_continues = True

    generator: CandidateGenerator
    features: FeatureExtractor
    rankers: dict[Task, State]
    profile: Profile | None = None  # None without a timeline
    boost: float  # added to the scores of cold items
    trained_cold_count = 0.0  # how many cold items the ranker was trained among; 0 before it has been
    learner: "Learner | None" = None  # kept from `fit` for `refitted`. A saved model has none.

    @property
    def learned_tasks(self) -> tuple[Task, ...]:
        return tasks_of(self.profile)

    @property
    def ranker_feature_names(self) -> dict[str, list[str]]:
        return dict.fromkeys(self.learned_tasks, self.features.names)

    # Scoring

    def score(self, prefixes: Prefixes) -> Floats:
        size = len(self.catalogue)
        items, best = self._top_for("next", prefixes, size, None)
        scores = np.full(items.shape, np.finfo(np.float32).min)
        rows, places = np.isfinite(best).nonzero()
        scores[rows, items[rows, places]] = best[rows, places]
        return scores

    def top(self, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        routes = list(self._routes(prefixes))
        if len(routes) == 1:
            return self.top_for(*routes[0][:2], k, allowed)
        items = np.empty((len(prefixes), min(k, len(self.catalogue))), dtype=np.int64)
        scores = np.empty(items.shape)
        for task, asked, rows in routes:
            items[rows], scores[rows] = self.top_for(task, asked, k, allowed)
        return items, scores

    def top_for(self, task: Task, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        allowed = self._offered(allowed) if self._offered else allowed
        return self._top_for(task, prefixes, min(k, len(self.catalogue)), allowed)

    def reasons(self, prefixes: Prefixes, items: Indices, task: Task = "next") -> list[list[list[Reason]]]:
        found: dict[int, list[list[Reason]]] = {}
        for route, asked, rows in self._routes(prefixes) if task == "next" else [(task, prefixes, slice(None))]:
            own = items[rows]
            chunks = self._in_chunks(asked, lambda at: evidence(self.generator, route, asked[at], own[at]))  # noqa: B023
            both = zip(super().reasons(asked, own, route), (row for chunk in chunks for row in chunk), strict=True)
            merged = (list(map(_merged_reasons, generic, specific)) for generic, specific in both)
            found.update(zip(np.arange(len(prefixes))[rows].tolist(), merged, strict=True))
        return [found[row] for row in range(len(prefixes))]

    def _routes(self, prefixes: Prefixes) -> Iterator[tuple[Task, Prefixes, Flags | slice]]:
        """Visits that are over are a history, and their customer is asked what they want when they come back."""
        context = prefixes.context
        habits = self.generator.counts.habits
        if context and habits and "for_you" in self.rankers and (over := habits.are_over(context)).any():
            yield "next", prefixes[~over], ~over
            yield "for_you", replace(prefixes[over], context=context[over].as_history()), over
        else:
            yield "next", prefixes, slice(None)

    def _top_for(self, task: Task, prefixes: Prefixes, k: int, allowed: Flags | None) -> tuple[Indices, Floats]:
        if len(prefixes) == 1:
            return self._rank(task, prefixes, k, allowed)
        if not len(prefixes):
            return np.zeros((0, k), dtype=np.int64), np.zeros((0, k))
        count = self.settings.shortlist
        chunks = in_chunks(len(prefixes), count, lambda rows: self._rank(task, prefixes[rows], k, allowed))
        items, scores = zip(*chunks, strict=True)
        return np.concatenate(items), np.concatenate(scores)

    def _rank(self, task: Task, prefixes: Prefixes, k: int, allowed: Flags | None) -> tuple[Indices, Floats]:
        boost = self.boost if task == "next" else 0  # only for the next item is its cost measured
        candidates = self.generator.generate(task, prefixes, allowed, boost, depth=k)
        scores = candidates.base_scores + self._layers[task].corrections(NUMPY, self.features(candidates))
        if boost:
            scores += boost * self.generator.vectors.cold[candidates.items]
        items, retrieval_scores = candidates.retrieved[:2]
        count = scores.shape[1]
        if k > count:  # the other items follow the candidates, by their retrieval score
            shift = np.nan_to_num(scores.min(1) - 1, neginf=0) - np.nan_to_num(retrieval_scores[:, count - 1], neginf=0)
            scores = np.hstack([scores, retrieval_scores[:, count:] + shift[:, None]])
        best = np.arange(len(scores))[:, None], (-scores).argsort(kind="stable")[:, :k]
        return items[best], scores[best].astype(float)

    # Saving

    def state(self) -> State:
        generator = self.generator
        arrays = prefixed("retriever", generator.retriever) | generator.counts.state()
        for task, ranker in self.rankers.items():
            arrays |= prefixed(RANKER_KEYS[task], ranker)
        arrays["boost"] = np.array([self.boost])
        arrays["trained_cold_count"] = np.array([self.trained_cold_count], dtype=float)
        return arrays | prefixed("items", generator.vectors.state()) | prefixed("features", self.features.state)

    def restore(self, state: State) -> None:
        self.boost = state["boost"].item()
        self.trained_cold_count = state["trained_cold_count"].item()
        counts = Counts.restore(state, len(self.catalogue))
        self.profile = counts.habits.profile if counts.habits else None
        retriever = part("retriever", state)
        if len(retriever["seen"]) < len(self.catalogue):
            retriever = self._retriever(retriever).with_catalogue(self.catalogue).state()
            state = {name: array for name, array in state.items() if not name.startswith(("items.", "features."))}
        self._assemble(retriever, counts, state)
        self._use({task: part(RANKER_KEYS[task], state) for task in self.learned_tasks})

    def _assemble(self, retriever: State, counts: Counts, saved: State | None = None) -> None:
        """Make the first stage and the features. What a `saved` state holds of them is not worked out again."""
        catalogue = self.catalogue
        if stored := part("items", saved or {}):
            vectors = ItemVectors.restore(retriever["vectors"], stored)
        else:
            vectors = ItemVectors.of(retriever["vectors"], catalogue, counts.sessions.occurrences)
        self.generator = CandidateGenerator(
            self.settings, catalogue, retriever, counts, vectors, self.repeats, self.trained_cold_count
        )
        self.features = FeatureExtractor(self.generator, part("features", saved or {}))
        self._offered = None if catalogue.offered.all() else ByMask(partial(narrowed, catalogue.offered))

    def _use(self, rankers: dict[Task, State]) -> None:
        self.rankers = rankers
        self._layers = {task: RankerLayers.of(weights).for_scoring() for task, weights in rankers.items()}

    # Training

    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        from windowshop.models.recommenders.blend.training.learner import Learner
        from windowshop.models.recommenders.blend.training.ranker import Ranker

        self.profile = Profile.of(sessions.past()) if sessions.timeline else None
        self.learner = learner = Learner(self._retriever(), self.profile)
        training = learner.fit(sessions, validation, epochs)
        self.boost = learner.boost
        self.trained_cold_count = learner.trained_cold_count
        self._count_and_assemble(learner.retriever, sessions)
        untrained = Ranker(len(self.features.names), self.settings.ranker_width).state()
        self._use(learner.fit_rankers(dict.fromkeys(self.learned_tasks, untrained)))
        if validation:  # the ranker is kept only if it does no worse than the retriever alone
            prefixes = validation.examples().sample(VALIDATION_EXAMPLES, self.seed)
            if self._choose_boost(prefixes) < accuracy(learner.retriever, prefixes)[SELECTION_METRIC]:
                del learner.examples["next"]
                self._use(self.rankers | {"next": untrained})
                self._choose_boost(prefixes)
        return training

    def refitted(self, sessions: Sessions, catalogue: Catalogue, training: Training) -> Self:
        """Both stages train on. The ranker does so only if `sessions` are those of `fit` followed by newer ones."""
        from windowshop.models.recommenders.blend.training.learner import REFIT_EPOCHS

        model = self._successor(catalogue)
        learner, self.learner = self.learner, None
        if learner and learner.precedes(sessions):
            learner.boost = self.boost
            learner.retriever = learner.retriever.with_catalogue(catalogue)
            learner.learn(sessions)
            model.trained_cold_count = learner.trained_cold_count
            model._use(learner.fit_rankers(self.rankers))
            retriever = learner.retriever
        else:
            retriever = self._trained_retriever(catalogue).trained_on(sessions, 2 * REFIT_EPOCHS)
        del learner  # before counting, which needs memory too
        model._count_and_assemble(retriever, sessions)
        return model

    def carried_on(self, sessions: Sessions, catalogue: Catalogue, is_new: Flags) -> Self:
        """The retriever trains on, and everything is counted anew. The rankers stay as they are."""
        model = self._successor(catalogue)
        model._count_and_assemble(self._trained_retriever(catalogue).trained_on_new(sessions, is_new), sessions)
        return model

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        model = self._successor(catalogue)
        counts = Counts.restore(self.generator.counts.state(), len(catalogue))
        model._assemble(self._trained_retriever(catalogue).state(), counts)
        return model

    def _choose_boost(self, prefixes: Prefixes) -> float:
        """Give cold items the largest boost that costs little. Return the better score, with it or without."""
        largest = self.settings.new_item_boost
        self.boost = 0 if self.generator.vectors.cold.any() else largest
        without = accuracy(self, prefixes)[SELECTION_METRIC]
        for share in BOOST_SHARES if self.boost < largest else ():
            self.boost = share * largest
            if (score := accuracy(self, prefixes)[SELECTION_METRIC]) >= without * (1 - MAX_BOOST_COST):
                return max(score, without)
            self.boost = 0
        return without

    def _successor(self, catalogue: Catalogue) -> Self:
        """A model with this one's rankers and treatment of cold items, still to be assembled."""
        model = self._untrained(catalogue)
        model.boost = self.boost
        model.profile = self.profile
        model.trained_cold_count = self.trained_cold_count
        model._use(self.rankers)
        return model

    def _retriever(self, state: State | None = None) -> "Retriever":
        from windowshop.models.recommenders.blend.training.retriever import Retriever

        retriever = Retriever(self.settings, self.catalogue, repeats=self.repeats, seed=self.seed)
        if state:
            retriever.restore(state)
        return retriever

    def _trained_retriever(self, catalogue: Catalogue) -> "Retriever":
        return self._retriever(self.generator.retriever).with_catalogue(catalogue)

    def _count_and_assemble(self, retriever: "Retriever", sessions: Sessions) -> None:
        from windowshop.models.recommenders.blend.training.counting import count

        self._assemble(retriever.state(), count(sessions, self.catalogue, self.profile))


def _merged_reasons(generic: list[Reason], specific: list[Reason]) -> list[Reason]:
    """That an item fits is said only where there is no other reason."""
    return specific if specific and generic[0].kind != "seen_before" else generic + specific
