"""The shop, the damage and the verdict of `benchmarks/nights`. Nothing here runs the pipeline."""

import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from nights.damage import CORE, DAMAGES
from nights.project import hit_rate
from nights.shop import HOLIDAY, NEW_SEASON, SALE, Shop
from nights.simulation import schedule
from nights.verdict import Night, faults

GOOD = Night(5, "", True, 0, "published", "", 0.6, None, False, 1, 1)


@pytest.fixture(scope="module")
def shop():
    return Shop(0, sessions_per_day=30, products=120)


def skus(export):
    return {product.sku for product in export.products}


def test_the_seed_alone_decides_a_night(shop):
    shop.export(4)
    shop.fresh_sessions(1, 10)
    again = Shop(0, sessions_per_day=30, products=120)
    assert again.fresh_sessions(2, 10) == shop.fresh_sessions(2, 10)
    assert again.export(2) == shop.export(2)


def test_the_window_rolls_unless_the_log_only_grows(shop):
    growing = Shop(0, sessions_per_day=30, products=120, growing=True)
    assert len({event.time.date() for event in shop.export(3).events}) == 28
    assert len({event.time.date() for event in growing.export(3).events}) == 31


def test_fresh_sessions_hold_only_what_the_nights_catalogue_has_in_stock(shop):
    for night in 1, SALE.start + 2, NEW_SEASON - 1:
        in_stock = {product.sku for product in shop.export(night).products if product.stock}
        sessions = shop.fresh_sessions(night, 300)
        assert {sku for session in sessions for sku in session} <= in_stock < skus(shop.export(night))
        assert all(2 <= len(session) == len(set(session)) for session in sessions)


def test_shoppers_stay_on_a_shelf_far_more_often_than_by_chance(shop):
    shelves = {product.sku: product.category for product in shop.export(1).products}
    stays = [shelves[a] == shelves[b] for session in shop.fresh_sessions(1, 1000) for a, b in pairwise(session)]
    assert 3 / 12 < sum(stays) / len(stays) < 0.45 + 0.55 / 12  # below the rule's share: no product comes twice


def test_the_calendar_has_a_sale_a_new_season_and_a_holiday(shop):
    def visitors(days):
        events = shop.export(days[-1]).events
        by_date = Counter(date for date, _ in {(event.time.date(), event.customer) for event in events})
        return sum(by_date[date] for date in sorted(by_date)[-len(days) :]) / len(days)

    assert visitors(SALE) == pytest.approx(3 * 30, rel=0.2)
    assert visitors(HOLIDAY) < 0.2 * 30
    old = skus(shop.export(NEW_SEASON - 2))
    new = skus(shop.export(NEW_SEASON - 1))
    assert len(old - new) == len(new - old) == len(old) // 3


def test_each_kind_of_damage_gives_other_files_and_leaves_the_shop_whole(shop):
    whole = repr(shop.export(1).events), repr(shop.export(1).products)
    exports = [shop.export(1)]
    for kind, damage in DAMAGES.items():
        if not damage.weights:
            export = damage.export(shop.export(1 - damage.days_late), Random(0))
            assert export not in exports, kind
            exports.append(export)
    assert (repr(shop.export(1).events), repr(shop.export(1).products)) == whole


def test_writing_an_export_replaces_the_photos_of_the_last(shop, tmp_path):
    replace(shop.export(1), photos={"a.png": b"a", "b.png": b"b"}).write(tmp_path)
    replace(shop.export(1), photos={"b.png": b"new"}).write(tmp_path)
    assert {file.name: file.read_bytes() for file in (tmp_path / "photos").iterdir()} == {"b.png": b"new"}


@pytest.mark.parametrize("seed", range(5))
def test_sixty_nights_hold_the_core_damage_and_more_with_a_whole_night_after_each(seed):
    damage = schedule(seed, range(1, 61))
    assert set(damage.values()) > set(CORE)
    assert all(damage.get(night + 1, kind) == kind for night, kind in damage.items())
    assert not {1, NEW_SEASON - 1, NEW_SEASON, 60} & set(damage)
    assert not any(night in damage and night - 1 in damage for night in SALE)
    assert damage != schedule(seed + 1, range(1, 61))


def test_a_hit_is_the_last_item_in_the_shops_own_spelling():
    assert hit_rate([["002"], ["2"], ["001"], []], [["001", "002"]] * 4) == 0.25


@pytest.mark.parametrize(
    ("night", "twin", "fault"),
    [
        ({"hit_rate": 0.571}, {}, None),
        ({"hit_rate": 0.569}, {}, "fell to 0.948"),
        ({"whole": False, "action": "held", "status": 1}, {}, None),
        ({"whole": False, "action": "held"}, {}, "exited with 0"),
        ({"action": "held", "status": 1}, {}, "whole export was not published"),
        ({"action": "unchanged"}, {}, "whole export was not published"),
        ({}, {"action": "held"}, "twin was not published"),
        ({"whole": False, "action": "failed", "status": 1}, {}, None),
        ({"whole": False, "action": "failed", "status": 1, "answers_changed": True}, {}, "changed what is served"),
        ({"whole": False, "action": "crashed", "status": 1}, {}, "traceback"),
    ],
)
def test_the_verdict_names_each_broken_promise(night, twin, fault):
    found = faults(replace(GOOD, **night), replace(GOOD, **twin), strict=True)
    assert [fault in text for text in found] == ([True] if fault else [])
