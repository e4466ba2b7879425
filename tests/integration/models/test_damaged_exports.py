"""Whatever an export has lost, what is live stays, and the next whole export goes live by itself."""

import json
import shutil

import pytest
from lifetime import add_sessions, advance, decision, edit_products, registry, released_home, served
from shop import IDS, make_shop, run, windowshop, write_csv
from stepwise import stand_ins

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.models.publishing import held_back


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    home = make_shop(tmp_path_factory.mktemp("first"), models=["sknn"], items={"in_stock": "stock"})
    header, *rows = (line.split(",") for line in (home / "products.csv").read_text().splitlines())
    write_csv(home / "products.csv", [[*header, "stock"], *([*row, 5] for row in rows)])
    advance(home)
    return home


@pytest.fixture
def home(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


def answers(home):
    return served(home).recommend_each([[], ["002"], ["007", "008"], ["020"]], 100)


def held(home):
    return " ".join(held_back(load_dataset(home, "shop")))


def edit_events(home, change):
    header, *rows = (line.split(",") for line in (home / "events.csv").read_text().splitlines())
    write_csv(home / "events.csv", [header, *change(rows)])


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
def test_a_damaged_export_is_held_back_and_the_next_whole_one_goes_live(first, home, tmp_path, kind):
    edit, change, words = DAMAGE[kind]
    edit_events(
        home, lambda rows: rows + [[f"v{user}", item, f"2024-03-21{time[10:]}"] for user, item, time in rows[:30]]
    )
    whole = shutil.copytree(home, tmp_path / "whole", ignore=shutil.ignore_patterns("store"))
    edit(home, change)
    advance(home)
    assert answers(home) == answers(first) and words in held(home) and "`windowshop publish`" in held(home)

    shutil.copytree(whole, home, dirs_exist_ok=True)
    advance(home)
    assert not held(home) and decision(home).action == "published" and served(home).counts.sum() == 630


@pytest.mark.parametrize("kind", ["no stock", "a quarter", "no zeros"])
def test_a_held_catalogue_can_be_accepted_and_a_rollback_brings_the_old_one_back_for_good(first, home, kind):
    edit_products(home, DAMAGE[kind][1])
    result = windowshop(home, "run", "--strict", "--json", ok=False)
    summary = json.loads(result.stdout)["datasets"]["shop"]
    assert result.exit_code == 3 and any("catalogue is held back" in warning for warning in summary["warnings"])
    windowshop(home, "publish")
    assert answers(home) != answers(first) and not held(home)
    windowshop(home, "rollback")
    assert answers(home) == answers(first)
    advance(home)
    assert answers(home) == answers(first)


def test_a_new_season_a_sale_and_a_rolling_window_pass(home):
    new = [[f"new{number}", f"new thing {number}", "boot", 9, 5] for number in range(8)]
    edit_products(home, lambda rows: column(3, lambda price: int(price) / 2)(rows[8:]) + new)
    edit_events(home, lambda rows: rows[150:])
    add_sessions(home, 4, 20)
    advance(home)
    assert not held(home) and {*answers(home)[0]} == {*IDS[8:], *(row[0] for row in new)}


def test_products_that_are_withdrawn_for_good_go_once_nobody_chooses_them(home):
    edit_products(home, lambda rows: rows[12:])
    advance(home)
    assert "no longer in the catalogue" in held(home)
    add_sessions(home, 4, 60, shelf=lambda session: IDS[12 + session % 2 * 6 :][:5])
    assert not run(home)["held"] and sorted(answers(home)[0]) == IDS[12:]


def visit_across_shelves(home, days, sessions):
    visits = ((day, n, step) for day in range(1, days + 1) for n in range(sessions) for step in range(3))
    time = "2024-04-{:02} {:02}:{:02}:{:02}".format
    rows = [[f"{day}-{n}", IDS[(n + 6 * step) % 24], time(day, n // 60, n % 60, step)] for day, n, step in visits]
    write_csv(home / "events.csv", rows, "a")


@pytest.mark.parametrize(
    ("days", "sessions", "words"),
    [(3, 100, "It is worse than"), (12, 100, "Shoppers have changed"), (12, 1000, "It is worse than")],
)
def test_a_change_of_shoppers_overrules_the_trusted_sessions_after_a_week_and_a_crawler_on_top_of_them_never(
    tmp_path, days, sessions, words
):
    home = make_shop(tmp_path, models=["sknn"])
    edit_events(
        home, lambda rows: [[user, item, f"2024-03-0{1 + int(user[1:]) % 2}{time[10:]}"] for user, item, time in rows]
    )
    advance(home)
    visit_across_shelves(home, days, sessions)
    advance(home)
    assert words in decision(home).reason


def test_after_a_rollback_a_catalogue_that_loses_demand_stays_out_although_it_would_pass_otherwise(first, home):
    new = [[f"new{number}", f"new thing {number}", "boot", 9, 5] for number in range(8)]
    edit_products(home, lambda rows: rows[8:] + new)
    advance(home)
    assert not held(home)
    windowshop(home, "rollback")
    edit_products(home, lambda rows: rows[:-1])
    advance(home)
    assert answers(home) == answers(first) and "no longer offered" in held(home)


def test_lost_photos_and_a_wrong_text_column_are_held_back(tmp_path, weights):
    settings = {"mmsbr": {"max_epochs": 1, "width": 8, "layers": 1}}
    home = make_shop(tmp_path / "shop", features=stand_ins(weights), models=["mmsbr"], settings=settings)
    advance(home)
    before, live = answers(home), registry(home).current()
    (home / "photos").rename(home / "away")
    (home / "photos").mkdir()
    advance(home)
    assert "0 have a photo of their own, where 23 had one" in held(home) and answers(home) == before

    (home / "away").rename(home / "photos")
    products = (home / "products.csv").read_text()
    edit_products(home, lambda rows: [[item, f"aisle {item}", *rest] for item, _, *rest in rows])
    advance(home)
    assert '"red boot" has become "aisle 000"' in held(home) and answers(home) == before
    (home / "products.csv").write_text(products)
    advance(home)
    assert not held(home) and registry(home).current() == live


def test_the_first_run_after_an_upgrade_is_checked_too(tmp_path):
    home = released_home(tmp_path / "shop", "0.3.0")
    config = home / "windowshop.toml"
    config.write_text(
        "\n".join('models = ["sknn"]' if x.startswith("models") else x for x in config.read_text().split("\n"))
    )
    edit_events(home, a_third(0))
    advance(home)
    assert "Sessions have vanished" in held(home) and served(home).name == "blend"
