"""Nights that carry the live model on, and what makes a night train from nothing."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
from lifetime import add_sessions, advance, decision, edit_products, registry, served
from pair_counter import PairCounter
from shop import IDS, configure, make_shop, windowshop, write_csv

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.report.evidence import gather
from windowshop.pipelines.steps.models.gate.holdout import HOLDOUT
from windowshop.pipelines.steps.models.plan import present_plan
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.storage.store.disk import read_table

KEYS = {"models": ["spop", "pairs"], "plugins": {"pairs": "pair_counter:PairCounter"}}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("first"), **KEYS)
    add_sessions(project, 4, 400)
    PairCounter.fits = 0
    assert (advance(project), PairCounter.fits) == (2, 1)
    assert why(project) == "Trained from nothing, because no model is live yet."
    return project


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


def why(project):
    return present_plan(load_dataset(project, "shop")).reason


def record(project):
    return ModelRecord.of(registry(project).current())


def edit_events(project, change):
    header, *rows = (line.split(",") for line in (project / "events.csv").read_text().splitlines())
    write_csv(project / "events.csv", [header, *change(rows)])


def held_out(project):
    return read_table(registry(project).current() / HOLDOUT)


def untaught(project):
    """The pairs of the export that the live model has neither learned nor held out; below 0 if it learned one twice."""
    model = served(project)
    rows = model.listing.rows
    pairs = -model.recommender.pairs
    events = [line.split(",") for line in (project / "events.csv").read_text().splitlines()[1:]]
    for before, after in pairwise(events):
        pairs[rows[before[1]], rows[after[1]]] += before[0] == after[0]
    for items in held_out(project)["items"].to_pylist():
        np.subtract.at(pairs, ([rows[item] for item in items[:-1]], [rows[item] for item in items[1:]]), 1)
    return pairs


def test_each_session_is_learned_once_in_the_models_own_rows_while_the_figures_stay(project):
    before, tested = served(project), record(project)
    spop = registry(project).current("spop")
    edit_products(project, lambda rows: [["00", "green apron", "apron", 7], *rows])  # the first item and category
    write_csv(project / "events.csv", [["late", item, f"2024-03-02 03:0{at}"] for at, item in enumerate(IDS[:2])], "a")
    for month in 5, 6:
        held = held_out(project)["time"].to_pylist()
        add_sessions(project, month, 100, lambda session: ["00", *IDS[session % 4 * 6 :][:5]])
        assert advance(project) == 1 and why(project).startswith("Carried pairs/")
        assert decision(project).action == "published" and not untaught(project).any()
        assert [one.on for one in decision(project).comparisons] == ["trusted", "new"]
    assert {*held} - {*held_out(project)["time"].to_pylist()}  # and so they were learned
    assert advance(project) == 0

    model, carried = served(project), record(project)
    old, new = before.recommender.catalogue, model.recommender.catalogue
    assert new.ids == [*old.ids, "00"] and new.categories.tolist() == [*old.categories, old.categories.max() + 1]
    assert (new.price_levels[:-1] == old.price_levels).all() and model.counts[-1] > 0
    history = model.histories.of(["late"])[0]
    assert [new.ids[item] for item in history.items] == IDS[:2]
    assert (carried.test, carried.split, carried.tested) == (tested.test, tested.split, tested.tested)
    assert (carried.carried_on.days, carried.carried_on.sessions, carried.until[:10]) == (10, 201, "2024-06-05")
    assert registry(project).current("spop").name[:16] == spop.name[:16]

    windowshop(project, "gc", "--keep", 1)
    note = (
        f"The figures come from the fit of {tested.tested.version} on sessions up to 2024-04-11, tested on those from "
        "2024-04-18 to 2024-04-20. The model has since been carried on to 2024-06-05, and was not tested again."
    )
    assert note in windowshop(project, "status").stdout
    data = load_dataset(project, "shop")
    evidence = gather(data)
    assert evidence.earlier.split.hash == tested.split and evidence.models["pairs"][0].key == tested.trial
    evidence = gather(data.with_run(seeds=2))  # no model is compared across splits
    assert not evidence.earlier and len({len(trial.ranks) for own in evidence.models.values() for trial in own}) == 1


def test_a_rolling_export_carries_on_and_a_session_that_has_grown_is_never_held_out(project):
    edit_events(project, lambda rows: rows[60:])
    late = [[f"m4-{session}", "023", f"2024-04-20 {session % 20:02}:05:00"] for session in range(380, 400)]
    write_csv(project / "events.csv", late, "a")
    add_sessions(project, 5, 40)
    assert advance(project) == 1 and decision(project).action == "published"
    assert not any("023" in items for items in held_out(project)["items"].to_pylist())
    assert served(project).recommender.pairs[:, 23].sum() == 20


def group_three(project):
    header, *rows = (line.split(",") for line in (project / "products.csv").read_text().splitlines())
    write_csv(project / "products.csv", [[*header, "family"], *([*row, max(row[0], "002")] for row in rows)])
    configure(project, **KEYS, items={"group": "family"})


CAUSES = {
    "`carry_on_days` (1)": lambda project: configure(project, **KEYS, carry_on_days=1),
    "the config has changed": lambda project: configure(project, **KEYS, seed=1),
    "`refit` asked": lambda project: windowshop(project, "refit"),
    "was forgotten": lambda project: windowshop(project, "forget", "u7"),
    "of the earlier sessions": lambda project: edit_events(project, lambda rows: rows[:300] + rows[420:]),
    "more than half as many": lambda project: edit_events(project, lambda rows: rows[1000:]),
    "grouped otherwise": group_three,
    "most products have": lambda project: edit_products(
        project, lambda rows: [[a, b, c * 2, d] for a, b, c, d in rows]
    ),
    "is missing": lambda project: shutil.rmtree(registry(project).current("spop")),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_what_carrying_on_cannot_follow_trains_every_model_from_nothing(project, cause):
    CAUSES[cause](project)
    add_sessions(project, 5, 50)
    assert advance(project) == 2 and cause in why(project)
    assert not ModelRecord.of(registry(project).current("pairs")).carried_on


def test_a_flood_does_not_cost_the_gate_its_trusted_sessions(project):
    trusted = len(held_out(project))
    for month in 5, 6, 7:
        add_sessions(project, month, 500)
    advance(project)
    assert decision(project).comparisons[0].sessions == trusted


def test_after_a_night_that_was_turned_away_the_next_trains_from_nothing(project, monkeypatch):
    monkeypatch.setattr(PairCounter, "spoil", True)
    add_sessions(project, 5, 40)
    assert advance(project) == 1 and decision(project).action == "turned away"
    spoiled = decision(project).version
    assert advance(project) == 0
    add_sessions(project, 6, 40)
    assert advance(project) == 2 and "the last run's model is not the live one" in why(project)
    assert decision(project).action == "published"
    assert (
        "The gate had turned this version away. It is worse" in windowshop(project, "rollback", "--to", spoiled).stdout
    )
    assert json.loads(windowshop(project, "status", "--json").stdout)["datasets"]["shop"]["versions"][spoiled][
        "carried_on"
    ]


def test_a_night_that_was_stopped_is_carried_on_by_the_next(project, monkeypatch):
    add_sessions(project, 5, 40)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(PairCounter, "carried_on", lambda *_: 1 / 0)
        advance(project)
    add_sessions(project, 6, 40)
    assert advance(project) == 1 and not untaught(project).any()
