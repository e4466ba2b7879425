"""`blend`: its counts against plain loops, its reasons and filters, and that nothing leaks."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
import toy

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.device import best_device
from windowshop.models.evaluation.metrics import accuracy, evaluate
from windowshop.models.nn.session_graphs import paired
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Reason
from windowshop.models.recommenders.blend import cooccurrence as counts
from windowshop.models.recommenders.blend import model as blend
from windowshop.models.recommenders.blend.retriever import KIN, Content
from windowshop.models.settings import BlendSettings
from windowshop.models.trial import Split, run_trial

SMALL = BlendSettings(width=16, max_epochs=2, shortlist=20, negatives=64)


def bare(size):
    return Catalogue.of([str(item) for item in range(size)])


def fitted(catalogue, sessions, *, repeats=False, **settings):
    model = create(SMALL.model_copy(update=settings), catalogue, repeats=repeats)
    model.fit(sessions)
    return model


@pytest.fixture(scope="module")
def model():
    return fitted(toy.catalogue(), toy.sessions(300))


@pytest.mark.parametrize("seed", range(5))
def test_counts_agree_with_plain_loops(seed):
    random = np.random.default_rng(seed)
    lists = [random.integers(0, 8, random.integers(2, 14)).tolist() for _ in range(12)]
    found = counts.Counts.of(Sessions.of(lists), np.arange(9) % 2, torch.device("cpu"))

    pairs = np.zeros((9, 9, 8))
    for number, session in enumerate(lists, 1):
        fresh = 0.5 ** ((1 - number / 12) / counts.PAIR_HALF_LIFE)
        for (i, a), (j, b) in combinations(enumerate(session), 2):
            if (gap := j - i) <= counts.WINDOW:
                pairs[a, b, counts.NEXT if gap == 1 else counts.LATER] += 1 / max(gap - 1, 1)
                pairs[b, a, counts.PREVIOUS if gap == 1 else counts.EARLIER] += 1 / max(gap - 1, 1)
                pairs[a, b, counts.NEXT_LATELY] += fresh * (gap == 1)
                for x, y in (a, b), (b, a):
                    pairs[x, y, [counts.TOGETHER, counts.LATELY]] += 1, fresh / gap**0.5
                    pairs[x, y, counts.IN_SHORT] += 1 / (len(session) - 1)
    every = torch.arange(9)
    np.testing.assert_allclose(found.pairs[paired(every[:, None], every)], pairs, rtol=2e-3, atol=1e-4)

    runs = Counter(run for session in lists for run in zip(session, session[1:], session[2:], strict=False))
    tallied = found.triples[counts.triple(every[:, None, None], every[:, None], every)][..., 0]
    assert {tuple(run): tallied[*run].item() for run in tallied.nonzero().tolist()} == runs
    for item in range(9):
        times = [session.count(item) for session in lists]
        expected = sum(times), sum(s[0] == item for s in lists), sum(s[-1] == item for s in lists)
        assert found.items[item, [0, 4, 5, 6]].tolist() == [*expected, sum(max(n - 1, 0) for n in times)]
        weights = pairs[item][:, [counts.NEXT, counts.IN_SHORT, counts.LATELY]].sum(1)
        shares = np.bincount(found.neighbours[item], found.strengths[item], 9)
        np.testing.assert_allclose(shares, weights / (weights.sum() or 1), atol=1e-3)


@pytest.mark.parametrize("content", [False, True])
def test_the_re_ranker_never_trains_on_statistics_that_hold_its_targets(content, monkeypatch):
    # Each session ends in an item of its own, so whatever has met a session knows its target.
    sessions = Sessions.of([[number % 5, 5 + number] for number in range(100)])
    shortlist, lessons = blend.Signals.shortlist, []

    def watched(signals, prefixes, *others):
        if len(prefixes.items) > 1:
            targets = prefixes.targets
            lessons.extend(targets)
            assert not signals.encoder.seen[targets].any() and not signals.counts.items[targets].any()
            assert not np.isin(signals.counts.pairs.keys.cpu() & 0xFFFFFFFF, targets).any()
            assert content or signals.encoder.seen[targets.min() - 1]  # the session just before is known
        return shortlist(signals, prefixes, *others)

    monkeypatch.setattr(blend.Signals, "shortlist", watched)
    model = fitted(
        toy.with_new_items(toy.catalogue(), like=range(45)) if content else bare(105), sessions[:75], shortlist=105
    )
    assert sorted(lessons) == list(range(56, 80))
    model = model.refitted(sessions, model.catalogue, None)
    assert sorted(lessons) == list(range(56, 105))
    assert model.signals.encoder.seen.all()


@pytest.mark.skipif(best_device().type == "cuda", reason="a GPU adds in no fixed order")
@pytest.mark.parametrize("published", [False, True])
def test_changing_the_test_part_changes_no_weight(published):
    split = Split(toy.sessions(60), toy.sessions(20, 1), toy.sessions(20, 2), toy.catalogue(), False, published)
    first, second = (run_trial(SMALL, replace(split, test=t).hiding(0.1), 0) for t in (split.test, toy.walks(30)))
    assert first.record["test"] != second.record["test"]
    np.testing.assert_equal(first.model.state(), second.model.state())


def test_on_sessions_of_random_items_it_does_no_better_than_popularity():
    random, chances = np.random.default_rng(0), 1 / np.arange(5, 305)
    train, test = (Sessions.of(random.choice(300, (count, 4), p=chances / chances.sum())) for count in (1000, 1500))
    examples = test.examples()
    popularity = np.mean(examples.targets < 20)  # of the truly likeliest items
    hits = accuracy(fitted(bare(300), train, repeats=True, shortlist=50), examples)["hit@20"]
    assert 0.8 * popularity < hits < popularity + 0.01


def test_the_re_ranker_learns_what_the_encoder_cannot():
    # The item before the last comes back. The encoder has one bonus for all of a session's items.
    random = np.random.default_rng(0)
    train, test = (Sessions.of(random.integers(0, 200, (count, 4))[:, [0, 1, 2, 3, 2]]) for count in (800, 100))
    train, test = (replace(part, first_targets=part.lengths - 1) for part in (train, test))
    model = fitted(bare(200), train, repeats=True, max_length=1, ranker_epochs=20)
    assert accuracy(model, test.examples())["mrr@20"] > 0.9 > accuracy(model.signals.encoder, test.examples())["mrr@20"]


@pytest.mark.parametrize("seed", range(3))
def test_kin_that_are_kept_up_to_date_are_the_nearest_lenders(seed):
    random, content = np.random.default_rng(seed), Content(toy.catalogue(), 4)
    for share in 0.03, 0.5, 0.9, 0.6, 0:
        lenders, changed = (random.random(toy.ITEMS) < chance for chance in (share, 0.1))
        content.values[changed] += torch.tensor(random.normal(size=(changed.sum(), 16)), dtype=torch.float32)
        content.find_kin(torch.tensor(lenders), torch.tensor(changed))
        units = content.values.numpy() / np.linalg.norm(content.values.numpy(), axis=1, keepdims=True)
        cosines = np.maximum(units @ units.T, 0) * lenders * (1 - np.eye(toy.ITEMS))
        np.testing.assert_allclose(content.kinship, -np.sort(-cosines)[:, :KIN], atol=1e-5)
        named = np.take_along_axis(cosines, content.kin.numpy(), 1)
        np.testing.assert_allclose(content.kinship, named * (content.kinship.numpy() > 0), atol=1e-5)


def test_it_recommends_items_that_nobody_has_bought(model):
    to_new_items = Sessions.of([[shelf, shelf + 1, shelf + 9] for shelf in range(0, toy.ITEMS, toy.SHELF)])
    assert evaluate(model, to_new_items.examples(), model.signals.encoder.seen).slices["unseen target"]["hit@10"] == 1
    grown = model.with_catalogue(toy.with_new_items(toy.catalogue(), like=[31, 42]))
    assert toy.ITEMS in grown.top(Prefixes.of([[32, 33]]), 10)[0]


def test_new_items_are_boosted_only_as_far_as_validation_bears():
    to_new_items = Sessions.of([[shelf + first, shelf + 9] for shelf in range(0, 60, 10) for first in range(9)])
    boosts = []
    for validation in toy.sessions(100, seed=1), to_new_items:
        model = create(SMALL.model_copy(update={"new_item_boost": 8}), toy.catalogue(), repeats=False)
        model.fit(toy.sessions(100), validation)
        boosts.append(model.with_catalogue(toy.catalogue()).state()["boost"].item())
    assert boosts == [0, 8]


def test_a_flood_of_new_products_does_not_crowd_out_those_that_sell(model):
    flooded = model.with_catalogue(toy.with_new_items(toy.catalogue(), like=list(range(toy.ITEMS)) * 10))
    assert accuracy(flooded, toy.sessions(100, seed=1).examples())["hit@10"] > 0.9


def test_a_session_scores_the_same_alone_and_in_a_batch_where_the_shortlist_cuts(model):
    sessions = [[3], list(range(40)), [7, 7, 8], [11, 12]]
    items, scores = model.top(Prefixes.of(sessions), 10)
    for row, session in enumerate(sessions):
        np.testing.assert_allclose(model.top(Prefixes.of([session]), 10), [items[[row]], scores[[row]]], atol=1e-3)


def test_a_filter_acts_before_the_shortlist_and_changes_no_score(model):
    session, allowed = Prefixes.of([[1, 2]]), np.arange(toy.ITEMS) >= 30  # all on other shelves
    items, scores = model.top(session, 25, allowed)  # more than the shortlist holds
    assert np.isfinite(scores).all() and allowed[items].all() and len(set(items[0])) == 25
    items, scores = model.top(session, 8)
    kept = model.top(session, 4, np.isin(np.arange(toy.ITEMS), items[0, ::2]))
    np.testing.assert_allclose(kept, [items[:, ::2], scores[:, ::2]], atol=1e-4)


def test_each_reason_rests_on_its_evidence():
    usual = [[1, 2, 13], [30, 31]] * 50
    model = fitted(toy.catalogue(), Sessions.of(usual + [[50, 51]] * 6), repeats=True)
    ((own, follows, later, twin, trending, other),) = model.reasons(
        Prefixes.of([[1]]), np.array([[1, 2, 13, 9, 50, 30]])
    )
    assert own == [Reason("seen_before")] and other == [Reason("fits")] and trending == [Reason("trending")]
    assert follows[0] == Reason("often_follows", 1) and later == [Reason("often_with", 1)]
    assert twin == [Reason("reads_like", 1), Reason("looks_like", 1)]


@pytest.mark.parametrize("lists", [[[0, 1]], [[0, 1], [1, 0]], [[0, 0, 0]] * 3])
@pytest.mark.parametrize("repeats", [False, True])
def test_it_fits_the_smallest_data(lists, repeats):
    model = fitted(bare(2), Sessions.of(lists), repeats=repeats or lists[0][1] == 0)
    assert np.isfinite(model.top(Prefixes.of([[0], [1, 1]]), 1)[1]).all()
