"""`blend`: a retriever and co-occurrence counts give candidates, and a ranker orders them by their features.

The ranker must learn how good the first stage is on sessions that it has not seen, so it is trained out of time. The
retriever first learns the older sessions, and the rest are cut into temporal folds. For each fold in order, the first
stage gives candidates, which become ranker examples, and only then learns that fold.
"""

import copy
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions
from windowshop.models.device import best_device
from windowshop.models.evaluation.metrics import SELECTION_METRIC, accuracy
from windowshop.models.nn.layers import best_columns
from windowshop.models.recommenders.base import Reason, Recommender, State
from windowshop.models.recommenders.blend.candidates import CandidateGenerator, Candidates
from windowshop.models.recommenders.blend.cooccurrence import Cooccurrence
from windowshop.models.recommenders.blend.features import FeatureExtractor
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
MIN_RANKER_EXAMPLES = 200  # from fewer, the ranker would learn noise
CANDIDATES_PER_CHUNK = {"cpu": 25_000, "cuda": 400_000}
NO_ITEMS = np.zeros(0, dtype=np.int64)


class Blend(Recommender[BlendSettings]):
    refit_continues = True

    generator: CandidateGenerator
    features: FeatureExtractor
    ranker: Ranker
    boost: float  # added to the scores of cold items
    trained_cold_count = 0.0  # how many cold items the ranker was trained among; 0 before it has been

    # Kept from `fit` for `refitted`. A saved model has neither.
    fitted_sessions: Sessions | None = None
    ranker_examples: RankerExamples | None = None

    @property
    def retriever(self) -> Retriever:
        return self.generator.retriever

    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        # There are as many folds as it takes to fill the ranker's examples.
        examples_per_fold = FOLD_SHARE * (sessions.lengths - sessions.first_targets).sum()
        folds = _fold_count(self.settings.ranker_examples / examples_per_fold)
        older = max(1, round(len(sessions) * (1 - FOLD_SHARE * folds)))
        retriever = self._new_retriever()
        training = retriever.fit(sessions[:older], validation, epochs=epochs)

        self.boost = self.settings.new_item_boost
        self.fitted_sessions = sessions
        self.ranker_examples = RankerExamples(self.settings.ranker_examples)
        retriever = self._train_out_of_time(retriever, sessions, older, self.ranker_examples, last_epochs=1)
        self._assemble(retriever, self._count(sessions))
        self._fit_ranker(self.ranker, self.ranker_examples)
        if validation:
            self._validate(validation.examples().sample(VALIDATION_EXAMPLES, self.seed))
        return training

    def refitted(self, sessions: Sessions, catalogue: Catalogue, training: Training) -> Self:
        """Both stages train on. The ranker does so only if `sessions` are those of `fit` followed by newer ones."""
        torch.manual_seed(self.seed)
        model = self._successor(catalogue)
        ranker = copy.deepcopy(self.ranker)
        fitted = self.fitted_sessions
        examples = self.ranker_examples
        self.ranker_examples = None
        if examples and fitted and _extends(sessions, fitted):
            retriever = model._train_out_of_time(self.retriever, sessions, len(fitted), examples, REFIT_EPOCHS)
            self._fit_ranker(ranker, examples)
        else:
            retriever = self.retriever.trained_on(sessions, catalogue, 2 * REFIT_EPOCHS)
        del examples  # before counting, which needs memory too
        model._assemble(retriever, model._count(sessions), ranker)
        return model

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        model = self._successor(catalogue)
        cooccurrence = Cooccurrence.restore(self.generator.cooccurrence.state(), len(catalogue), best_device())
        model._assemble(self.retriever.with_catalogue(catalogue), cooccurrence, self.ranker)
        return model

    def score(self, prefixes: Prefixes) -> Floats:
        candidates, scores = self._rank(prefixes, NO_ITEMS)
        return _catalogue_scores(candidates, scores).nan_to_num().cpu().numpy()

    def top(self, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        order = np.argsort(prefixes.lengths, kind="stable")  # a chunk is padded to its longest session
        items, scores = super().top(prefixes[order], k, allowed)
        inverse = np.argsort(order)
        return items[inverse], scores[inverse]

    def reasons(self, prefixes: Prefixes, items: Indices) -> list[list[list[Reason]]]:
        chunks = self._in_chunks(prefixes, lambda rows: evidence(self.generator, prefixes[rows], items[rows]))
        specific = (row for chunk in chunks for row in chunk)
        return [
            list(map(_merged_reasons, generic_row, specific_row))
            for generic_row, specific_row in zip(super().reasons(prefixes, items), specific, strict=True)
        ]

    def state(self) -> State:
        parts = {
            "retriever": self.retriever.state(),
            "cooccurrence": self.generator.cooccurrence.state(),
            "ranker": {name: tensor.cpu().numpy() for name, tensor in self.ranker.state_dict().items()},
        }
        arrays = {f"{part}.{name}": array for part, state in parts.items() for name, array in state.items()}
        arrays["boost"] = np.array([self.boost])
        arrays["trained_cold_count"] = np.array([self.trained_cold_count], dtype=float)
        return arrays

    def restore(self, state: State) -> None:
        def part(prefix: str) -> State:
            return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}

        self.boost = state["boost"].item()
        self.trained_cold_count = state["trained_cold_count"].item()
        retriever = self._new_retriever()
        retriever.restore(part("retriever."))
        cooccurrence = Cooccurrence.restore(part("cooccurrence."), len(self.catalogue), best_device())
        ranker = Ranker(len(state["ranker.mean"]), self.settings.ranker_width)
        ranker.load_state_dict({name: torch.tensor(array) for name, array in part("ranker.").items()})
        self._assemble(retriever, cooccurrence, ranker)

    # Training

    def _train_out_of_time(
        self, retriever: Retriever, sessions: Sessions, learned: int, examples: RankerExamples, last_epochs: int
    ) -> Retriever:
        """Take a retriever that has `learned` so many of the sessions through the rest, and add to `examples`."""
        folds = _fold_count((1 - learned / len(sessions)) / FOLD_SHARE)
        boundaries = np.unique(np.linspace(learned, len(sessions), folds + 1).round().astype(int))
        for start, end in pairwise(boundaries):
            prefixes = sessions[start:end].examples().sample(examples.capacity // folds, self.seed)
            self._add_examples(retriever, sessions[:start], prefixes, examples)
            epochs = last_epochs if end == len(sessions) else 1
            retriever = retriever.trained_on(sessions[:end], self.catalogue, epochs)
        return retriever

    def _add_examples(self, retriever: Retriever, past: Sessions, prefixes: Prefixes, examples: RankerExamples) -> None:
        """Make ranker examples of `prefixes`, with a first stage that knows only the `past`."""
        if self.catalogue.vectors:  # real cold items are too few to learn from, so some warm ones are hidden
            draws = np.random.default_rng([self.seed, len(past)]).random(len(self.catalogue))
            past = past.without(draws < self.settings.new_item_rate) or past
            retriever = retriever.with_warm_items(past, self.catalogue)
        generator = CandidateGenerator(retriever, self._count(past))
        features = FeatureExtractor(generator)
        self.trained_cold_count = generator.effective_cold_count
        excluded = np.flatnonzero(~self.catalogue.offered)
        prefixes = prefixes[np.argsort(prefixes.lengths, kind="stable")]  # a chunk is padded to its longest session

        def labelled(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            candidates = generator.generate(prefixes[rows], excluded, self.settings.shortlist, self.boost)
            targets = torch.as_tensor(prefixes[rows].targets, device=best_device())
            is_target = (candidates.items == targets[:, None]) & ~candidates.is_excluded
            return features(candidates), candidates.base_scores, is_target

        for chunk in self._in_chunks(prefixes, labelled):
            examples.add(*chunk)

    def _fit_ranker(self, ranker: Ranker, examples: RankerExamples) -> None:
        if len(examples) >= MIN_RANKER_EXAMPLES:
            ranker.fit(examples, self.settings.ranker_epochs)

    def _validate(self, prefixes: Prefixes) -> None:
        """Choose the boost, and keep the ranker only if it does no worse than the retriever alone."""
        if self._choose_boost(prefixes) < accuracy(self.retriever, prefixes)[SELECTION_METRIC]:
            self.ranker.reset()
            self.ranker_examples = None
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
        model.trained_cold_count = self.trained_cold_count
        return model

    def _new_retriever(self) -> Retriever:
        return Retriever(self.settings, self.catalogue, repeats=self.repeats, seed=self.seed)

    def _count(self, sessions: Sessions) -> Cooccurrence:
        return Cooccurrence.of(sessions, self.catalogue.categories, best_device())

    def _assemble(self, retriever: Retriever, cooccurrence: Cooccurrence, ranker: Ranker | None = None) -> None:
        """Make the model ready to score. Without a `ranker`, it gets an untrained one."""
        self.generator = CandidateGenerator(retriever, cooccurrence, self.trained_cold_count)
        self.features = FeatureExtractor(self.generator)
        if ranker is None:  # the number of features depends on the catalogue's modalities
            sample = self.features(self.generator.generate(Prefixes.of([[0]]), NO_ITEMS, count=1, boost=0))
            ranker = Ranker(sample.shape[2], self.settings.ranker_width)
        self.ranker = ranker.to(best_device()).eval()

    # Scoring

    def _chunk_size(self) -> int:
        by_candidates = max(1, CANDIDATES_PER_CHUNK[best_device().type] // self.settings.shortlist)
        return min(sessions_per_chunk(len(self.catalogue)), by_candidates)

    @torch.inference_mode()
    def _rank(self, prefixes: Prefixes, excluded: Indices) -> tuple[Candidates, Tensor]:
        """The candidates and their final scores, (B, C)."""
        candidates = self.generator.generate(prefixes, excluded, self.settings.shortlist, self.boost)
        scores = self.ranker(self.features(candidates), candidates.base_scores)
        return candidates, scores + self.boost * self.generator.cold.take(candidates.items)

    def _top(self, prefixes: Prefixes, k: int, excluded: Indices) -> tuple[Indices, Floats]:
        candidates, scores = self._rank(prefixes, excluded)
        if k > scores.shape[1]:
            scores, items = best_columns(_catalogue_scores(candidates, scores), k)
        else:
            scores, columns = scores.topk(k)
            items = candidates.items.gather(1, columns)
        return items.cpu().numpy(), scores.cpu().numpy()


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
    """`fits` is given only where there is no other reason."""
    return specific if specific and generic == [Reason("fits")] else generic + specific
