"""The contract that every recommender keeps, and the counting ones' formulas."""

import json
import math
import shutil

import numpy as np
import pyarrow as pa
import pytest
import toy

from windowshop.models import load
from windowshop.models.bundle import SavedModel
from windowshop.models.catalogue import Catalogue
from windowshop.models.errors import ModelError
from windowshop.models.recommenders import create
from windowshop.models.sessions import Prefixes, Sessions
from windowshop.models.settings import SETTINGS, SknnSettings, SPopSettings

QUERIES = [[3], [0, 1, 2], [7, 7, 8], list(range(40)) * 25, [toy.ITEMS - 1]]


def fitted(name, repeats=True):
    model = create(SETTINGS[name](), toy.catalogue(withheld=5), repeats=repeats)
    model.fit(toy.sessions(200), epochs=1)
    return model


@pytest.fixture(scope="module", params=SETTINGS)
def saved(request):
    return SavedModel(request.param, fitted(request.param, False), toy.sessions(200).counts(toy.ITEMS), {})


@pytest.mark.parametrize("name", SETTINGS)
def test_scores_are_finite_seeded_and_the_same_alone_as_in_a_batch(name):
    model = fitted(name)
    together = model.score(Prefixes.of(QUERIES))
    assert together.shape == (len(QUERIES), toy.ITEMS) and np.isfinite(together).all()
    for row, query in enumerate(QUERIES):
        np.testing.assert_allclose(model.score(Prefixes.of([query]))[0], together[row], atol=1e-3)
    np.testing.assert_allclose(fitted(name).score(Prefixes.of(QUERIES)), together, atol=1e-3)


def test_a_saved_folder_can_be_moved_and_gives_the_same_answers(saved, tmp_path):
    saved.save(tmp_path / "a")
    shutil.move(tmp_path / "a", tmp_path / "b")
    before, after = saved.recommend(["001", "002"]), load(tmp_path / "b").recommend(["001", "002"])
    assert after == before and after.scores == pytest.approx(before.scores)
    assert {file.name for file in (tmp_path / "b").iterdir()} == {"model.json", "items.parquet", "weights.safetensors"}


def test_recommendations_leave_out_own_and_withdrawn_items_and_report_unknown_ones(saved):
    found = saved.recommend(["001", "1", "002"], k=1000)
    assert found.unknown == ["1"]
    assert set(found) == set(saved.recommender.catalogue.ids) - {"001", "002", "005"}
    assert found.scores == sorted(found.scores, reverse=True)
    assert found[:5] == saved.recommend(["001", "002"], k=5)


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
