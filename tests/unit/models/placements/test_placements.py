from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from outfitter import BUYABLE, IDS, catalogue, saved_in, sessions_of

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.errors import ModelError
from windowshop.models.filters import Filters
from windowshop.models.placements import Sales, co_purchase, pairs, sales

PLACEMENTS = "next", "similar", "together", "trending"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved_in(tmp_path_factory.mktemp("model"))


def kinds(found):
    return {item: [reason.kind for reason in reasons] for item, reasons in zip(found, found.reasons, strict=True)}


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(("session", "user"), [([], None), ([], 17850), (["tee0"], None), (["gone"], "nobody")])
def test_a_list_holds_all_that_pass_with_falling_scores_and_reasons(model, placement, session, user):
    found = model.recommend(session, 99, user=user, placement=placement, explain=True)
    assert sorted(found) == sorted({*BUYABLE} - {*session})
    assert found.scores == sorted(found.scores, reverse=True) and all(found.reasons)
    filtered = model.recommend(session, 3, user=user, placement=placement, filters=Filters(categories=["sock"]))
    assert filtered == [item for item in found if item.startswith("sock")]


def test_an_empty_session_gets_what_sells_now_and_an_old_model_its_counts(model):
    found = model.recommend([], 99, explain=True)
    assert found[0] == "jeans1" and found == model.recommend([], 99, placement="trending", user=17850)
    assert kinds(found)["jeans1"] == ["popular", "trending"] and kinds(found)["jeans4"] == ["also_offered"]
    old = replace(model, sales=None).recommend([], 1)
    assert (old, old.scores) == (["tee0"], [48 / model.counts.sum()])


def test_purchases_decide_what_is_trending_once_there_are_enough(monkeypatch):
    sessions = sessions_of([(None, 0, "tee0 tee1 tee0 tee0")] * 9 + [(None, 0, "tee0 sock0:purchase")] * 3)
    assert Sales.of(sessions, len(IDS)).recent[:2] == pytest.approx([12, 9], rel=0.01)
    monkeypatch.setattr(sales, "ENOUGH_PURCHASES", 3)
    assert [IDS[item] for item in Sales.of(sessions, len(IDS)).best_first[:3]] == ["sock0", "tee0", "tee1"]


def test_the_half_life_is_short_only_where_fashions_change():
    changing = [(None, day, f"{IDS[day // 10 * 2]} {IDS[day // 10 * 2 + 1]}") for day in range(60)]
    steady = [(None, day, "tee0 tee1" if day % 3 else "sock0 sock1") for day in range(60)]
    changing += [(None, day, "tee0 tee1") for day in range(10)] * 5
    changing += [(None, day, "sock0 sock1") for day in (50, 51)]
    assert Sales.of(sessions_of(changing), len(IDS)).half_life_days <= 14
    assert Sales.of(sessions_of(steady), len(IDS)).half_life_days == 365


def test_a_customer_without_events_gets_their_most_bought_and_then_what_is_trending(model):
    found = model.recommend([], 3, user="17850", explain=True)
    assert kinds(found) == {"sock2": ["bought_before"], "jeans4": ["bought_before"], "jeans1": ["popular", "trending"]}
    assert model.recommend([], 2, user="ann") == ["sock1", "jeans1"]


def test_similar_is_of_one_kind_and_about_the_last_product(model):
    found = model.recommend(["tee0"], 5, placement="similar", explain=True)
    assert found[:2] == ["tee3", "tee1"] and {*found[:4]} == {"tee1", "tee2", "tee3", "tee4"}
    assert kinds(found)["tee3"] == ["reads_like", "same_category", "often_with"]
    assert (found[4], found.reasons[4][0].text) == ("jeans0", "Priced like tee0.")
    assert model.recommend(["tee0", "sock1", "TEE0"], 4, placement="similar") == found[:4]


@pytest.mark.parametrize("known", ["vectors", "categories"])
def test_similar_needs_only_texts_or_only_categories(tmp_path, known):
    model = saved_in(tmp_path, replace(Catalogue.of(IDS), **{known: getattr(catalogue(), known)}))
    assert sorted(model.recommend(["sock2"], 4, placement="similar")) == ["sock0", "sock1", "sock3", "sock4"]


def test_of_bare_ids_similar_gives_what_is_looked_at_instead_and_never_the_product(tmp_path):
    model = saved_in(tmp_path, Catalogue.of(IDS), repeats=True)
    for placement, first in ("similar", "tee3"), ("together", "tee1"):
        found = model.recommend(["tee0"], 99, placement=placement)
        assert found[0] == first and sorted(found) == sorted(IDS[1:])


def test_together_puts_complements_first_and_look_alikes_last(model):
    found = model.recommend(["tee0"], 99, placement="together", explain=True)
    assert (found[0], found.reasons[0][0].text) == ("sock0", "Often bought with tee0.")
    assert found[-4:-2] == ["tee1", "tee2"] and {*found[-2:]} == {"tee3", "tee4"}
    assert kinds(model.recommend(["jeans4"], 1, placement="together", explain=True)) == {"sock2": ["chosen_with"]}


def test_pairs_are_plain_counts_however_they_are_chunked(monkeypatch):
    monkeypatch.setattr(pairs, "EVENTS_PER_CHUNK", 20)
    baskets = np.random.default_rng(0).integers(12, size=(60, 4))
    held = np.eye(14)[baskets].max(1)
    items, scores = co_purchase(Sales.of(Sessions.of(baskets), 14), Prefixes.of([[item] for item in range(14)]), 13)
    assert np.array_equal(np.floor(scores), np.take_along_axis(held.T @ held, items, axis=1))


def test_wholesale_orders_leave_a_bounded_number_of_pairs():
    random = np.random.default_rng(0)
    counted = Sales.of(Sessions.of([random.permutation(1000) for _ in range(20)]), 1000)
    assert np.diff(counted.bought_with.offsets).tolist() == [pairs.PARTNERS] * 1000


def test_sales_and_histories_follow_products_that_merge(model):
    items = catalogue()
    aliases = [["jeans4", "jeans1"] if item == "jeans0" else ["sock0"] if item == "sock1" else [] for item in IDS]
    offered = items.offered & ~np.isin(IDS, ["jeans4", "jeans1", "sock0"])
    items = replace(items, offered=offered, listing=items.listing | {"aliases": pa.chunked_array([aliases])})
    merged = replace(model, recommender=model.recommender.with_catalogue(items))
    assert merged.recommend([], 2, user=17850) == ["sock2", "jeans0"]
    assert merged.recommend([], 1) == ["jeans0"] and merged.recommend(["tee0"], 1, placement="together") == ["sock1"]


def test_an_unknown_placement_is_refused(model):
    with pytest.raises(ModelError, match="one of next, similar, together, trending"):
        model.recommend([], placement="home")
