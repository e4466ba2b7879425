"""The contract that every recommender keeps once it is trained."""

import shutil
from functools import cache

import numpy as np
import pytest
import toy

from windowshop.models import load
from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes
from windowshop.models.evaluation.metrics import accuracy
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SETTINGS

QUERIES = [[3], [3, 4], [3, 4, 1], [0, 1, 2], [7, 7, 8], [7, 7, 8], list(range(40)) * 25, [toy.ITEMS - 1], [9, 2]]
LEARNERS = [name for name in SETTINGS if name != "spop"]  # S-POP relates no item to another


def fitted(name, catalogue, sessions, epochs, repeats):
    model = create(SETTINGS[name](), catalogue, repeats=repeats)
    model.fit(sessions, epochs=epochs)
    return model


@cache
def of_the_shelves(name):
    sessions = toy.sessions(250)
    return SavedModel(name, fitted(name, toy.catalogue(withheld=5), sessions, 3, False), sessions.counts(toy.ITEMS), {})


@pytest.fixture(params=SETTINGS)
def each(request):
    return of_the_shelves(request.param)


@pytest.mark.parametrize("name", LEARNERS)
def test_it_learns_that_sessions_keep_to_a_shelf(name):
    model = of_the_shelves(name).recommender
    assert accuracy(model, toy.sessions(100, seed=1).examples())["hit@10"] > 0.9  # chance is 0.17


@pytest.mark.parametrize("name", LEARNERS)
def test_it_learns_which_item_follows_from_ids_alone(name):
    model = fitted(name, Catalogue.of(toy.catalogue().ids), toy.walks(250), 3, True)
    assert accuracy(model, toy.walks(100, seed=1).examples())["hit@10"] > 0.9


@pytest.mark.parametrize("name", SETTINGS)
def test_a_seed_gives_one_model_even_of_a_few_sessions(name):
    first, second = (fitted(name, toy.catalogue(), toy.sessions(12), 1, True) for _ in range(2))
    np.testing.assert_allclose(first.score(Prefixes.of(QUERIES)), second.score(Prefixes.of(QUERIES)), atol=1e-3)


def test_scores_are_finite_and_the_same_alone_as_in_any_batch(each):
    score = each.recommender.score
    together = score(Prefixes.of(QUERIES))
    assert together.shape == (len(QUERIES), toy.ITEMS) and np.isfinite(together).all()
    np.testing.assert_allclose([score(Prefixes.of([query]))[0] for query in QUERIES], together, atol=1e-3)
    np.testing.assert_allclose(score(Prefixes.of(QUERIES[::-1]))[::-1], together, atol=1e-3)


def test_a_saved_folder_can_be_moved_and_gives_the_same_answers(each, tmp_path):
    each.save(tmp_path / "a")
    shutil.move(tmp_path / "a", tmp_path / "b")
    loaded = load(tmp_path / "b")
    for session in ["001"], ["001", "002"]:
        before, after = each.recommend(session), loaded.recommend(session)
        assert len(after) == 20 and after == before and after.scores == pytest.approx(before.scores)
    assert {file.name for file in (tmp_path / "b").iterdir()} == {"model.json", "items.parquet", "weights.safetensors"}


def test_recommendations_leave_out_own_and_withdrawn_items_and_report_unknown_ones(each):
    found = each.recommend(["001", "1", "002"], k=1000)
    assert found.unknown == ["1"]
    assert set(found) == set(each.recommender.catalogue.ids) - {"001", "002", "005"}
    assert found.scores == sorted(found.scores, reverse=True)
    assert found[:5] == each.recommend(["001", "002"], k=5)


def test_items_that_nobody_bought_do_not_crowd_in_from_other_shelves(each):
    firsts = np.arange(0, toy.ITEMS, toy.SHELF)
    items, _ = each.recommender.top(Prefixes.of(firsts[:, None]), 5)
    assert not ((each.counts[items] == 0) & (items != firsts[:, None] + toy.SHELF - 1)).any()


def test_the_catalogue_can_grow_without_retraining(each):
    old = each.recommender
    new = old.with_catalogue(toy.with_new_items(toy.catalogue(withheld=5), like=[31, 42]))
    before, after = (model.top(Prefixes.of([[1], [12, 13]]), 3) for model in (old, new))
    np.testing.assert_array_equal(after[0], before[0])
    np.testing.assert_allclose(after[1], before[1], atol=0.01)
    scores = new.score(Prefixes.of([[toy.ITEMS], [1, toy.ITEMS + 1]]))
    assert scores.shape == (2, toy.ITEMS + 2) and np.isfinite(scores).all()
