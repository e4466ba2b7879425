"""`blend`: a retriever and co-occurrence counts give candidates, and a ranker orders them by their features.

The ranker must learn how good the first stage is on sessions that it has not seen, so it is trained out of time. The
retriever first learns the older sessions, and the rest are cut into temporal folds. For each fold in order, the first
stage gives candidates, which become ranker examples, and only then learns that fold.

Where the sessions have a timeline, the ranker also knows the shopper, and two more rankers learn from the same folds:
one for a customer who has no events yet, and one for a basket's complements.
"""

import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions
from windowshop.models.data.timeline import Context, Events
from windowshop.models.device import best_device
from windowshop.models.evaluation.metrics import SELECTION_METRIC, accuracy
from windowshop.models.nn.layers import best_columns
from windowshop.models.recommenders.base import Reason, Recommender, State, Task
from windowshop.models.recommenders.blend.candidates import CandidateGenerator, Candidates
from windowshop.models.recommenders.blend.counts import Counts, part, prefixed
from windowshop.models.recommenders.blend.features import FeatureExtractor
from windowshop.models.recommenders.blend.habits import Profile
from windowshop.models.recommenders.blend.questions import Questions, ask
from windowshop.models.recommenders.blend.ranker import Ranker, RankerExamples
from windowshop.models.recommenders.blend.reasons import evidence
from windowshop.models.recommenders.blend.retriever import Retriever
from windowshop.models.recommenders.neural import sessions_per_chunk
from windowshop.models.settings import BlendSettings
from windowshop.models.training.progress import Training

FOLD_SHARE = 0.08  # of the sessions
MAX_FOLDS = 4
REFIT_EPOCHS = 2  # after a refit's last fold: the newest sessions matter most, and one pass leaves them half learned
VALIDATION_EXAMPLES = 5000
MAX_BOOST_COST = 0.02  # the share of accuracy on validation that boosting cold items may cost
# From fewer, a ranker would learn noise. Only that of the next item is checked on validation.
MIN_RANKER_EXAMPLES: dict[Task, int] = {"next": 200, "for_you": 500, "together": 500}
EXAMPLE_SHARES: dict[Task, float] = {"next": 1, "for_you": 1 / 3, "together": 1}  # of `ranker_examples`
RANKER_KEYS: dict[Task, str] = {"next": "ranker", "for_you": "for_you_ranker", "together": "together_ranker"}
DROPOUT = 0.2  # of a ranker
TIMELINE_DROPOUT = 0.4  # it has more features then, and one session gives it many examples
CANDIDATES_PER_CHUNK = {"cpu": 25_000, "cuda": 400_000}
NO_ITEMS = np.zeros(0, dtype=np.int64)


class Blend(Recommender[BlendSettings]):
    refit_continues = True

    generator: CandidateGenerator
    features: FeatureExtractor
    rankers: dict[Task, Ranker]
    profile: Profile | None = None  # None without a timeline
    boost: float  # added to the scores of cold items
    trained_cold_count = 0.0  # how many cold items the ranker was trained among; 0 before it has been

    # Kept from `fit` for `refitted`. A saved model has neither.
    fitted_sessions: Sessions | None = None
    ranker_examples: dict[Task, RankerExamples] | None = None

    @property
    def retriever(self) -> Retriever:
        return self.generator.retriever

    @property
    def learned_tasks(self) -> tuple[Task, ...]:
        if self.profile is None:
            return ("next",)
        return ("next", "for_you", "together") if self.profile.has_customers else ("next", "together")

    @property
    def ranker_feature_names(self) -> dict[str, list[str]]:
        return {task: self.features.names(self._probe(task)) for task in self.learned_tasks}

    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        # There are as many folds as it takes to fill the ranker's examples.
        examples_per_fold = FOLD_SHARE * max(1, len(sessions.examples()))
        folds = _fold_count(self.settings.ranker_examples / examples_per_fold)
        older = max(1, round(len(sessions) * (1 - FOLD_SHARE * folds)))
        retriever = self._new_retriever()
        training = retriever.fit(sessions[:older], validation, epochs=epochs)

        self.boost = self.settings.new_item_boost
        self.fitted_sessions = sessions
        self.profile = Profile.of(sessions.past()) if sessions.timeline else None
        capacities = {
            task: max(1, round(self.settings.ranker_examples * EXAMPLE_SHARES[task])) for task in self.learned_tasks
        }
        self.ranker_examples = {task: RankerExamples(capacity) for task, capacity in capacities.items()}
        retriever = self._train_out_of_time(retriever, sessions, older, self.ranker_examples, last_epochs=1)
        self._assemble(retriever, self._count(sessions))
        self._fit_rankers(self.rankers, self.ranker_examples)
        if validation:
            self._validate(validation.examples().sample(VALIDATION_EXAMPLES, self.seed))
        return training

    def refitted(self, sessions: Sessions, catalogue: Catalogue, training: Training) -> Self:
        """Both stages train on. The ranker does so only if `sessions` are those of `fit` followed by newer ones."""
        torch.manual_seed(self.seed)
        model = self._successor(catalogue)
        rankers = copy.deepcopy(self.rankers)
        fitted = self.fitted_sessions
        examples = self.ranker_examples
        self.ranker_examples = None
        if examples and fitted and _extends(sessions, fitted):
            retriever = model._train_out_of_time(self.retriever, sessions, len(fitted), examples, REFIT_EPOCHS)
            self._fit_rankers(rankers, examples)
        else:
            retriever = self.retriever.trained_on(sessions, catalogue, 2 * REFIT_EPOCHS)
        del examples  # before counting, which needs memory too
        model._assemble(retriever, model._count(sessions), rankers)
        return model

    def carried_on(self, sessions: Sessions, catalogue: Catalogue, is_new: Flags) -> Self:
        """The retriever trains on, and everything is counted anew. The rankers stay as they are."""
        torch.manual_seed(self.seed)
        model = self._successor(catalogue)
        model._assemble(self.retriever.trained_on(sessions, catalogue, 1), model._count(sessions), self.rankers)
        return model

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        model = self._successor(catalogue)
        counts = Counts.restore(self.generator.counts.state(), len(catalogue))
        model._assemble(self.retriever.with_catalogue(catalogue), counts, self.rankers)
        return model

    def score(self, prefixes: Prefixes) -> Floats:
        candidates, scores = self._rank("next", prefixes, NO_ITEMS)
        return _catalogue_scores(candidates, scores).nan_to_num().cpu().numpy()

    def top(self, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        context = prefixes.context
        habits = self.generator.counts.habits
        if not (context and habits and "for_you" in self.learned_tasks and (over := habits.are_over(context)).any()):
            return self.top_for("next", prefixes, k, allowed)
        returning = replace(prefixes[over], context=context[over].as_history())
        items, scores = self.top_for("next", prefixes[~over], k, allowed)
        more_items, more_scores = self.top_for("for_you", returning, k, allowed)
        order = np.argsort(np.argsort(over, kind="stable"))
        return np.concatenate([items, more_items])[order], np.concatenate([scores, more_scores])[order]

    def top_for(self, task: Task, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        order = np.argsort(prefixes.lengths, kind="stable")  # a chunk is padded to its longest session
        items, scores = self._top_in_chunks(partial(self._top_for, task), prefixes[order], k, allowed)
        inverse = np.argsort(order)
        return items[inverse], scores[inverse]

    def reasons(self, prefixes: Prefixes, items: Indices, task: Task = "next") -> list[list[list[Reason]]]:
        chunks = self._in_chunks(prefixes, lambda rows: evidence(self.generator, task, prefixes[rows], items[rows]))
        specific = (row for chunk in chunks for row in chunk)
        return [
            list(map(_merged_reasons, generic_row, specific_row))
            for generic_row, specific_row in zip(super().reasons(prefixes, items, task), specific, strict=True)
        ]

    def state(self) -> State:
        arrays = prefixed("retriever", self.retriever.state()) | self.generator.counts.state()
        for task, ranker in self.rankers.items():
            arrays |= prefixed(
                RANKER_KEYS[task], {name: one.cpu().numpy() for name, one in ranker.state_dict().items()}
            )
        arrays["boost"] = np.array([self.boost])
        arrays["trained_cold_count"] = np.array([self.trained_cold_count], dtype=float)
        return arrays

    def restore(self, state: State) -> None:
        self.boost = state["boost"].item()
        self.trained_cold_count = state["trained_cold_count"].item()
        retriever = self._new_retriever()
        retriever.restore(part("retriever", state))
        counts = Counts.restore(state, len(self.catalogue))
        self.profile = counts.habits.profile if counts.habits else None
        rankers = {}
        for task in self.learned_tasks:
            weights = part(RANKER_KEYS[task], state)
            rankers[task] = Ranker(len(weights["mean"]), self.settings.ranker_width)
            rankers[task].load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        self._assemble(retriever, counts, rankers)

    # Training

    def _train_out_of_time(
        self,
        retriever: Retriever,
        sessions: Sessions,
        learned: int,
        examples: dict[Task, RankerExamples],
        last_epochs: int,
    ) -> Retriever:
        """Take a retriever that has `learned` so many of the sessions through the rest, and add to `examples`."""
        folds = _fold_count((1 - learned / len(sessions)) / FOLD_SHARE)
        boundaries = np.unique(np.linspace(learned, len(sessions), folds + 1).round().astype(int))
        for start, end in pairwise(boundaries):
            generator = self._first_stage(retriever, sessions[:start])
            features = FeatureExtractor(generator)
            for task, buffer in examples.items():
                questions = ask(task, sessions[start:end], buffer.capacity // folds, self.seed)
                self._add_examples(task, generator, features, questions, buffer)
            del generator, features  # before training, which needs memory too
            epochs = last_epochs if end == len(sessions) else 1
            retriever = retriever.trained_on(sessions[:end], self.catalogue, epochs)
        return retriever

    def _first_stage(self, retriever: Retriever, past: Sessions) -> CandidateGenerator:
        """One that knows only the `past`."""
        if self.catalogue.vectors:  # real cold items are too few to learn from, so some warm ones are hidden
            draws = np.random.default_rng([self.seed, len(past)]).random(len(self.catalogue))
            past = past.without(draws < self.settings.new_item_rate) or past
            retriever = retriever.with_warm_items(past, self.catalogue)
        generator = CandidateGenerator(retriever, self._count(past))
        self.trained_cold_count = generator.effective_cold_count
        return generator

    def _add_examples(
        self,
        task: Task,
        generator: CandidateGenerator,
        features: FeatureExtractor,
        questions: Questions,
        examples: RankerExamples,
    ) -> None:
        excluded = np.flatnonzero(~self.catalogue.offered)

        def labelled(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            asked = questions[rows]
            count = self.settings.shortlist
            candidates = generator.generate(task, asked.prefixes, excluded, count, self._boost(task), asked.blind)
            return features(candidates), candidates.base_scores, _worth(candidates, asked)

        for chunk in self._in_chunks(questions.prefixes, labelled):
            examples.add(*chunk)

    def _fit_rankers(self, rankers: dict[Task, Ranker], examples: dict[Task, RankerExamples]) -> None:
        for task, buffer in examples.items():
            if len(buffer) >= MIN_RANKER_EXAMPLES[task]:
                rankers[task].fit(buffer, self.settings.ranker_epochs, TIMELINE_DROPOUT if self.profile else DROPOUT)

    def _validate(self, prefixes: Prefixes) -> None:
        """Choose the boost, and keep the ranker only if it does no worse than the retriever alone."""
        if self._choose_boost(prefixes) < accuracy(self.retriever, prefixes)[SELECTION_METRIC]:
            self.rankers["next"].reset()
            self.ranker_examples = {task: one for task, one in (self.ranker_examples or {}).items() if task != "next"}
            self._choose_boost(prefixes)

    def _choose_boost(self, prefixes: Prefixes) -> float:
        """Give cold items the largest boost that costs little. Return the best score of any boost."""
        largest = self.settings.new_item_boost
        boosts = (largest, largest / 2, 0.0) if self.generator.cold.any() else (largest,)
        scores = {}
        for boost in boosts:
            self.boost = boost
            scores[boost] = accuracy(self, prefixes)[SELECTION_METRIC]
        best = max(scores.values())
        self.boost = max(boost for boost, score in scores.items() if score >= best * (1 - MAX_BOOST_COST))
        return best

    # The parts

    def _successor(self, catalogue: Catalogue) -> Self:
        """A model with this one's treatment of cold items, still to be assembled."""
        model = self._untrained(catalogue)
        model.boost = self.boost
        model.profile = self.profile
        model.trained_cold_count = self.trained_cold_count
        return model

    def _new_retriever(self) -> Retriever:
        return Retriever(self.settings, self.catalogue, repeats=self.repeats, seed=self.seed)

    def _count(self, sessions: Sessions) -> Counts:
        return Counts.of(sessions, self.catalogue, self.profile)

    def _boost(self, task: Task) -> float:
        """Only for the next item is its cost measured."""
        return self.boost if task == "next" else 0

    def _assemble(self, retriever: Retriever, counts: Counts, rankers: dict[Task, Ranker] | None = None) -> None:
        """Make the model ready to score. Without `rankers`, it gets untrained ones."""
        self.generator = CandidateGenerator(retriever, counts, self.trained_cold_count)
        self.features = FeatureExtractor(self.generator)
        if rankers is None:  # the features depend on the catalogue's modalities, and on the profile
            rankers = {
                task: Ranker(len(self.ranker_feature_names[task]), self.settings.ranker_width)
                for task in self.learned_tasks
            }
        self.rankers = {task: ranker.to(best_device()).eval() for task, ranker in rankers.items()}

    def _probe(self, task: Task) -> Candidates:
        """Of a shopper with one event, to see which features there are."""
        zero = np.zeros(1, dtype=np.int64)
        context = Context(Events(zero, zero, zero + np.nan), zero, zero, zero + 1, zero + np.nan, zero + np.nan)
        return self.generator.generate(task, Prefixes(zero, zero, zero + 1, context), NO_ITEMS, count=1, boost=0)

    # Scoring

    def _chunk_size(self) -> int:
        by_candidates = max(1, CANDIDATES_PER_CHUNK[best_device().type] // self.settings.shortlist)
        return min(sessions_per_chunk(len(self.catalogue)), by_candidates)

    @torch.inference_mode()
    def _rank(self, task: Task, prefixes: Prefixes, excluded: Indices) -> tuple[Candidates, Tensor]:
        """The candidates and their final scores, (B, C)."""
        boost = self._boost(task)
        candidates = self.generator.generate(task, prefixes, excluded, self.settings.shortlist, boost)
        scores = self.rankers[task](self.features(candidates), candidates.base_scores)
        return candidates, scores + boost * self.generator.cold.take(candidates.items)

    def _top_for(self, task: Task, prefixes: Prefixes, k: int, excluded: Indices) -> tuple[Indices, Floats]:
        candidates, scores = self._rank(task, prefixes, excluded)
        if k > scores.shape[1]:
            scores, items = best_columns(_catalogue_scores(candidates, scores), k)
        else:
            scores, columns = scores.topk(k)
            items = candidates.items.gather(1, columns)
        return items.cpu().numpy(), scores.cpu().numpy()


def _worth(candidates: Candidates, questions: Questions) -> Tensor:
    """(B, C): of each candidate that is a right answer, and otherwise 0."""
    rows, items, worth = (
        torch.as_tensor(array, device=best_device()) for array in (questions.rows, questions.items, questions.worth)
    )
    found = torch.zeros_like(candidates.logits)
    entries, columns = (candidates.items[rows] == items[:, None]).nonzero().T
    found[rows[entries], columns] = worth[entries].float()
    return found * ~(candidates.is_excluded | candidates.is_look_alike)


def _fold_count(wanted: float) -> int:
    return max(1, min(round(wanted), MAX_FOLDS))


def _extends(sessions: Sessions, older: Sessions) -> bool:
    return len(older) < len(sessions) and np.array_equal(older.items, sessions[: len(older)].items)


def _catalogue_scores(candidates: Candidates, scores: Tensor) -> Tensor:
    """(B, N): the candidates' `scores`, (B, C), and below them all other items by their retrieval score."""
    lowest_score = scores.nan_to_num(neginf=0).amin(1, keepdim=True)
    cutoff = candidates.retrieval_scores.gather(1, candidates.items[:, -1:]).nan_to_num(neginf=0)
    return (candidates.retrieval_scores - cutoff + lowest_score - 1).scatter(1, candidates.items, scores)


def _merged_reasons(generic: list[Reason], specific: list[Reason]) -> list[Reason]:
    """That an item fits is said only where there is no other reason."""
    return specific if specific and generic[0].kind != "seen_before" else generic + specific
