"""Filters and reasons of a saved model."""

import gc
from dataclasses import replace
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
import toy
from pydantic import ValidationError

from windowshop.models import load
from windowshop.models import saved_model as bundle
from windowshop.models.errors import ModelError
from windowshop.models.filters import Filters
from windowshop.models.placements.explanations import SENTENCES, Explanation, Kind
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Reason
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SknnSettings

IDS = toy.catalogue().ids
LISTING = {
    "category_name": [("Hats", "Wool  socks", None, "HATS", "Mugs")[item % 5] for item in range(toy.ITEMS)],
    "price": [None if item % 7 == 0 else float(item % 11) for item in range(toy.ITEMS)],
    "in_stock": [(True, False, None)[item % 3] for item in range(toy.ITEMS)],
}


def saved(listing=LISTING, repeats=False):
    columns = {name: pa.chunked_array([cells[:9], cells[9:]]) for name, cells in listing.items()}
    model = create(SknnSettings(), replace(toy.catalogue(False, withheld=5), listing=columns), repeats=repeats)
    model.fit(toy.sessions(200))
    return SavedModel("sknn", model, toy.sessions(200).counts(toy.ITEMS), {})


def passes(item, allow=IDS, exclude=(), categories=None, min_price=None, max_price=None, in_stock_only=True):
    category, price, in_stock = (cells[int(item)] for cells in LISTING.values())
    return (
        item in allow
        and item not in exclude
        and (categories is None or (category or "").lower().replace("  ", " ") in [one.lower() for one in categories])
        and (min_price is None or (price is not None and price >= min_price))
        and (max_price is None or (price is not None and price <= max_price))
        and not (in_stock_only and in_stock is False)
    )


def test_random_filters_give_the_best_k_that_pass_however_they_are_asked(tmp_path):
    saved().save(tmp_path)
    model, bare, random = load(tmp_path), saved({}), np.random.default_rng(0)
    sessions = [["001", "002"], [], ["031"], ["unknown"]]
    events = pa.table({"session_id": [0, 0, 2, 3], "item_id": ["001", "002", "031", "unknown"]})
    rankings, lengths = [bare.recommend(session, k=1000) for session in sessions], set()
    for _ in range(150):
        choices = {
            "allow": [*random.choice(IDS, random.integers(50)), "new"],
            "exclude": [*random.choice(IDS, 20), "new"],
            "categories": random.choice(["hats", "Wool socks", "MUGS"], random.integers(4)).tolist(),
            "min_price": random.integers(6),
            "max_price": random.integers(5, 11),
            "in_stock_only": bool(random.integers(2)),
        }
        given = {name: value for name, value in choices.items() if random.random() < 0.4}
        expected = [[item for item in ranking if passes(item, **given)][:6] for ranking in rankings]
        filters = Filters(**given)
        assert [model.recommend(session, 6, filters=filters) for session in sessions] == expected
        assert model.recommend_each(sessions, 6, filters=filters) == expected
        table, _ = model.recommend_many(events, 6, filters=filters)
        assert table["item_id"].to_pylist() == expected[0] + expected[2] + expected[3]
        assert table["rank"].to_pylist() == [n + 1 for row in (0, 2, 3) for n in range(len(expected[row]))]
        lengths |= set(map(len, expected))
    assert lengths == set(range(7))


@pytest.mark.parametrize("session", [[], ["000"]])
def test_what_is_out_of_stock_is_left_out_unless_asked_for(session):
    model, sold_out = saved(), set(IDS[1::3])
    assert set(model.recommend(session, 1000)) == set(IDS) - sold_out - {"005", *session}
    assert set(model.recommend(session, 1000, filters=Filters(in_stock_only=False))) == set(IDS) - {"005", *session}
    assert model.recommend(["001"]).unknown == []  # it is still understood in a session


@pytest.mark.parametrize("listing", [{}, {name: [None] * toy.ITEMS for name in LISTING}])
@pytest.mark.parametrize(
    ("given", "key"),
    [({"categories": ["Hats"]}, "category"), ({"min_price": 0}, "price"), ({"in_stock_only": True}, "in_stock")],
)
def test_a_filter_that_the_model_cannot_answer_names_the_key_to_set(listing, given, key):
    model = saved(listing)
    assert set(model.recommend(["001"], filters=Filters(allow=["002", "004"], exclude=["004"]))) == {"002"}
    for session in ["001"], []:
        with pytest.raises(ModelError, match=f"`items.{key}`"):
            model.recommend(session, filters=Filters(**given))


def test_a_misspelt_category_is_refused_with_the_nearest():
    with pytest.raises(ModelError, match=r"category 'Hat'\. The nearest: 'hats'"):
        saved().recommend([], filters=Filters(categories=["Hat", "Mug"]))


def test_an_unknown_category_beside_a_known_one_is_only_reported():
    found = saved().recommend([], filters=Filters(categories=["Mugs", "Hat"]))
    assert found == saved().recommend([], filters=Filters(categories=["Mugs"])) and found.unknown_categories == ["Hat"]


@pytest.mark.parametrize(
    "given",
    [{"exclude": "001"}, {"allow": [1]}, {"min_price": 2, "max_price": 1}, {"max_price": np.nan}, {"category": "Hats"}],
)
def test_malformed_filters_are_refused(given):
    with pytest.raises(ValidationError):
        Filters(**given)


def test_reasons_come_on_request():
    model, filters = saved(repeats=True), Filters(allow=["000", "002"])
    assert model.recommend(["000"]).reasons is None
    found = model.recommend(["000"], filters=filters, explain=True)
    assert {item: [reason.kind for reason in row] for item, row in zip(found, found.reasons, strict=True)} == {
        "000": ["seen_before"],
        "002": ["fits"],
    }
    assert model.recommend([], 2, explain=True).reasons == [[Explanation("popular", None, "Popular in this shop.")]] * 2
    assert set(SENTENCES) == set(get_args(Kind))


def test_each_reason_stays_with_its_session_and_item(monkeypatch):
    def reasons(prefixes, items):
        lasts = prefixes.items[prefixes.ends - 1]
        pairs = zip(lasts, items, strict=True)
        return [[[Reason("often_follows", last), Reason("looks_like", item)] for item in row] for last, row in pairs]

    model, filters = saved(), Filters(allow=["000", "002", "012"])
    monkeypatch.setattr(model.recommender, "reasons", reasons)
    monkeypatch.setattr(bundle, "EXPLAINED_PER_CHUNK", 8)
    lasts = ["000", "unknown", "030", "012", "041"]
    events = pa.table({"session_id": lasts, "item_id": lasts})
    rows = model.recommend_many(events, 4, filters=filters, explain=True)[0].to_pylist()
    assert len(rows) == 13
    for row in rows:
        last, item = row["session_id"], row["item_id"]
        expected = [("often_follows", last, f"Often follows {last}."), ("looks_like", item, f"Looks like {item}.")]
        popular = [("popular", None, "Popular in this shop.")]
        assert [tuple(reason.values()) for reason in row["reasons"]] == (popular if last == "unknown" else expected)
    each = model.recommend_each([[last] for last in lasts], 4, filters=filters, explain=True)
    assert [list(map(vars, row)) for found in each for row in found.reasons] == [row["reasons"] for row in rows]
    assert model.recommend_many(events.slice(0, 0), explain=True)[0].column_names[-1] == "reasons"


def test_a_failed_load_leaves_the_garbage_collector_on(tmp_path):
    with pytest.raises(ModelError):
        load(tmp_path)
    assert gc.isenabled()
