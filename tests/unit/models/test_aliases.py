"""A saved model whose products have several IDs, categories and attributes, and whose catalogue changes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from windowshop.models import load
from windowshop.models.data.catalogue import Catalogue, grown
from windowshop.models.data.sessions import Sessions
from windowshop.models.data.succession import follow
from windowshop.models.errors import ModelError
from windowshop.models.filters import Filters
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Reason
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SknnSettings
from windowshop.storage.schemas import LISTING


def product(item, *aliases, offered=True, categories=(), **attributes):
    """It is shown as its first alias."""
    pairs = [{"name": name, "value": value} for name, values in attributes.items() for value in values.split("|")]
    return dict(zip(LISTING.names, (item, offered, [*aliases, item][0], aliases, categories, pairs, None), strict=True))


def catalogue(*products):
    table = pa.Table.from_pylist(products, LISTING)
    zeros = pa.array(np.zeros(len(table), dtype=np.int64))
    return Catalogue.from_arrow(table.append_column("price_level", zeros).append_column("category", zeros))


def trained(items, sessions, repeats=False):
    sessions = Sessions.of([[items.ids.index(item) for item in session.split()] for session in sessions])
    model = create(SknnSettings(), items, repeats=repeats)
    model.fit(sessions)
    return SavedModel("sknn", model, sessions.counts(len(items)), {})


def following(model, *products):
    items = follow(model.recommender.catalogue, catalogue(*products), model.counts)
    return replace(model, recommender=model.recommender.with_catalogue(items), counts=grown(model.counts, len(items)))


GLOVE = product("glove", "G-M", "G-S", "4006381", categories=["Wear > Hands", "Gifts"], Brand="Fjell", Hue="Red|Blue")
HAT = product("hat", "H-1", "H-2", categories=["Wear > Heads > Wool"], Brand="Fjell", Hue="Green")
POT = product("pot", categories=["Home > Pots > Steel"], Brand="Acme  & Co", Hue="red")
CUP = product("cup", categories=["Gifts > Home"])
FEE = product("fee", "POST", offered=False, categories=["Home"])
SESSIONS = ["glove hat fee"] * 3 + ["pot cup fee"] * 2 + ["glove pot"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    trained(catalogue(GLOVE, HAT, POT, CUP, FEE), SESSIONS).save(folder)
    return load(folder)


def in_each_way(model, session, **filters):
    found = model.recommend(session, filters=Filters(**filters))
    events = pa.table({"session_id": ["a"] * len(session), "item_id": session})
    table, unknown = model.recommend_many(events, filters=Filters(**filters))
    assert (table["item_id"].to_pylist(), table["score"].to_pylist(), unknown) == (found, found.scores, found.unknown)
    return found


@pytest.mark.parametrize("item", ["glove", "G-M", "G-S", "4006381"])
def test_any_id_means_the_product_which_is_not_recommended_for_itself(model, item):
    found = in_each_way(model, [item])
    assert (found, found.unknown) == (["H-1", "pot", "cup"], [])
    assert in_each_way(model, ["hat"], exclude=[item]) == ["pot", "cup"]


def test_a_fee_is_understood_and_never_offered(model):
    assert in_each_way(model, ["POST", "what"]).unknown == ["what"]
    assert set(model.recommend([])) == {"G-M", "H-1", "pot", "cup"}
    assert in_each_way(model, ["pot"], allow=["POST", "fee"]) == []


@pytest.mark.parametrize(("repeats", "expected"), [(False, [0, 2]), (True, [0, 2, 0])])
def test_variants_count_as_training_counts_them(monkeypatch, repeats, expected):
    model = trained(catalogue(GLOVE, HAT, POT, CUP, FEE), SESSIONS, repeats)
    top, asked = model.recommender.top, []
    monkeypatch.setattr(model.recommender, "top", lambda some, *rest: asked.append(some.items) or top(some, *rest))
    in_each_way(model, ["G-S", "pot", "G-M"])
    assert [items.tolist() for items in asked] == [expected] * 2


@pytest.mark.parametrize(
    ("allow", "expected"),
    [(["H-2", "glove"], {"H-2", "glove"}), (["G-S", "G-M", "4006381"], {"G-M"}), (["hat", "H-2", "what"], {"H-2"})],
)
def test_allowed_products_come_once_and_as_they_were_spelled(model, allow, expected):
    for session in ["cup"], ["what"]:
        assert sorted(in_each_way(model, session, allow=allow)) == sorted(expected)


def test_a_reason_names_the_shown_variant(model, monkeypatch):
    monkeypatch.setattr(model.recommender, "reasons", lambda prefixes, items: [[[Reason("often_follows", 0)]]])
    assert model.recommend(["G-S"], 1, explain=True).reasons[0][0].text == "Often follows G-M."


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"categories": ["Home"]}, "cup pot"),
        ({"categories": ["gifts"]}, "G-M cup"),
        ({"categories": ["HOME>pots "]}, "pot"),
        ({"categories": ["Heads  >  Wool", "Steel"]}, "H-1 pot"),
        ({"attributes": {"brand": ["FJELL"]}}, "G-M H-1"),
        ({"attributes": {"Brand": ["acme & co", "Fjell"], "Hue": ["Red"]}}, "G-M pot"),
        ({"attributes": {"Hue": ["blue"], "hue": ["green"]}}, "G-M H-1"),
        ({"attributes": {"Brand": ["Red"]}}, ""),
        ({"attributes": {"Hue": ["red"]}, "categories": ["Wear"]}, "G-M"),
    ],
)
def test_categories_and_attributes(model, filters, expected):
    assert sorted(in_each_way(model, ["fee"], **filters)) == expected.split()


@pytest.mark.parametrize("name", ["Home > Po", "Home > Steel", "Pots > Home", "Hands > Gifts", ">"])
def test_only_whole_consecutive_levels_are_a_category(model, name):
    with pytest.raises(ModelError, match="No item has the category"):
        model.recommend([], filters=Filters(categories=[name]))


def test_a_single_category_name_is_a_path_too():
    names = {"category_name": pa.chunked_array([["Home > Pots, Gifts", None, "Home"]])}
    model = trained(replace(Catalogue.of(["a", "b", "c"]), listing=names), ["a b c"])
    assert model.recommend([], filters=Filters(categories=["home"])) == ["a", "c"]
    assert model.recommend([], filters=Filters(categories=["Home > Pots, Gifts"])) == ["a"]
    with pytest.raises(ModelError, match=r"`items\.attributes`"):
        model.recommend([], filters=Filters(attributes={"Brand": ["Acme"]}))


def test_an_unknown_attribute_is_refused_with_the_known_ones(model):
    with pytest.raises(ModelError, match=r"'Size'\. The model knows 'brand', 'hue'\..*`items\.attributes`"):
        model.recommend([], filters=Filters(attributes={"Size": ["S"]}))


def test_equal_filters_are_one_key():
    given = {"a": ["1", "2"], "b": ["3"]}, {"b": ["3"], "a": ["2", "1"]}, {"a": ["1"], "b": ["2", "3"]}
    assert len({Filters(attributes=attributes) for attributes in given}) == 2


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames_are_taken(model, library):
    module = pytest.importorskip(library)
    columns = {"session_id": ["a", "b", "a"], "item_id": ["G-S", "what", "pot"]}
    frame = module.DataFrame(columns)
    coded = frame.astype("category") if library == "pandas" else frame.cast(module.Categorical)
    table, unknown = model.recommend_many(pa.table(columns))
    for events in frame, coded:
        found = model.recommend_many(events)
        assert (found[0].to_pylist(), found[1]) == (table.to_pylist(), unknown)
    with pytest.raises(ModelError, match="pandas or Polars"):
        model.recommend_many("sessions.parquet")


def test_another_variant_is_shown_without_training_and_the_old_one_is_still_understood(model):
    later = following(model, product("glove", "G-S"), HAT, POT, CUP, FEE)
    assert later.recommend(["hat"], 1) == ["G-S"]
    assert later.recommend(["G-M"]) == ["H-1", "pot", "cup"]


def test_a_withdrawn_product_keeps_the_aliases_that_no_other_has_taken(model):
    left_in_events = product("G-S", offered=False)
    later = following(model, left_in_events, product("hat", "H-1"), POT, CUP, FEE)
    later = following(later, left_in_events, product("hat", "H-1", "4006381"), POT, CUP, FEE)
    assert "glove" not in later.recommend([]) and len(later.recommend([])) == 3
    assert later.recommend(["4006381"]) == ["pot", "cup"]


def test_a_withdrawn_product_answers_for_its_aliases_as_it_did(model):
    later = following(model, product("G-S", offered=False), HAT, POT, CUP, FEE)
    for item in "G-S", "G-M":
        assert later.recommend([item]).scores == model.recommend([item]).scores


def test_merged_rows_are_one_product_that_keeps_what_was_learned_and_can_be_parted_again():
    ids = ["glove", "G-S", "G-M", "hat", "pot", "cup"]
    old = trained(Catalogue.of(ids), ["G-S hat"] * 3 + ["G-M G-S"] + ["pot cup"] * 5)
    merged = following(old, GLOVE, HAT, POT, CUP)
    for item in "glove", "G-S", "G-M", "4006381":
        assert in_each_way(merged, [item]) == ["H-1", "pot", "cup"]
    assert merged.recommend(["H-2"]) == ["G-M", "pot", "cup"]
    parted = following(merged, *map(product, ids))
    assert parted.recommend_each([[item] for item in ids]) == old.recommend_each([[item] for item in ids])


def test_a_product_whose_id_has_changed_keeps_its_row(model):
    later = following(model, product("G-M", "G-S"), HAT, POT, CUP, FEE)
    assert later.recommend(["glove"]) == later.recommend(["G-M"]) == ["H-1", "pot", "cup"]
    assert later.recommend(["hat"], 1) == ["G-S"]
