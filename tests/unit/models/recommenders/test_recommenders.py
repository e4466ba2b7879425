"""Tuning spaces, a saved model's answers, and the counting recommenders' formulas."""

import json
import math

import numpy as np
import pyarrow as pa
import pytest
import toy

from windowshop.models import load
from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.errors import ModelError
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SETTINGS, SknnSettings, SPopSettings


@pytest.fixture
def saved():
    sessions = toy.sessions(250)
    model = create(SknnSettings(), toy.catalogue(withheld=5), repeats=False)
    model.fit(sessions)
    return SavedModel("sknn", model, sessions.counts(toy.ITEMS), {})


@pytest.mark.parametrize("name", SETTINGS)
def test_every_value_that_tuning_tries_is_valid(name):
    for key, values in SETTINGS[name].search.items():
        assert [getattr(SETTINGS[name](**{key: value}), key) for value in values] == list(values)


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
    for columns, message in ([ids, [["7"], ["6"]]], "one text or whole number"), ([["7", None], ids], "no session_id"):
        with pytest.raises(ModelError, match=message):
            saved.recommend_many(pa.table(columns, ["session_id", "item_id"]))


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
