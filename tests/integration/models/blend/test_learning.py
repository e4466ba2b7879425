"""`blend` learns what is in the sessions, and nothing that is not."""

from dataclasses import replace

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Sessions
from windowshop.models.evaluation.metrics import accuracy
from windowshop.models.recommenders import create
from windowshop.models.settings import BlendSettings


def fitted(items, sessions, **settings):
    small = {"width": 16, "max_epochs": 2, "shortlist": 20, "negatives": 64}
    model = create(BlendSettings(**small | settings), Catalogue.of([str(item) for item in range(items)]), repeats=True)
    model.fit(sessions)
    return model


def test_on_sessions_of_random_items_it_does_no_better_than_popularity():
    random, chances = np.random.default_rng(0), 1 / np.arange(5, 305)
    train, test = (Sessions.of(random.choice(300, (count, 4), p=chances / chances.sum())) for count in (1000, 1500))
    examples = test.examples()
    popularity = np.mean(examples.targets < 20)  # of the truly likeliest items
    hits = accuracy(fitted(300, train, shortlist=50), examples)["hit@20"]
    assert 0.8 * popularity < hits < popularity + 0.01


def test_the_ranker_learns_what_the_retriever_cannot():
    # The item before the last comes back. The retriever has one bonus for all of a session's items.
    random = np.random.default_rng(0)
    train, test = (Sessions.of(random.integers(0, 200, (count, 4))[:, [0, 1, 2, 3, 2]]) for count in (800, 100))
    train, test = (replace(part, first_targets=part.lengths - 1) for part in (train, test))
    model = fitted(200, train, max_length=1, ranker_epochs=20)
    assert (
        accuracy(model, test.examples())["mrr@20"] > 0.9 > accuracy(model.learner.retriever, test.examples())["mrr@20"]
    )
