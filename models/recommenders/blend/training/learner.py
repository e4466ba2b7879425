"""Training out of time.

The ranker must learn how good the first stage is on sessions that it has not seen. So the retriever first learns the
older sessions, and the rest are cut into temporal folds. For each fold in order, the first stage gives candidates,
which become ranker examples, and only then learns that fold.

Where the sessions have a timeline, the ranker also knows the shopper, and two more rankers learn from the same folds:
one for a customer who has no events yet, and one for a basket's complements.
"""

from itertools import pairwise

import numpy as np
import torch

from windowshop.models.data.sessions import Sessions
from windowshop.models.recommenders.base import State, Task
from windowshop.models.recommenders.blend.features.extractor import FeatureExtractor
from windowshop.models.recommenders.blend.habits import Profile, tasks_of
from windowshop.models.recommenders.blend.kernels import Array
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator, Candidates
from windowshop.models.recommenders.blend.retrieval.items import ItemVectors
from windowshop.models.recommenders.blend.threads import in_chunks
from windowshop.models.recommenders.blend.training.counting import count
from windowshop.models.recommenders.blend.training.questions import Questions, ask
from windowshop.models.recommenders.blend.training.ranker import Ranker, RankerExamples, lists
from windowshop.models.recommenders.blend.training.retriever import Retriever
from windowshop.models.training.progress import Training

FOLD_SHARE = 0.08  # of the sessions
MAX_FOLDS = 4
REFIT_EPOCHS = 2  # after a refit's last fold: the newest sessions matter most, and one pass leaves them half learned
# From fewer, a ranker would learn noise. Only that of the next item is checked on validation.
MIN_RANKER_EXAMPLES: dict[Task, int] = {"next": 200, "for_you": 500, "together": 500}
EXAMPLE_SHARES: dict[Task, float] = {"next": 1, "for_you": 1 / 3, "together": 1}  # of `ranker_examples`
DROPOUT = 0.2  # of a ranker
TIMELINE_DROPOUT = 0.4  # it has more features then, and one session gives it many examples


class Learner:
    """The retriever, the sessions that it has learned, and the rankers' examples from the newest of them."""

    sessions: Sessions
    trained_cold_count: float  # how many cold items the last fold had

    def __init__(self, retriever: Retriever, profile: Profile | None) -> None:
        self.retriever = retriever
        self.profile = profile
        self.settings = retriever.settings
        self.boost = self.settings.new_item_boost
        self.examples = {
            task: RankerExamples(max(1, round(self.settings.ranker_examples * EXAMPLE_SHARES[task])))
            for task in tasks_of(profile)
        }

    def fit(self, sessions: Sessions, validation: Sessions | None, epochs: int | None) -> Training:
        # There are as many folds as it takes to fill the ranker's examples.
        examples = int((sessions.lengths - sessions.first_targets).sum())
        folds = _fold_count(self.settings.ranker_examples / FOLD_SHARE / max(1, examples))
        self.sessions = sessions[: max(1, round(len(sessions) * (1 - FOLD_SHARE * folds)))]
        training = self.retriever.fit(self.sessions, validation, epochs=epochs)
        self.learn(sessions, last_epochs=1)
        return training

    def precedes(self, sessions: Sessions) -> bool:
        """Whether `sessions` are those that were learned, followed by newer ones."""
        learned = self.sessions
        return len(learned) < len(sessions) and np.array_equal(learned.items, sessions[: len(learned)].items)

    def learn(self, sessions: Sessions, last_epochs: int = REFIT_EPOCHS) -> None:
        """Take the retriever through the sessions that follow those that it has learned, and add to the examples."""
        learned = len(self.sessions)
        folds = _fold_count((1 - learned / len(sessions)) / FOLD_SHARE)
        boundaries = np.unique(np.linspace(learned, len(sessions), folds + 1).round().astype(int))
        self.trained_cold_count = 0
        for start, end in pairwise(boundaries):
            self._add_examples(sessions[:start], sessions[start:end], folds)
            if end == len(sessions):
                self.retriever = self.retriever.trained_on(sessions, last_epochs)
            else:
                self.retriever = self.retriever.trained_on_new(sessions[:end], np.arange(end) >= start)
        self.sessions = sessions

    def fit_rankers(self, rankers: dict[Task, State]) -> dict[Task, State]:
        fitted = dict(rankers)
        for task, examples in self.examples.items():
            if len(examples) >= MIN_RANKER_EXAMPLES[task]:
                ranker = Ranker.of(rankers[task])
                ranker.fit(examples, self.settings.ranker_epochs, TIMELINE_DROPOUT if self.profile else DROPOUT)
                fitted[task] = ranker.state()
        return fitted

    def _add_examples(self, past: Sessions, fold: Sessions, folds: int) -> None:
        generator = self._first_stage(past)
        features = FeatureExtractor(generator)
        self.trained_cold_count = generator.effective_cold_count
        offered = generator.catalogue.offered
        allowed = None if offered.all() else offered
        for task, examples in self.examples.items():
            questions = ask(task, fold, examples.capacity // folds, self.retriever.seed)

            def labelled(rows: slice, task: Task = task, questions: Questions = questions) -> tuple[Array, ...]:
                asked = questions[rows]
                boost = self.boost if task == "next" else 0
                candidates = generator.generate(task, asked.prefixes, allowed, boost, blind=asked.blind)
                random = np.random.default_rng([self.retriever.seed, rows.start])
                return lists(features(candidates), candidates.base_scores, _worth(candidates, asked), random)

            if len(questions.prefixes):
                for chunk in in_chunks(len(questions.prefixes), self.settings.shortlist, labelled):
                    examples.add(*map(torch.from_numpy, chunk))

    def _first_stage(self, past: Sessions) -> CandidateGenerator:
        """One that knows only the `past`."""
        retriever = self.retriever
        catalogue = retriever.catalogue
        if catalogue.vectors:  # real cold items are too few to learn from, so some warm ones are hidden
            draws = np.random.default_rng([retriever.seed, len(past)]).random(len(catalogue))
            past = past.without(draws < self.settings.new_item_rate) or past
            retriever = retriever.with_warm_items(past)
        state = retriever.state()
        counts = count(past, catalogue, self.profile)
        vectors = ItemVectors.of(state["vectors"], catalogue, counts.sessions.occurrences)
        return CandidateGenerator(self.settings, catalogue, state, counts, vectors, repeats=retriever.repeats)


def _worth(candidates: Candidates, questions: Questions) -> Array:
    """(B, C): of each candidate that is a right answer, and otherwise 0."""
    items = candidates.items
    is_answer = (items[questions.rows] == questions.items[:, None]) & (candidates.base_scores > -np.inf)[questions.rows]
    if candidates.look_alikes.size:
        is_answer &= ~candidates.look_alikes[questions.rows, questions.items, None]
    entries, columns = is_answer.nonzero()
    worth = np.zeros(items.shape, dtype=np.float32)
    worth[questions.rows[entries], columns] = questions.worth[entries]
    return worth


def _fold_count(wanted: float) -> int:
    return max(1, min(round(wanted), MAX_FOLDS))
