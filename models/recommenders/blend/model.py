"""`blend`: an encoder and counted neighbours propose candidates, and a re-ranker weighs all that is known of each.

The re-ranker must learn how far to trust the encoder and the counts on sessions that neither has met. So the history
is replayed: they learn its older part, propose for the next stretch, learn that too, and so on to the end.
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
from windowshop.models.recommenders.blend.cooccurrence import Counts
from windowshop.models.recommenders.blend.features import Shortlist, Signals
from windowshop.models.recommenders.blend.ranker import Lessons, Ranker
from windowshop.models.recommenders.blend.reasons import evidence
from windowshop.models.recommenders.blend.retriever import Encoder
from windowshop.models.recommenders.neural import sessions_per_chunk
from windowshop.models.settings import BlendSettings
from windowshop.models.training.progress import Training

STRETCH = 0.08  # of the sessions
MAX_STRETCHES = 4
LAST_EPOCHS = 2  # of a refit: the newest sessions matter most, and one pass leaves them half learned
CHECK_EXAMPLES = 5000  # of validation
BOOST_PRICE = 0.02  # the share of its accuracy on validation that showing new items may cost
MIN_LESSONS = 200  # fewer would teach the re-ranker noise
CANDIDATES_PER_CHUNK = {"cpu": 25_000, "cuda": 400_000}
NOTHING = np.zeros(0, dtype=np.int64)


class Blend(Recommender[BlendSettings]):
    # Between `fit` and `refitted`. A saved model keeps neither.
    learned_from: Sessions | None = None
    lessons: Lessons | None = None
    usual_new = 0.0  # how many new items the re-ranker has learned among; 0 before it has

    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        # There are as many stretches as the re-ranker has use for.
        wanted = self.settings.ranker_examples / (STRETCH * (sessions.lengths - sessions.first_targets).sum())
        older = max(1, round(len(sessions) * (1 - STRETCH * max(1, min(round(wanted), MAX_STRETCHES)))))
        encoder, self.boost = self._encoder(), self.settings.new_item_boost
        training = encoder.fit(sessions[:older], validation, epochs=epochs)
        self.learned_from, self.lessons = sessions, Lessons(self.settings.ranker_examples)
        self._use(self._replay(encoder, sessions, older, self.lessons, 1), self._count(sessions))
        if len(self.lessons) >= MIN_LESSONS:
            self.ranker.fit(self.lessons, self.settings.ranker_epochs)
        if validation:
            self._check(validation.examples().sample(CHECK_EXAMPLES, self.seed))
        return training

    def refitted(self, sessions: Sessions, catalogue: Catalogue, training: Training) -> Self:
        """Both stages train on. The re-ranker does so only where it is clear which of the sessions are new."""
        torch.manual_seed(self.seed)
        model, encoder, known = self._heir(catalogue), self.signals.encoder, self.learned_from
        ranker, lessons, self.lessons = copy.deepcopy(self.ranker), self.lessons, None
        if (
            lessons
            and known
            and len(known) < len(sessions)
            and np.array_equal(known.items, sessions[: len(known)].items)
        ):
            encoder = model._replay(encoder, sessions, len(known), lessons, LAST_EPOCHS)
            if len(lessons) >= MIN_LESSONS:
                ranker.fit(lessons, self.settings.ranker_epochs)
        else:
            encoder = encoder.trained_on(sessions, catalogue, 2 * LAST_EPOCHS)
        del lessons  # before counting, which needs memory too
        model._use(encoder, model._count(sessions), ranker)
        return model

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        model = self._heir(catalogue)
        counts = Counts.restore(self.signals.counts.state(), len(catalogue), best_device())
        model._use(self.signals.encoder.with_catalogue(catalogue), counts, self.ranker)
        return model

    def score(self, prefixes: Prefixes) -> Floats:
        items, scores, others = self._stages(prefixes, NOTHING)
        return _beneath(others, items, scores).scatter(1, items, scores).nan_to_num().cpu().numpy()

    def top(self, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> tuple[Indices, Floats]:
        order = np.argsort(prefixes.lengths, kind="stable")  # a chunk is padded to its longest session
        items, scores = super().top(prefixes[order], k, allowed)
        back = np.argsort(order)
        return items[back], scores[back]

    def reasons(self, prefixes: Prefixes, items: Indices) -> list[list[list[Reason]]]:
        chunks = self._in_chunks(prefixes, lambda rows: evidence(self.signals, prefixes[rows], items[rows]))
        found = (row for chunk in chunks for row in chunk)
        return [
            [ours if ours and plain == [Reason("fits")] else plain + ours for plain, ours in zip(*rows, strict=True)]
            for rows in zip(super().reasons(prefixes, items), found, strict=True)
        ]

    def state(self) -> State:
        ranker = {name: tensor.cpu().numpy() for name, tensor in self.ranker.state_dict().items()}
        parts = {"encoder": self.signals.encoder.state(), "counts": self.signals.counts.state(), "ranker": ranker}
        arrays = {f"{part}.{name}": array for part, state in parts.items() for name, array in state.items()}
        return arrays | {"boost": np.array([self.boost]), "usual_new": np.array([self.usual_new], dtype=float)}

    def restore(self, state: State) -> None:
        def part(prefix: str) -> State:
            return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}

        encoder, self.boost = self._encoder(), state["boost"].item()
        self.usual_new = state["usual_new"].item()
        encoder.restore(part("encoder."))
        ranker = Ranker(len(state["ranker.mean"]), self.settings.ranker_width)
        ranker.load_state_dict({name: torch.tensor(array) for name, array in part("ranker.").items()})
        self._use(encoder, Counts.restore(part("counts."), len(self.catalogue), best_device()), ranker)

    def _check(self, examples: Prefixes) -> None:
        """Keep the re-ranker only if it helps."""
        if self._choose_boost(examples) < accuracy(self.signals.encoder, examples)[SELECTION_METRIC]:
            self.ranker.forget()
            self.lessons = None
            self._choose_boost(examples)

    def _choose_boost(self, examples: Prefixes) -> float:
        """Give new items the largest boost that costs little. Return the best score of any."""
        most, scores = self.settings.new_item_boost, {}
        for boost in (most, most / 2, 0.0) if self.signals.new.any() else (most,):
            self.boost = boost
            scores[boost] = accuracy(self, examples)[SELECTION_METRIC]
        best = max(scores.values())
        self.boost = max(boost for boost, score in scores.items() if score >= best * (1 - BOOST_PRICE))
        return best

    def _replay(self, encoder: Encoder, sessions: Sessions, known: int, lessons: Lessons, last_epochs: int) -> Encoder:
        """Take an encoder of the first `known` sessions through the rest, and collect lessons on the way."""
        stretches = max(1, min(round((1 - known / len(sessions)) / STRETCH), MAX_STRETCHES))
        for start, end in pairwise(np.unique(np.linspace(known, len(sessions), stretches + 1).round().astype(int))):
            examples = sessions[start:end].examples().sample(lessons.capacity // stretches, self.seed)
            self._propose(encoder, sessions[:start], examples, lessons)
            encoder = encoder.trained_on(sessions[:end], self.catalogue, last_epochs if end == len(sessions) else 1)
        return encoder

    def _propose(self, encoder: Encoder, past: Sessions, examples: Prefixes, lessons: Lessons) -> None:
        if self.catalogue.vectors:  # real new items are too few to learn from, so some of the others play the part
            hidden = np.random.default_rng([self.seed, len(past)]).random(len(self.catalogue))
            past = past.without(hidden < self.settings.new_item_rate) or past
            encoder = encoder.knowing(past, self.catalogue)
        signals, barred = Signals(encoder, self._count(past)), np.flatnonzero(~self.catalogue.offered)
        self.usual_new = signals.usual_new
        examples = examples[np.argsort(examples.lengths, kind="stable")]

        def propose(rows: slice) -> tuple[Shortlist, Tensor]:
            shortlist, _ = signals.shortlist(examples[rows], barred, self.settings.shortlist, self.boost)
            return shortlist, torch.as_tensor(examples[rows].targets, device=best_device())

        for shortlist, targets in self._in_chunks(examples, propose):
            lessons.add(shortlist, targets)

    def _heir(self, catalogue: Catalogue) -> Self:
        model = self._untrained(catalogue)
        model.boost, model.usual_new = self.boost, self.usual_new
        return model

    def _encoder(self) -> Encoder:
        return Encoder(self.settings, self.catalogue, repeats=self.repeats, seed=self.seed)

    def _count(self, sessions: Sessions) -> Counts:
        return Counts.of(sessions, self.catalogue.categories, best_device())

    def _use(self, encoder: Encoder, counts: Counts, ranker: Ranker | None = None) -> None:
        self.signals = Signals(encoder, counts, self.usual_new)
        if ranker is None:
            sample, _ = self.signals.shortlist(Prefixes.of([[0]]), NOTHING, 1, 0)
            ranker = Ranker(sample.signals.shape[2], self.settings.ranker_width)
        self.ranker = ranker.to(best_device()).eval()

    def _chunk_size(self) -> int:
        return min(
            sessions_per_chunk(len(self.catalogue)),
            max(1, CANDIDATES_PER_CHUNK[best_device().type] // self.settings.shortlist),
        )

    @torch.inference_mode()
    def _stages(self, prefixes: Prefixes, barred: Indices) -> tuple[Tensor, Tensor, Tensor]:
        """The shortlist, its final scores, and the promise of every item."""
        shortlist, promise = self.signals.shortlist(prefixes, barred, self.settings.shortlist, self.boost)
        boost = self.boost * self.signals.new[shortlist.items]
        return shortlist.items, self.ranker(shortlist.signals, shortlist.first) + boost, promise

    def _top(self, prefixes: Prefixes, k: int, barred: Indices) -> tuple[Indices, Floats]:
        items, scores, others = self._stages(prefixes, barred)
        if k > items.shape[1]:
            scores, items = best_columns(_beneath(others, items, scores).scatter(1, items, scores), k)
        else:
            scores, places = scores.topk(k)
            items = items.gather(1, places)
        return items.cpu().numpy(), scores.cpu().numpy()


def _beneath(promise: Tensor, items: Tensor, scores: Tensor) -> Tensor:
    """The promise, lowered until the items that missed the shortlist come after all that made it."""
    lowest = scores.nan_to_num(neginf=0).amin(1, keepdim=True)
    return promise - promise.gather(1, items[:, -1:]).nan_to_num(neginf=0) + lowest - 1
