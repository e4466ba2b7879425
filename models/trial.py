"""One model on one split: fitted, chosen on validation, refitted and tested. Every reported figure comes from here."""

import time
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Floats, Objective, Prefixes, Sessions
from windowshop.models.data.timeline import Timeline
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import accuracy, evaluate
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Recommender
from windowshop.models.settings import ModelSettings
from windowshop.models.training.progress import Training

Metrics = dict[str, int | float]  # by name, such as "hit@20"; `examples` is a count

# Enough to tell models apart, and a bound on the time that scoring the whole catalogue takes.
COMPARISON_EXAMPLES = 200_000


@dataclass(frozen=True)
class Split:
    train: Sessions
    validation: Sessions
    test: Sessions
    catalogue: Catalogue
    repeats: bool
    published: bool  # a published split's figures come from a model of all but the test file
    hidden: Flags | None = None

    @classmethod
    def of(
        cls,
        sessions: pa.Table,
        catalogue: Catalogue,
        *,
        repeats: bool,
        published: bool,
        timeline: Timeline | None = None,
    ) -> Self:
        train, validation, test = (
            Sessions.from_arrow(sessions.filter(pc.equal(sessions["part"], part)), timeline)
            for part in ("train", "validation", "test")
        )
        return cls(train, validation, test, catalogue, repeats, published)

    @property
    def learned_from(self) -> Sessions:
        """What the tested model trains on."""
        if not self.published:
            return self.train
        return self.train + (self.validation if self.hidden is None else self.validation.without(self.hidden))

    @property
    def compared_on(self) -> Prefixes:
        """The validation examples by which models are compared, with one another and with popularity."""
        return self.validation.examples().sample(COMPARISON_EXAMPLES, 0)

    def valued(self, objective: Objective, prices: Floats) -> Self:
        """With what each target is worth. `prices` are by item, as known when training ends, and NaN where unknown."""
        if objective == "next":
            return self
        if objective == "revenue" and not (prices > 0).any():
            raise ModelError(
                'The objective "revenue" needs prices, and no product has one by the end of the training part. '
                'Name their column in `items.price` or `events.price`, or choose the objective "purchases".'
            )
        parts = {"training": self.train, "validation": self.validation, "test": self.test}
        parts = {name: sessions.valued(objective, prices) for name, sessions in parts.items()}
        if empty := [name for name, sessions in parts.items() if not len(sessions.examples())]:
            where = "the log" if len(empty) == len(parts) else f"the {empty[0]} part"
            priced = " with a price" if objective == "revenue" else ""
            raise ModelError(
                f'The objective "{objective}" needs purchases{priced} beyond the first product of a session, and '
                f"{where} has none. Supply more orders, check that `events.types` has the log's word for a purchase, "
                'or choose the objective "next".'
            )
        return replace(self, train=parts["training"], validation=parts["validation"], test=parts["test"])

    def hiding(self, share: float) -> Self:
        """With `share` of the items never trained on. They stay in validation and test, as new products would.

        An item's ID alone decides, so all models, seeds and later runs hide the same ones.
        """
        draws = b"".join(blake2b(item.encode(), digest_size=4).digest() for item in self.catalogue.ids)
        hidden = np.frombuffer(draws, "<u4") < share * 2**32
        if not (train := self.train.without(hidden)):
            raise ModelError(f"Hiding {share:.0%} of the items leaves no session to learn from. Lower `hide_items`.")
        # A price may come from sales, and would then tell that the item sells.
        catalogue = replace(self.catalogue, price_levels=self.catalogue.price_levels * ~hidden)
        timeline = self.train.timeline
        if timeline and self.train.places is not None:  # or a customer's history would tell it
            timeline = timeline.without(hidden, until=timeline.events.times[self.train.places].max())
        validation = replace(self.validation, timeline=timeline)
        test = replace(self.test, timeline=timeline)
        return replace(self, train=train, validation=validation, test=test, catalogue=catalogue, hidden=hidden)


class TrialRecord(BaseModel):
    """How a model of the training part did on validation. The test part has not been looked at."""

    seed: int
    validation: Metrics
    train_seconds: float
    epochs: int | None  # the number chosen on validation
    curve: list[Metrics]  # a row for each epoch


class TestedRecord(TrialRecord):
    test: Metrics
    slices: dict[str, Metrics]
    refit_seconds: float


@dataclass(frozen=True)
class Selected:
    model: Recommender[Any]
    training: Training
    record: TrialRecord


@dataclass(frozen=True)
class Trial:
    model: Recommender[Any]  # the one that was tested
    training: Training
    record: TestedRecord
    ranks: pa.Table  # a row for each test example: session, length, target, seen, rank and any weight


def select(settings: ModelSettings, split: Split, seed: int) -> Selected:
    model = create(settings, split.catalogue, repeats=split.repeats, seed=seed)
    started = time.perf_counter()
    training = model.fit(split.train, split.validation)
    seconds = time.perf_counter() - started
    validation = accuracy(model, split.compared_on)
    record = TrialRecord(
        seed=seed, validation=validation, train_seconds=seconds, epochs=training.epochs, curve=training.curve
    )
    return Selected(model, training, record)


def run_trial(settings: ModelSettings, split: Split, seed: int) -> Trial:
    selected = select(settings, split, seed)
    model = selected.model
    learned_from = split.learned_from
    started = time.perf_counter()
    if split.published:
        model = model.refitted(learned_from, split.catalogue, selected.training)
    refit_seconds = time.perf_counter() - started

    examples = split.test.examples()
    seen = learned_from.counts(len(split.catalogue)) > 0
    test = evaluate(model, examples, seen)
    record = TestedRecord(**dict(selected.record), test=test.metrics, slices=test.slices, refit_seconds=refit_seconds)
    ranks = {
        "session": np.searchsorted(split.test.offsets, examples.starts),
        "length": examples.lengths,
        "target": examples.targets,
        "seen": seen[examples.targets],
        "rank": test.ranks,
    }
    if examples.weights is not None:
        ranks["weight"] = examples.weights
    return Trial(model, selected.training, record, pa.table(ranks))
