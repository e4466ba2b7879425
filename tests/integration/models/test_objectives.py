"""The objectives and the gate, in a shop that knows its customers and what they bought."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from lifetime import advance, decision, edit_products, registry, served
from regulars import add_visits, configure_regulars, make_regulars
from shop import IDS, run

from windowshop.models.data.timeline import PURCHASE, TYPES
from windowshop.models.placements.baselines import nothing
from windowshop.models.recommenders.baselines.sknn import Sknn
from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.models.gate.holdout import Reading
from windowshop.pipelines.steps.models.gate.judge import judge_first
from windowshop.pipelines.steps.models.gate.replay import Examples
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = make_regulars(tmp_path_factory.mktemp("first"))
    advance(project)
    return project


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


def held(project):
    return read_table(registry(project).current() / "holdout.parquet")


def spy_on_top(monkeypatch):
    asked, top = [], Sknn.top
    monkeypatch.setattr(Sknn, "top", lambda self, prefixes, *rest: asked.append(prefixes) or top(self, prefixes, *rest))
    return asked


def test_a_held_out_session_is_replayed_with_its_types_and_times_and_only_the_earlier_history(first):
    folder = registry(first).current()
    catalogue = Reading.of(folder).catalogue
    examples = Examples.of(held(first), folder, catalogue, set(IDS), "next")
    [prefixes] = examples.prefixes(np.arange(len(IDS)))
    rows, events, _ = prefixes.context.known()

    log = [line.split(",") for line in (first / "events.csv").read_text().splitlines()[1:]]
    seconds = [np.datetime64(time, "s").astype(float) for _, _, time, _ in log]
    for row, (now, target) in enumerate(zip(prefixes.context.now, examples.targets, strict=True)):
        last = seconds.index(now)
        expected = [
            (line[1], line[3], seconds[at]) for at, line in enumerate(log[: last + 1]) if line[0] == log[last][0]
        ]
        own = events[rows == row]
        assert [
            (IDS[item], TYPES[kind], time) for item, kind, time in zip(*vars(own).values(), strict=True)
        ] == expected
        assert target == log[last + 1][1]
    assert prefixes.context.has_history.any() and not prefixes.context.has_history.all()


@pytest.mark.parametrize("rebuilt", [False, True])
def test_both_models_get_the_same_histories_whatever_their_age_and_salt(project, monkeypatch, rebuilt):
    if rebuilt:
        shutil.rmtree(project / "store/datasets")
        load_dataset(project, "shop").layout.salt.unlink()
    add_visits(project, 4, 200)
    asked = spy_on_top(monkeypatch)
    advance(project)
    assert [row.on for row in decision(project).comparisons] == ["trusted", "new"]
    for theirs, ours in zip(asked[-4:-2], asked[-2:], strict=True):
        assert ours.context.has_history.mean() > 0.5
        assert np.array_equal(ours.context.known().events.times, theirs.context.known().events.times)
    _, events, in_session = asked[-1].context.known()
    assert events.times[~in_session].max() > np.datetime64("2024-04-01", "s").astype(float)


@pytest.mark.parametrize("change", ["older format", "forgotten", "no histories"])
def test_the_gate_does_without_what_a_holdout_lacks(project, change):
    folder, table = registry(project).current(), held(project)
    if change == "older format":
        table = table.select(["time", "hash", "items", "own"])
    elif change == "forgotten":
        table = table.drop_columns("customer").append_column("customer", pa.nulls(len(table), pa.int64()))
    else:
        (folder / "histories.safetensors").unlink()
    catalogue = Reading.of(folder).catalogue
    whole, lacking = (Examples.of(one, folder, catalogue, set(IDS), "next") for one in (held(project), table))
    [prefixes] = lacking.prefixes(np.arange(len(IDS)))
    assert lacking.targets == whole.targets and not (prefixes.context and prefixes.context.has_history.any())
    sessions = table["items"].to_pylist()
    seen = [[IDS[item] for item in one.without_repeats().items] for one in prefixes.chunks(1)]
    assert seen == [items[:place] for items in sessions for place in range(1, len(items))]


def test_a_first_model_that_loses_to_best_sellers_is_told_of_spop_only_if_that_is_missing(first, monkeypatch):
    monkeypatch.setattr(Sknn, "top", lambda self, prefixes, k, allowed: nothing(len(prefixes), k))
    folder = registry(first).current()
    assert judge_first(folder, ["sknn"]).reason.endswith("Supply more events, or add spop to `models`.")
    assert judge_first(folder, ["sknn", "spop"]).reason.endswith("Supply more events.")


def test_rules_that_hide_what_shoppers_want_do_not_sway_the_gate(project):
    shutil.copytree(project, ruled := project.with_name("ruled"))
    configure_regulars(ruled, rules={"blocks": [{"ids": IDS[:18]}], "pins": [{"id": "023"}]})
    for shop in project, ruled:
        add_visits(shop, 4, 100)
        advance(shop)
    assert served(ruled).recommend(["002"])[0] == "023"
    assert decision(ruled).comparisons == decision(project).comparisons != []


def test_revenue_weighs_the_training_the_refit_and_the_gate_even_on_sessions_held_out_before(project, monkeypatch):
    live, trusted = served(project), held(project).to_pylist()
    fitted, fit = [], Sknn.fit
    monkeypatch.setattr(Sknn, "fit", lambda self, sessions, *a, **k: fitted.append(sessions) or fit(self, sessions))
    configure_regulars(project, objective="revenue")
    assert advance(project) == 1 and len(fitted) == 2
    for sessions in fitted:
        examples = sessions.examples()
        assert np.array_equal(examples.weights, 5 + examples.targets) and len(examples) < len(sessions.items) - len(
            sessions
        )

    gains, prices = [], []
    for session in trusted:
        bought = {IDS[event["item"]] for event in session["events"] if event["type"] == PURCHASE}
        for place, target in enumerate(session["items"]):
            if place and target in bought:
                found = live.recommend(session["items"][:place])
                gains.append(1 / np.log2(found.index(target) + 2) if target in found else 0)
                prices.append(5 + int(target))
    [comparison] = decision(project).comparisons
    assert comparison.theirs == pytest.approx(np.average(gains, weights=prices)) and "revenue" in comparison.metric
    assert all(any(session["revenue"]) for session in held(project).to_pylist() if session["own"])

    edit_products(project, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    assert advance(project) == 0
    edit_products(project, lambda rows: [[*rows[0][:3], 99], *rows[1:]])
    assert advance(project) == 1


def test_a_run_reports_the_objective_and_each_placement(project):
    configure_regulars(project, objective="purchases")
    summary = run(project)
    record = summary["models"]["sknn"]
    assert summary["objective"] == record["objective"] == "purchases"
    assert record["examples"] == 2 * 30 and {"new shoppers", "returning shoppers"} <= record["slices"].keys()
    assert {row["placement"] for row in record["placements"]} == {"next", "for_you", "together", "similar", "trending"}
    assert record["placements"][0]["value"] == pytest.approx(record["hit@20"])
    page = (load_dataset(project, "shop").layout.folder / "report.html").read_text()
    assert "The objective is <b>purchases</b>" in page and "Bought together" in page


def test_a_protocol_that_knows_no_types_refuses_to_take_views_for_purchases(project):
    configure_regulars(project, objective="purchases", protocol="srgnn", test_days=3)
    with pytest.raises(DataError, match="does not tell purchases from other events"):
        advance(project)
