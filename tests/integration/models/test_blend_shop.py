"""The default model, with its default settings, through the life of a shop of 200 sessions."""

import csv
import shutil

import numpy as np
import pytest
import standins
from bs4 import BeautifulSoup
from lifetime import add_sessions, advance, decision, edit_products, served
from service import serving
from shop import IDS, configure, make_shop, run, windowshop, write_csv
from stepwise import stand_ins

from windowshop.models.filters import Filters
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.models.trials import read_split


@pytest.fixture(scope="module")
def keys(weights):
    return {"features": stand_ins(weights), "models": ["blend", "spop"]}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, keys):
    project = make_shop(tmp_path_factory.mktemp("blend"), **keys)
    return project, run(project)


@pytest.fixture
def project(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "shop")


def page(project):
    return BeautifulSoup((project / "store/datasets/shop/report.html").read_text(encoding="utf-8"), "html.parser")


def test_it_learns_the_shelves_and_the_shop_is_told_that_its_data_is_thin(first_run):
    project, summary = first_run
    assert summary["published"] == "blend" and summary["models"]["blend"]["hit@10"] > 0.9
    assert any("too thin for the figures to mean much" in warning for warning in summary["warnings"])
    assert summary["report"] == str(project / "store/datasets/shop/report.html")
    assert "Too little data to be sure" in page(project).select_one(".headline").text
    assert "Often follows this product." in page(project).select_one("#explorer-data").text


def test_hidden_items_are_unseen_targets_and_the_served_model_knows_them_all(first_run, project, keys):
    configure(project, **keys, hide_items=0.3)
    summary, split = run(project), read_split(load_config(project)["shop"])
    hidden = np.flatnonzero(split.train.counts(len(IDS))[:-1] == 0)  # the last is never bought
    assert "unseen target" not in first_run[1]["models"]["blend"]["slices"]
    unseen = summary["models"]["blend"]["slices"]["unseen target"]
    assert unseen["examples"] == np.isin(split.test.examples().targets, hidden).sum() > 0

    model = served(project, "blend")
    assert model.counts.sum() == 600 and model.recommender.generator.retriever["seen"][:-1].all()
    for item in hidden:
        neighbour = next(other for other in range(item // 6 * 6, 24) if other != item)
        assert IDS[item] in model.recommend([IDS[neighbour]], 10)


def test_products_join_and_leave_without_training_and_new_sessions_pass_the_gate(project):
    edit_products(project, lambda rows: [["00", "green boot", "boot", 7], *rows[:3], *rows[4:]])
    standins.photo(2).save(project / "photos/00.jpg")  # a twin of 002
    assert advance(project) == 0
    found = served(project).recommend(["002"], 100, explain=True)
    assert sorted(found) == sorted({"00", *IDS} - {"002", "003"})
    assert {"looks_like", "reads_like"} == {reason.kind for reason in found.reasons[found.index("00")]}

    add_sessions(project, 4, 70, shelf=lambda session: IDS[session % 2 :: 6])  # tastes have changed
    summary = run(project)
    assert summary["computed"]["models"] == 1 and summary["training"].startswith("Carried blend/")
    assert (decision(project).action, decision(project).comparisons[-1].on) == ("published", "new")
    assert "has since been carried on to 2024-04-04" in page(project).text
    assert "carried on, not tested" in page(project).select_one("#runs tbody tr").text


def test_the_report_measures_each_input(project):
    assert windowshop(project, "report", "--ablate").stderr.count("training blend without") == 5
    assert len(page(project).select("#modalities tbody tr")) == 5 and "not measured" not in page(project).text


@pytest.mark.parametrize("shortlist", [3, 100])
def test_k_items_come_back_under_any_filter_that_leaves_as_many(first_run, shortlist):
    model, random = served(first_run[0]), np.random.default_rng(0)
    model.recommender.settings = model.recommender.settings.model_copy(update={"shortlist": shortlist})
    for size in 0, 1, 2, 5, 8, 24:
        allow, session = (random.choice(IDS, count, replace=False).tolist() for count in (size, 2))
        found, left = model.recommend(session, 5, filters=Filters(allow=allow), explain=True), {*allow} - {*session}
        assert {*found} <= left and len({*found}) == len(found.reasons) == min(5, len(left))


def test_it_is_served_with_filters_and_reasons(first_run):
    query = {"items": ["007"], "k": 3, "filters": {"categories": ["scarf"], "max_price": 14}, "explain": True}
    with serving(first_run[0]) as client:
        answer = client.post("/recommend", json=query).json()
    assert (answer["model"], sorted(answer["items"])) == ("blend", ["006", "008", "009"])
    assert all(reasons[0]["item_id"] == "007" for reasons in answer["reasons"])


def test_a_shop_that_is_sold_out_still_publishes(tmp_path):
    project = make_shop(tmp_path, models=["blend"], items={"in_stock": "stock"})
    header, *rows = csv.reader((project / "products.csv").read_text().splitlines())
    write_csv(project / "products.csv", [[*header, "stock"], *([*row, 0] for row in rows)])
    run(project)
    assert served(project).recommend(["002"]) == []
    assert len(served(project).recommend(["002"], filters=Filters(in_stock_only=False))) == 20
