"""Rules, and reranking a page."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from outfitter import BUYABLE, IDS, saved_in
from pydantic import ValidationError

from windowshop.models.errors import ModelError
from windowshop.models.filters import Filters
from windowshop.models.rules import Rules


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It trends in the order of IDS."""
    model = saved_in(tmp_path_factory.mktemp("model"))
    return replace(model, sales=None, counts=np.arange(len(IDS), 0, -1))


def top(model, k=4, session=(), filters=None, **rules):
    found = model.recommend(session, k, placement="trending", filters=filters, rules=Rules(**rules))
    assert found.scores == sorted(found.scores, reverse=True) and all(map(math.isfinite, found.scores))
    return " ".join(found)


def test_pins_take_their_positions_once(model):
    pins = [{"id": "SOCK1", "position": 2}, {"id": "tee0", "position": 2}, {"id": "jeans0", "position": 5}]
    assert top(model, pins=[*pins, {"id": "sock1"}]) == "tee1 sock1 tee0 tee2"
    assert top(model, 9, filters=Filters(categories=["jeans"], max_price=20), pins=pins) == "jeans1 jeans0"
    assert top(model, 1, pins=[{"id": "sock0"}]) == "sock0"


def test_a_pin_must_be_buyable_pass_the_filters_and_not_be_in_view(model):
    pins = [{"id": item} for item in ("sock3", "sock4", "gone", "jeans0", "jeans1", "jeans4")]
    found = top(model, 2, ["jeans0"], Filters(max_price=40), pins=pins, blocks=[{"ids": ["jeans1"]}])
    assert found == "tee0 tee1"


def test_a_boost_divides_the_position_whatever_the_scores(model):
    for each in model, replace(model, counts=model.counts**9):
        assert top(each, boosts=[{"ids": ["sock1"], "factor": 4}]) == "tee0 tee1 sock1 tee2"
        assert top(each, 2, boosts=[{"categories": ["tee"], "factor": 0.01}]) == "jeans0 jeans1"
    fjell_jeans = {"categories": ["Jeans"], "attributes": {"brand": ["fjell"]}, "factor": 3}
    assert top(model, 3, boosts=[fjell_jeans, fjell_jeans]) == "jeans1 jeans3 tee0"


def test_blocks_and_caps_leave_a_full_list(model):
    assert top(model, blocks=[{"attributes": {"Brand": ["Acme"]}}]) == "tee1 tee3 jeans1 jeans3"
    assert top(model, 3, caps=[{"per": "category", "max": 1}]) == "tee0 jeans0 sock0"
    caps = [{"per": "category", "max": 2}, {"per": "Brand", "max": 2}]
    assert top(model, 9, caps=caps, pins=[{"id": "tee4"}]) == "tee4 tee0 jeans1 jeans3"


@pytest.mark.parametrize("seed", range(5))
def test_a_short_list_is_the_start_of_a_long_one(model, seed):
    random = np.random.default_rng(seed)
    boosts = [{"ids": [item], "factor": 10 ** random.uniform(-2, 0.5)} for item in IDS]
    rules = {"boosts": boosts, "caps": [{"per": "category", "max": 2}]}
    whole = top(model, 99, **rules).split()
    assert Counter(item[:-1] for item in whole) == {"tee": 2, "jeans": 2, "sock": 2}
    assert all(top(model, k, **rules).split() == whole[:k] for k in range(1, 7))


def test_saved_rules_hold_in_their_placements_beside_a_requests(tmp_path):
    rules = Rules(pins=[{"id": "sock1", "placements": ["similar"]}], blocks=[{"categories": ["jeans", "hats"]}])
    model = saved_in(tmp_path, rules=rules)
    assert model.rules == rules and hash(model.rules + Rules()) == hash(rules)
    assert model.recommend(["tee0"], 1) != ["sock1"] and len(model.recommend([], 99)) == len(BUYABLE) - 5
    own = Rules(pins=[{"id": "sock2"}], boosts=[{"categories": ["tee", "caps"], "factor": 2}])
    found = model.recommend(["tee0"], 3, placement="similar", rules=own, explain=True)
    assert (found, found.unknown_categories) == (["sock2", "sock1", "tee3"], ["caps"])
    assert [reasons[-1].kind for reasons in found.reasons] == ["pinned", "pinned", "boosted"]


@pytest.mark.parametrize(
    "rules",
    [
        {"blocks": [{}]},
        {"blocks": [{"ids": "tee0"}]},
        {"blocks": [{"ids": ["tee0"] * 10_001}]},
        {"boosts": [{"ids": ["tee0"], "factor": 0}]},
        {"pins": [{"id": "tee0", "position": 0}]},
        {"pins": [{"id": "tee0"}] * 101},
        {"caps": [{"per": "Brand", "max": 1, "placements": ["home"]}]},
    ],
)
def test_malformed_rules_are_refused(rules):
    with pytest.raises(ValidationError):
        Rules(**rules)


def test_a_rule_on_an_unknown_attribute_is_refused(model):
    with pytest.raises(ModelError, match="No item has the attribute 'Colour'"):
        top(model, caps=[{"per": "Colour", "max": 1}])


def test_rerank_drops_nothing(model):
    page = ["gone", "sock3", "jeans2", "tee0", "SOCK0", "sock4", "tee2", "sock0", "gone", "jeans2", "tee3"]
    found = model.rerank(page, ["tee0", "lost"], rules=Rules(blocks=[{"ids": ["tee3"]}]), explain=True)
    assert found == ["SOCK0", "sock0", "tee2", "jeans2", "jeans2", "gone", "sock3", "tee0", "sock4", "gone", "tee3"]
    assert [math.isfinite(score) for score in found.scores] == [True] * 5 + [False] * 6
    assert (found.unknown, found.reasons[-1][0].kind) == (["lost", "gone", "gone"], "not_scored")
    assert model.rerank([]) == [] and model.rerank(["gone"], explain=True) == ["gone"]


def test_rerank_knows_the_customer_and_moves_what_is_over_a_cap_back(model):
    assert model.rerank(["tee1", "sock2", "tee0"], user=17850) == ["sock2", "tee0", "tee1"]
    rules = Rules(caps=[{"per": "category", "max": 1}], pins=[{"id": "sock0"}, {"id": "jeans1"}])
    found = model.rerank(["gone", "tee1", "tee0", "jeans0", "sock0"], rules=rules)
    assert found == ["sock0", "tee0", "jeans0", "tee1", "gone"]
