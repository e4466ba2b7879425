"""`blend`'s first stage against a plain pass over the whole catalogue."""

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.recommenders import create
from windowshop.models.recommenders.blend import threads
from windowshop.models.recommenders.blend.kernels import frozen
from windowshop.models.recommenders.blend.retrieval import index, lists
from windowshop.models.settings import BlendSettings

ITEMS = 3000


def as_queries(vectors):
    """With full trust in the items' biases."""
    return np.hstack([vectors[:, :-2], np.ones((len(vectors), 2), np.float32)])


@pytest.mark.parametrize(("scanned", "probed"), [(ITEMS, ITEMS), (ITEMS, 1500), (500, 500)])
@pytest.mark.parametrize("share", [1, 0.3, 0.002])
def test_the_index_finds_the_best_allowed_items_that_are_not_the_sessions_own(scanned, probed, share, monkeypatch):
    monkeypatch.setattr(index, "PROBED_ITEMS", probed)
    monkeypatch.setattr(index, "MAX_SCANNED", scanned)
    monkeypatch.setattr(lists, "ITEMS_PER_LIST", 50)
    monkeypatch.setattr(lists, "PROBED_ITEMS", 500)
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(60, 22)).repeat(50, 0) + random.normal(size=(ITEMS, 22)) / 2).astype(np.float32)
    own = random.integers(ITEMS, size=20)
    allowed = random.random(ITEMS) < share
    queries = as_queries(vectors[own])
    mask = index.EVERY_ITEM if share == 1 else frozen(allowed[None], bool)

    found = index.ItemIndex.of(vectors.__getitem__, random.permutation(ITEMS), 20)
    leading, more = found.search(queries, np.ones(20, int), 30, 30, mask)
    for row, item in enumerate(own):
        scores = np.where(allowed & (np.arange(ITEMS) != item), vectors @ queries[row], -np.inf)
        best = np.argsort(-scores)[: min(10, np.isfinite(scores).sum())]
        assert {*best} <= {*leading[row], *more[row]}
        assert allowed[more[row][more[row] >= 0]].all()


@pytest.mark.parametrize("scanned", [ITEMS, 500])
def test_the_index_finds_allowed_items_that_all_lie_far_from_the_query(scanned, monkeypatch):
    monkeypatch.setattr(index, "MAX_SCANNED", scanned)
    monkeypatch.setattr(index, "PROBED_ITEMS", 200)
    monkeypatch.setattr(lists, "ITEMS_PER_LIST", 50)
    monkeypatch.setattr(lists, "PROBED_ITEMS", 100)
    vectors = np.random.default_rng(0).normal(size=(ITEMS, 22)).astype(np.float32)
    is_far = np.arange(ITEMS) >= 2000  # such as a category that is new to the shop
    vectors[:, 0] += np.where(is_far, -10, 10)
    found = index.ItemIndex.of(vectors.__getitem__, np.arange(ITEMS), 20)
    _, more = found.search(as_queries(vectors[:1]), np.ones(1, int), 10, 10, frozen(is_far[None], bool))
    assert is_far[more[more >= 0]].sum() >= 10


@pytest.mark.parametrize("size", [0.01, 1, 1000])
def test_a_filter_does_not_change_the_leading_items_at_any_size_of_scores(size, monkeypatch):
    monkeypatch.setattr(index, "MAX_SCANNED", 2000)
    monkeypatch.setattr(index, "PROBED_ITEMS", 400)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(ITEMS, 22)).astype(np.float32)
    found = index.ItemIndex.of(vectors.__getitem__, np.arange(ITEMS), 20)
    masks = index.EVERY_ITEM, frozen(random.random((1, ITEMS)) < 0.1, bool)
    plain, filtered = (
        found.search(size * as_queries(vectors[:20]), np.ones(20, int), 10, 10, mask)[0] for mask in masks
    )
    assert (plain >= 0).all() and np.array_equal(np.sort(plain), np.sort(filtered))


@pytest.mark.parametrize("scanned", [ITEMS, 500])
def test_a_narrow_filter_finds_every_item_that_passes_also_with_the_first_among_them(scanned, monkeypatch):
    monkeypatch.setattr(index, "MAX_SCANNED", scanned)
    monkeypatch.setattr(index, "PROBED_ITEMS", 100)
    vectors = np.random.default_rng(0).normal(size=(ITEMS, 22)).astype(np.float32)
    allowed = np.arange(ITEMS) % 300 == 0
    found = index.ItemIndex.of(vectors.__getitem__, np.arange(ITEMS), 20)
    _, more = found.search(as_queries(vectors[:20]), np.ones(20, int), 10, 10, frozen(allowed[None], bool))
    assert all({*row} - {-1} == {*np.flatnonzero(allowed)} for row in more)


def test_the_lists_keep_items_of_one_embedding_together_whatever_their_content(monkeypatch):
    monkeypatch.setattr(lists, "ITEMS_PER_LIST", 100)
    monkeypatch.setattr(lists, "PROBED_ITEMS", 100)
    random = np.random.default_rng(0)
    shelves = random.normal(size=(600, 16)).repeat(5, 0)
    vectors = np.hstack([shelves, 3 * random.normal(size=(ITEMS, 16)) + 3], dtype=np.float32)
    queries = np.hstack([shelves / np.linalg.norm(shelves, axis=1, keepdims=True), 0 * shelves], dtype=np.float32)[::50]
    found = lists.InvertedLists.of(np.arange(ITEMS), vectors.__getitem__, 16)
    leading, _ = found.search(queries, np.zeros(60, int), 5, 5, index.EVERY_ITEM)
    assert (leading // 5 == (queries @ vectors.T).argmax(1)[:, None] // 5).mean() > 0.9


def test_batches_that_overlap_leave_numpy_its_threads():
    with threadpool_limits(2, "blas"):
        before = threads._blas().info()
        batches = [threads.in_chunks(3, threads.CANDIDATES_PER_CHUNK, lambda rows: rows.start) for _ in range(2)]
        assert [next(batch) for batch in batches] == [0, 0]
        assert [list(batch) for batch in batches] == [[1, 2], [1, 2]]
        assert threads._blas().info() == before


@pytest.fixture(scope="module")
def trained():
    random = np.random.default_rng(0)
    sessions = Sessions.of(random.integers(ITEMS // 20, size=(1500, 1)) * 20 + random.integers(20, size=(1500, 4)))
    settings = BlendSettings(width=16, max_epochs=2, shortlist=30, negatives=256, ranker_examples=400)
    model = create(settings, Catalogue.of(list(map(str, range(ITEMS)))), repeats=True)
    model.fit(sessions)
    return model, sessions


def test_the_candidates_have_the_logits_that_training_sees_and_a_sample_gives_their_normaliser(trained):
    model, sessions = trained
    prefixes = sessions.examples()[:50]
    logits = torch.tensor(model.learner.retriever.score(prefixes))
    found = model.generator.generate("next", prefixes, None).retrieved
    np.testing.assert_allclose(found.logits, np.take_along_axis(logits.numpy(), found.items, 1), atol=1e-3)
    np.testing.assert_allclose(found.max_logit[:, 0], logits.amax(1), atol=1e-3)
    np.testing.assert_allclose((found.max_logit + found.log_normaliser)[:, 0], logits.logsumexp(1), atol=0.2)


def test_a_list_may_be_as_long_as_the_catalogue_and_starts_as_a_short_one_does(trained):
    model, sessions = trained
    prefixes = sessions.examples()[:70]  # more than one chunk
    items, scores = model.top(prefixes, ITEMS)
    assert (np.sort(items) == np.arange(ITEMS)).all() and (np.diff(scores) <= 0).all()
    np.testing.assert_array_equal(items[:, :5], model.top(prefixes, 5)[0])


def test_a_model_that_is_carried_on_learns_new_items_and_keeps_the_old(trained):
    model, old = trained
    grown = Catalogue.of([*model.catalogue.ids, "a", "b"])
    sessions = old + Sessions.of([[ITEMS, ITEMS + 1]] * 40)
    later = model.carried_on(sessions, grown, np.arange(len(sessions)) >= len(old))
    assert ITEMS + 1 in later.top(Prefixes.of([[ITEMS]]), 2)[0]
    asked = old.examples()[:200]
    assert np.mean(later.top(asked, 5)[0] // 20 == asked.targets[:, None] // 20) > 0.9
