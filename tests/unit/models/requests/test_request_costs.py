import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from outfitter import saved_in

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.ids import Rows
from windowshop.models.filters import Filters
from windowshop.models.recommenders.baselines.spop import SPop
from windowshop.models.rules import Rules
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SPopSettings

ITEMS = 100_000
RULES = {
    "pins": [{"id": "70"}],
    "boosts": [{"ids": ["9"], "factor": 2}],
    "blocks": [{"ids": ["3"]}],
    "caps": [{"per": "category", "max": 2}],
}


class FirstRows(SPop):
    """It takes no time itself, and keeps the mask that it was given."""

    def top(self, prefixes, k, allowed=None):
        self.given = allowed
        return np.arange(k)[None], -np.arange(k, dtype=float)[None]


@pytest.fixture(scope="module")
def model():
    rows = np.arange(ITEMS)
    catalogue = Catalogue.of(list(map(str, range(ITEMS))))
    listing = {"price": rows + 1.0, "in_stock": rows != 50, "category_name": (rows % 30).astype(str)}
    catalogue.listing.update({name: pa.chunked_array([values]) for name, values in listing.items()})
    return SavedModel("first", FirstRows(SPopSettings(), catalogue, repeats=False), ITEMS - rows, {})


def test_ids_are_found_as_the_catalogue_finds_them():
    ids = ["", "é", "a\0", "😀", *map(str, range(500))]
    catalogue = Catalogue.of(ids)
    catalogue.listing["aliases"] = pa.chunked_array([[["7", "x"], *[[]] * (len(ids) - 1)]])
    rows = Rows(*catalogue.every_id)
    asked = [*ids, "x", "a", "e", "500"]
    assert rows.find(asked) == rows_in(catalogue, asked).tolist() and rows["7"] == 0
    assert set(rows) == {*ids, "x"} and len(rows) == len(ids) + 1 and "\ud800" not in rows


def test_equal_filters_give_the_recommender_one_read_only_mask(model):
    masks = []
    for filters in None, Filters(max_price=900), Filters(exclude={"4"}), None, Filters(max_price=900):
        model.recommend(["1"], filters=filters)
        masks.append(model.recommender.given)
    assert masks[0] is masks[3] and masks[1] is masks[4] and not masks[0].flags.writeable
    assert [int(mask.sum()) for mask in masks[:3]] == [ITEMS - 1, 899, ITEMS - 2]
    model.recommend(["1"], filters=Filters(in_stock_only=False))
    assert model.recommender.given is None


@pytest.mark.parametrize("placement", ["next", "trending"])
@pytest.mark.parametrize("rules", [{}, RULES])
def test_a_repeated_request_makes_no_array_of_the_catalogues_size(model, placement, rules):
    def ask():
        return model.recommend(["1", "2"], placement=placement, filters=Filters(max_price=900), rules=Rules(**rules))

    first = ask()
    tracemalloc.start()
    again = ask()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(first) == 20 and again == first and peak < ITEMS / 2


def test_a_model_that_has_answered_can_be_pickled(tmp_path):
    model = saved_in(tmp_path)
    found = model.recommend(["tee0"], user="ann")
    assert pickle.loads(pickle.dumps(model)).recommend(["tee0"], user="ann") == found
