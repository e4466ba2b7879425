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
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Reason
from windowshop.models.recommenders.blend import cooccurrence as counts
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator
from windowshop.models.recommenders.blend.training.counting import WINDOW, count_cooccurrence
from windowshop.models.recommenders.blend.training.retriever import CONTENT_NEIGHBOURS, ContentEncoder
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
    found = count_cooccurrence(Sessions.of(lists), np.arange(9) % 2)

    pairs = np.zeros((9, 9, 8))
    for number, session in enumerate(lists, 1):
        decay = 0.5 ** ((1 - number / 12) / counts.PAIR_HALF_LIFE)
        for (i, a), (j, b) in combinations(enumerate(session), 2):
            if (gap := j - i) <= WINDOW:
                pairs[a, b, counts.NEXT if gap == 1 else counts.LATER] += 1 / max(gap - 1, 1)
                pairs[b, a, counts.PREVIOUS if gap == 1 else counts.EARLIER] += 1 / max(gap - 1, 1)
                pairs[a, b, counts.NEXT_DECAYED] += decay * (gap == 1)
                for x, y in (a, b), (b, a):
                    pairs[x, y, [counts.TOGETHER, counts.TOGETHER_DECAYED]] += 1, decay / gap**0.5
                    pairs[x, y, counts.TOGETHER_BY_LENGTH] += 1 / (len(session) - 1)
    every = np.arange(9)
    np.testing.assert_allclose(found.of_pairs(every[:, None], every), pairs, rtol=2e-3, atol=1e-4)

    runs = Counter(run for session in lists for run in zip(session, session[1:], session[2:], strict=False))
    counted = found.triples.rows(every[:, None, None] * 2**42 + every[:, None] * 2**21 + every)[..., 0]
    assert {tuple(run): counted[*run].item() for run in np.argwhere(counted).tolist()} == runs
    for item in range(9):
        times = [session.count(item) for session in lists]
        expected = sum(times), sum(s[0] == item for s in lists), sum(s[-1] == item for s in lists)
        assert found.item_counts[item, [0, 4, 5, 6]].tolist() == [*expected, sum(max(n - 1, 0) for n in times)]
        weights = pairs[item][:, [counts.NEXT, counts.TOGETHER_BY_LENGTH, counts.TOGETHER_DECAYED]].sum(1)
        shares = np.bincount(found.neighbours[item], found.neighbour_weights[item], 9)
        np.testing.assert_allclose(shares, weights / (weights.sum() or 1), atol=1e-3)


@pytest.mark.parametrize("content", [False, True])
def test_the_ranker_never_trains_on_statistics_that_hold_its_targets(content, monkeypatch):
    # Each session ends in an item of its own, so whatever has met a session knows its target.
    sessions = Sessions.of([[number % 5, 5 + number] for number in range(100)])
    generate = CandidateGenerator.generate
    trained_targets = []

    def watched(generator, task, prefixes, *args, **keys):
        if len(prefixes.items) > 1:
            targets = prefixes.targets
            trained_targets.extend(targets)
            counted = generator.counts.sessions
            assert not generator.retriever["seen"][targets].any() and not counted.item_counts[targets].any()
            assert not np.isin(counted.pairs.keys & 0xFFFFFFFF, targets).any()
            assert content or generator.retriever["seen"][targets.min() - 1]  # the session just before is known
        return generate(generator, task, prefixes, *args, **keys)

    monkeypatch.setattr(CandidateGenerator, "generate", watched)
    model = fitted(
        toy.with_new_items(toy.catalogue(), like=range(45)) if content else bare(105), sessions[:75], shortlist=105
    )
    assert sorted(trained_targets) == list(range(56, 80))
    model = model.refitted(sessions, model.catalogue, None)
    assert sorted(trained_targets) == list(range(56, 105))
    assert model.generator.retriever["seen"].all()


@pytest.mark.skipif(best_device().type == "cuda", reason="a GPU adds in no fixed order")
@pytest.mark.parametrize("published", [False, True])
def test_changing_the_test_part_changes_no_weight(published):
    split = Split(toy.sessions(60), toy.sessions(20, 1), toy.sessions(20, 2), toy.catalogue(), False, published)
    first, second = (run_trial(SMALL, replace(split, test=t).hiding(0.1), 0) for t in (split.test, toy.walks(30)))
    assert first.record.test != second.record.test
    np.testing.assert_equal(first.model.state(), second.model.state())


@pytest.mark.parametrize("seed", range(3))
def test_content_neighbours_that_are_kept_up_to_date_are_the_nearest_of_the_pool(seed):
    random, content = np.random.default_rng(seed), ContentEncoder(toy.catalogue(), 4)
    for share in 0.03, 0.5, 0.9, 0.6, 0:
        pool, changed = (random.random(toy.ITEMS) < chance for chance in (share, 0.1))
        content.values[changed] += torch.tensor(random.normal(size=(changed.sum(), 16)), dtype=torch.float32)
        content.update_neighbours(torch.tensor(pool), torch.tensor(changed))
        units = content.values.numpy() / np.linalg.norm(content.values.numpy(), axis=1, keepdims=True)
        cosines = np.maximum(units @ units.T, 0) * pool * (1 - np.eye(toy.ITEMS))
        np.testing.assert_allclose(content.similarities, -np.sort(-cosines)[:, :CONTENT_NEIGHBOURS], atol=1e-5)
        named = np.take_along_axis(cosines, content.neighbours.numpy(), 1)
        np.testing.assert_allclose(content.similarities, named * (content.similarities.numpy() > 0), atol=1e-5)


def test_it_recommends_items_that_nobody_has_bought(model):
    to_new_items = Sessions.of([[shelf, shelf + 1, shelf + 9] for shelf in range(0, toy.ITEMS, toy.SHELF)])
    assert (
        evaluate(model, to_new_items.examples(), model.generator.retriever["seen"]).slices["unseen target"]["hit@10"]
        == 1
    )
    grown = model.with_catalogue(toy.with_new_items(toy.catalogue(), like=[31, 42]))
    assert toy.ITEMS in grown.top(Prefixes.of([[32, 33]]), 10)[0]


def test_cold_items_are_boosted_only_as_far_as_validation_bears():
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


@pytest.mark.parametrize("categories", [0, 2])
def test_without_content_an_unsold_item_in_the_session_is_a_candidate_and_brings_up_no_other(categories):
    sessions = toy.sessions(300)
    sold = int(sessions.items.max()) + 1
    catalogue = replace(bare(sold + 200), categories=np.arange(sold + 200) % (categories or 1) + bool(categories))
    model = fitted(catalogue, sessions, repeats=True)
    unsold = sold + 150
    for session in [unsold], [unsold, 3], [3, unsold]:
        candidates = model.generator.generate("next", Prefixes.of([session]), None).items[0]
        assert {*session} <= {*candidates} and candidates[candidates >= sold].tolist() == [unsold]


def test_a_session_scores_the_same_alone_and_in_a_batch_where_not_every_item_is_a_candidate(model):
    sessions = [[3], list(range(40)), [7, 7, 8], [11, 12]]
    items, scores = model.top(Prefixes.of(sessions), 10)
    for row, session in enumerate(sessions):
        np.testing.assert_allclose(model.top(Prefixes.of([session]), 10), [items[[row]], scores[[row]]], atol=1e-3)


def test_a_filter_acts_before_candidates_are_chosen_and_changes_no_score(model):
    session, allowed = Prefixes.of([[1, 2]]), np.arange(toy.ITEMS) >= 30  # all on other shelves
    items, scores = model.top(session, 25, allowed)  # more than there are candidates
    assert np.isfinite(scores).all() and allowed[items].all() and len(set(items[0])) == 25
    items, scores = model.top(session, 8)
    kept = model.top(session, 4, np.isin(np.arange(toy.ITEMS), items[0, ::2]))
    np.testing.assert_allclose(kept, [items[:, ::2], scores[:, ::2]], atol=1e-4)


def test_the_session_features_agree_with_values_worked_out_by_hand():
    model = fitted(toy.catalogue(), toy.sessions(20), repeats=True, shortlist=toy.ITEMS)
    session = [5, *range(20, 32), 5, 7, 5]  # the first 5 is too old to be a recent item
    candidates = model.generator.generate("next", Prefixes.of([[1], session]), None)
    features = dict(zip(model.features.names, model.features(candidates)[1].T, strict=True))

    def feature(name, item):
        return features[name][candidates.items[1].tolist().index(item)]

    assert feature("visits.events", 5) == pytest.approx(np.log1p(3))
    assert feature("visits.decayed_events", 5) == pytest.approx(np.log1p(1 + 0.9**2 + 0.9**15))
    assert [feature("visits.any", item) for item in (20, 1)] == [1, 0]
    assert [feature(f"repetition.is_{place}", 5) for place in ("last", "second_last", "third_last")] == [1, 0, 1]
    assert feature("repetition.share", 5) == pytest.approx(2 / 12)
    assert feature("repetition.reciprocal_position", 7) == 1 / 2
    assert feature("session.length", 7) == pytest.approx(np.log(16))
    texts = toy.catalogue().vectors["text"].values.astype(float)
    cosine = texts[7] @ texts[5] / np.linalg.norm(texts[7]) / np.linalg.norm(texts[5])
    assert feature("text.cosine_last", 7) == pytest.approx(cosine, abs=1e-5)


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
