"""The contract that every recommender keeps, and the counting ones' formulas."""

import json
import math
import shutil
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
import toy

from windowshop.models import load
from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import accuracy
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SETTINGS, SknnSettings, SPopSettings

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


@pytest.fixture
def saved():
    return of_the_shelves("sknn")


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


@pytest.mark.parametrize("name", SETTINGS)
def test_every_value_that_tuning_tries_is_valid(name):
    for key, values in SETTINGS[name].search.items():
        assert [getattr(SETTINGS[name](**{key: value}), key) for value in values] == list(values)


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


def test_an_empty_session_gets_the_most_popular_items(saved):
    counts = [-count if item != 5 else 0 for item, count in enumerate(saved.counts)]
    popular = [f"{item:03}" for item in np.argsort(counts, kind="stable")[:3]]
    assert saved.recommend([], k=3) == saved.recommend(["nothing"], k=3) == popular


def test_many_sessions_give_what_each_gives_alone(saved):
    events = pa.table({"session_id": [9, 4, 9, 7, 4], "item_id": ["001", "020", "002", "x", "021"]})
    table, unknown = saved.recommend_many(events, k=3)
    assert unknown == ["x"]
    assert table["session_id"].to_pylist() == [9] * 3 + [4] * 3 + [7] * 3
    assert table["rank"].to_pylist() == [1, 2, 3] * 3
    alone = [item for ids in (["001", "002"], ["020", "021"], []) for item in saved.recommend(ids, k=3)]
    assert table["item_id"].to_pylist() == alone
    assert len(saved.recommend_many(events.slice(0, 0))[0]) == 0


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(["7", "7"]).dictionary_encode(),
        pa.array(["7", "7"], pa.string_view()),
        pa.array([7.0, 7.0]),
        pa.array([7, 7]),
    ],
)
def test_ids_may_come_in_the_types_that_data_frames_write(ids):
    model = create(SPopSettings(), Catalogue.of(["6", "7"]), repeats=True)
    model.fit(Sessions.of([[0, 0]]))
    saved = SavedModel("spop", model, np.array([2, 0]), {})
    table, unknown = saved.recommend_many(pa.table({"session_id": ids, "item_id": ids}), k=1)
    assert (table["item_id"].to_pylist(), unknown) == (["7"], [])
    for items, message in ([["7"], ["6"]], "one text or whole number"), (["7", None], "no item_id"):
        with pytest.raises(ModelError, match=message):
            saved.recommend_many(pa.table({"session_id": ids, "item_id": items}))


def test_a_damaged_or_newer_folder_is_refused_with_its_cause(saved, tmp_path):
    saved.save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(ModelError, match="not a whole saved model"):
        load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"windowshop_format": 99}))
    with pytest.raises(ModelError, match="newer"):
        load(tmp_path)


def test_spop_ranks_by_count_in_the_session_and_then_in_the_shop():
    model = create(SPopSettings(), Catalogue.of(list("abcde")), repeats=True)
    model.fit(Sessions.of([[0, 1], [0, 1], [0, 2]]))
    assert np.argsort(-model.score(Prefixes.of([[4, 2, 3, 3]]))[0]).tolist() == [3, 2, 4, 0, 1]


@pytest.mark.parametrize("seed", range(10))
def test_sknn_agrees_with_a_plain_loop(seed):
    random = np.random.default_rng(seed)
    past = [random.integers(0, 12, random.integers(2, 6)).tolist() for _ in range(60)]
    query = random.integers(0, 12, 3).tolist()
    model = create(SknnSettings(neighbours=7), Catalogue.of([str(item) for item in range(12)]), repeats=True)
    model.fit(Sessions.of(past))

    cosines = [len(set(query) & set(other)) / math.sqrt(len(set(query)) * len(set(other))) for other in past]
    neighbours = sorted(range(60), key=lambda index: (round(cosines[index], 9), index))[-7:]
    expected = [sum(cosines[index] for index in neighbours if item in past[index]) for item in range(12)]
    np.testing.assert_allclose(model.score(Prefixes.of([query]))[0], expected, atol=2e-6)
