"""Whatever an export has lost, what is live stays, and the next whole export goes live by itself."""

import json
import shutil

import pytest
from lifetime import add_sessions, advance, decision, edit_products, registry, released_project, served
from shop import IDS, make_shop, run, windowshop, write_csv
from stepwise import stand_ins

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.models.publishing import held_back


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("first"), models=["sknn"], items={"in_stock": "stock"})
    header, *rows = (line.split(",") for line in (project / "products.csv").read_text().splitlines())
    write_csv(project / "products.csv", [[*header, "stock"], *([*row, 5] for row in rows)])
    advance(project)
    return project


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


def answers(project):
    return served(project).recommend_each([[], ["002"], ["007", "008"], ["020"]], 100)


def held(project):
    return " ".join(held_back(load_dataset(project, "shop")))


def edit_events(project, change):
    header, *rows = (line.split(",") for line in (project / "events.csv").read_text().splitlines())
    write_csv(project / "events.csv", [header, *change(rows)])


def column(place, change):
    return lambda rows: [[*row[:place], change(row[place]), *row[place + 1 :]] for row in rows]


def a_third(place, reverse=False):
    return lambda rows: sorted(rows, key=lambda row: row[place], reverse=reverse)[: len(rows) // 3]


def crawled(rows):
    """Without cookies, from each product to the same place on the next shelves."""
    visits = ((session, step) for session in range(1500) for step in range(3))
    time = "2024-04-02 {:02}:{:02}:{:02}".format
    return rows + [[f"bot{n}", IDS[(n + 6 * step) % 24], time(n // 100, n % 60, step)] for n, step in visits]


DAMAGE = {
    "cut by product": (edit_events, a_third(1), "All events of 1"),
    "cut by customer": (edit_events, a_third(0), "Sessions have vanished"),
    "cut newest first": (edit_events, a_third(2, reverse=True), "Sessions have vanished"),
    "an hour off": (
        edit_events,
        column(2, lambda time: f"{time[:11]}{int(time[11:13]) + 1:02}{time[13:]}"),
        "other items",
    ),
    "a crawler": (edit_events, crawled, "trusted sessions"),
    "no stock": (edit_products, column(4, lambda stock: 0), "are out of stock"),
    "a quarter": (edit_products, lambda rows: rows[:6], "no longer in the catalogue"),
    "a third renamed": (edit_products, lambda rows: column(0, "SKU-{}".format)(rows[2:10]) + rows[10:], "no longer"),
    "no zeros": (edit_products, column(0, lambda item: str(int(item))), "000 has become 0"),
    "no prices": (edit_products, column(3, lambda price: ""), "0 have a price"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_export_is_held_back_and_the_next_whole_one_goes_live(first, project, tmp_path, kind):
    edit, change, words = DAMAGE[kind]
    edit_events(
        project, lambda rows: rows + [[f"v{user}", item, f"2024-03-21{time[10:]}"] for user, item, time in rows[:30]]
    )
    whole = shutil.copytree(project, tmp_path / "whole", ignore=shutil.ignore_patterns("store"))
    edit(project, change)
    advance(project)
    assert answers(project) == answers(first) and words in held(project) and "`windowshop publish`" in held(project)

    shutil.copytree(whole, project, dirs_exist_ok=True)
    advance(project)
    assert not held(project) and decision(project).action == "published" and served(project).counts.sum() == 630


@pytest.mark.parametrize("kind", ["no stock", "a quarter", "no zeros"])
def test_a_held_catalogue_can_be_accepted_and_a_rollback_brings_the_old_one_back_for_good(first, project, kind):
    edit_products(project, DAMAGE[kind][1])
    result = windowshop(project, "run", "--strict", "--json", ok=False)
    summary = json.loads(result.stdout)["datasets"]["shop"]
    assert result.exit_code == 3 and any("catalogue is held back" in warning for warning in summary["warnings"])
    windowshop(project, "publish")
    assert answers(project) != answers(first) and not held(project)
    windowshop(project, "rollback")
    assert answers(project) == answers(first)
    advance(project)
    assert answers(project) == answers(first)


def test_a_new_season_a_sale_and_a_rolling_window_pass(project):
    new = [[f"new{number}", f"new thing {number}", "boot", 9, 5] for number in range(8)]
    edit_products(project, lambda rows: column(3, lambda price: int(price) / 2)(rows[8:]) + new)
    edit_events(project, lambda rows: rows[150:])
    add_sessions(project, 4, 20)
    advance(project)
    assert not held(project) and {*answers(project)[0]} == {*IDS[8:], *(row[0] for row in new)}


def test_products_that_are_withdrawn_for_good_go_once_nobody_chooses_them(project):
    edit_products(project, lambda rows: rows[12:])
    advance(project)
    assert "no longer in the catalogue" in held(project)
    add_sessions(project, 4, 60, shelf=lambda session: IDS[12 + session % 2 * 6 :][:5])
    assert not run(project)["held"] and sorted(answers(project)[0]) == IDS[12:]


def visit_across_shelves(project, days, sessions):
    visits = ((day, n, step) for day in range(1, days + 1) for n in range(sessions) for step in range(3))
    time = "2024-04-{:02} {:02}:{:02}:{:02}".format
    rows = [[f"{day}-{n}", IDS[(n + 6 * step) % 24], time(day, n // 60, n % 60, step)] for day, n, step in visits]
    write_csv(project / "events.csv", rows, "a")


@pytest.mark.parametrize(
    ("days", "sessions", "words"),
    [(3, 100, "It is worse than"), (12, 100, "Shoppers have changed"), (12, 1000, "It is worse than")],
)
def test_a_change_of_shoppers_overrules_the_trusted_sessions_after_a_week_and_a_crawler_on_top_of_them_never(
    tmp_path, days, sessions, words
):
    project = make_shop(tmp_path, models=["sknn"])
    edit_events(
        project,
        lambda rows: [[user, item, f"2024-03-0{1 + int(user[1:]) % 2}{time[10:]}"] for user, item, time in rows],
    )
    advance(project)
    visit_across_shelves(project, days, sessions)
    advance(project)
    assert words in decision(project).reason


def test_after_a_rollback_a_catalogue_that_loses_demand_stays_out_although_it_would_pass_otherwise(first, project):
    new = [[f"new{number}", f"new thing {number}", "boot", 9, 5] for number in range(8)]
    edit_products(project, lambda rows: rows[8:] + new)
    advance(project)
    assert not held(project)
    windowshop(project, "rollback")
    edit_products(project, lambda rows: rows[:-1])
    advance(project)
    assert answers(project) == answers(first) and "no longer offered" in held(project)


def test_lost_photos_and_a_wrong_text_column_are_held_back(tmp_path, weights):
    settings = {"mmsbr": {"max_epochs": 1, "width": 8, "layers": 1}}
    project = make_shop(tmp_path / "shop", features=stand_ins(weights), models=["mmsbr"], settings=settings)
    advance(project)
    before, live = answers(project), registry(project).current()
    (project / "photos").rename(project / "away")
    (project / "photos").mkdir()
    advance(project)
    assert "0 have a photo of their own, where 23 had one" in held(project) and answers(project) == before

    (project / "away").rename(project / "photos")
    products = (project / "products.csv").read_text()
    edit_products(project, lambda rows: [[item, f"aisle {item}", *rest] for item, _, *rest in rows])
    advance(project)
    assert '"red boot" has become "aisle 000"' in held(project) and answers(project) == before
    (project / "products.csv").write_text(products)
    advance(project)
    assert not held(project) and registry(project).current() == live


def test_the_first_run_after_an_upgrade_is_checked_too(tmp_path):
    project = released_project(tmp_path / "shop", "0.3.0")
    config = project / "windowshop.toml"
    config.write_text(
        "\n".join('models = ["sknn"]' if x.startswith("models") else x for x in config.read_text().split("\n"))
    )
    edit_events(project, a_third(0))
    advance(project)
    assert "Sessions have vanished" in held(project) and served(project).name == "blend"
