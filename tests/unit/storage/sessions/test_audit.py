import random

import pytest
from split_data import build, filler, visit

from windowshop.storage.sessions import audit as audit_module
from windowshop.storage.sessions.audit import audit
from windowshop.storage.store.layout import Layout


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path, "shop")


def findings(layout, sessions, pause=1, **settings):
    events = [event for day, items in enumerate(sessions) for event in visit("u", map(str, items), day, pause=pause)]
    build(layout, events, **settings)
    return {finding.name: finding for finding in audit(layout)}


def suspicious(found):
    return {name for name, finding in found.items() if finding.suspicious}


def random_baskets(seed, count=500):
    rng = random.Random(seed)
    return [rng.sample(range(40), rng.randint(2, 7)) for _ in range(count)]


def test_shares_of_a_small_split(layout):
    found = findings(layout, ["ab"] * 4 + ["cd", "ab", "abab", "ba"], repeats="keep", split="4:1:3")
    assert {name: finding.value for name, finding in found.items()} == pytest.approx(
        {"repeated_targets": 2 / 5, "tied_times": 0, "global_order": 0, "duplicated_sessions": 1 / 3}
    )
    assert not suspicious(found)


def test_the_smallest_split_can_be_audited(layout):
    build(layout, filler())
    assert not any(finding.suspicious for finding in audit(layout))


@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_file_leaks_only_where_its_order_is_kept(layout, seed):
    ranks = random.Random(seed).sample(range(40), 40)  # unrelated to the IDs
    baskets = [sorted(basket, key=ranks.__getitem__) for basket in random_baskets(seed)]
    kept = findings(layout, baskets, pause=0, protocol="srgnn", split="7:2:1")
    assert suspicious(kept) == {"global_order", "tied_times"}
    assert kept["global_order"].value == 1

    hashed = findings(layout, baskets, pause=0)
    assert not suspicious(hashed)
    assert hashed["tied_times"].value == 1
    assert hashed["global_order"].value < 0.1


def test_habits_that_go_round_are_no_global_order(layout):
    walks = [[(start + step) % 40 for step in range(3)] for start in range(400)]
    assert findings(layout, walks)["global_order"].value == 0


def test_a_sample_finds_the_order_too(layout, monkeypatch):
    monkeypatch.setattr(audit_module, "SAMPLE_EVENTS", 1000)
    assert suspicious(findings(layout, map(sorted, random_baskets(0)))) == {"global_order"}


def test_rows_for_each_unit_are_found(layout):
    units = [[item for item in basket for _ in range(3)] for basket in random_baskets(0)]
    assert suspicious(findings(layout, units, repeats="keep")) == {"repeated_targets"}


def test_an_export_loaded_twice_is_found(layout):
    found = findings(layout, random_baskets(0) * 2)
    assert suspicious(found) == {"duplicated_sessions"}
    assert found["duplicated_sessions"].value == 1


def test_a_tiny_catalogue_repeats_sessions_by_chance(layout):
    rng = random.Random(0)
    found = findings(layout, [rng.sample(range(5), rng.choice([2, 5])) for _ in range(1000)])
    assert found["duplicated_sessions"].value > 0.9
    assert not suspicious(found)
