"""Variants that become one product, from the shop's files to what is live."""

import shutil

import numpy as np
import pytest
import tomlkit
from lifetime import advance, decision, edit_products, registry, served
from shop import COLOURS, NOUNS, configure, windowshop, write_csv

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.report.explorer import explore
from windowshop.pipelines.steps.models.publishing import held_back
from windowshop.pipelines.steps.models.trials import read_split

FAMILIES = [f"P{number}" for number in range(24)]
ITEMS = {"in_stock": "stock", "image": "photo"}
SKU, FAMILY, STOCK = 0, 4, 5


def sizes(number):
    return [f"{number:03}{size}" for size in "123"]


def add_visits(project, month, count):
    """A third of them compare two sizes of one product, and see nothing else."""
    random, rows = np.random.default_rng(month), []
    for visit in range(count):
        seen = [random.choice(sizes(number)) for number in visit % 4 * 6 + random.choice(6, 3, replace=False)]
        seen = sizes(visit % 23)[:2] if visit % 3 == 0 else seen
        hour = f"2024-{month:02}-{visit // 20 % 28 + 1:02} {visit % 20:02}"
        rows += [[f"{month}-{visit}", item, f"{hour}:0{step}:00"] for step, item in enumerate(seen)]
    write_csv(project / "events.csv", rows, "a")


def held(project):
    return " ".join(held_back(load_dataset(project, "shop")))


def regroup(project, column="family"):
    configure(project, models=["sknn"], items=ITEMS | {"group": column, "attributes": ["type"]})


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    """Each size is served as a product of its own."""
    project = tmp_path_factory.mktemp("apart")
    rows = [["sku", "title", "type", "price", "family", "stock", "photo"]]
    for number, family in enumerate(FAMILIES):
        noun = NOUNS[number // 6]
        title = f"{COLOURS[number % 6]} {noun}"
        rows += [[size, f"{title} size {size[-1]}", noun, 9, family, 5, ""] for size in sizes(number)]
    write_csv(project / "products.csv", rows)
    write_csv(project / "events.csv", [["customer_id", "sku", "timestamp"]])
    add_visits(project, 3, 560)
    configure(project, models=["sknn"], items=ITEMS)
    advance(project)
    return project


@pytest.fixture(scope="module")
def merged(apart, tmp_path_factory):
    project = shutil.copytree(apart, tmp_path_factory.mktemp("merged") / "shop")
    regroup(project)
    add_visits(project, 4, 60)
    advance(project)
    return project


@pytest.fixture
def project(merged, tmp_path):
    return shutil.copytree(merged, tmp_path / "shop")


def test_merged_variants_go_live_by_themselves_and_are_judged_as_products(apart, merged):
    assert len(served(apart).recommend(["0002"], 99)) == 71
    assert not held(merged) and decision(merged).action == "published"
    trusted = decision(merged).comparisons[0]
    assert trusted.on == "trusted" and trusted.sessions > 20 and min(trusted.ours, trusted.theirs) > 0.5
    assert any("joined: 0, and left: 0" in entry.reason for entry in registry(merged).history().entries)
    assert sorted(served(merged).recommend(["0002"], 99)) == [sizes(number)[0] for number in range(1, 24)]


def test_the_command_line_takes_aliases_and_attributes(merged):
    found = windowshop(merged, "recommend", "--attribute", "Type=boot", "--exclude", "0013", "P0", "0023")
    assert (sorted(found.stdout.split()), found.stderr) == (["0031", "0041", "0051"], "")
    assert "NAME=VALUE" in windowshop(merged, "recommend", "--attribute", "boot", ok=False).stderr


def test_the_reports_explorer_knows_each_product_by_all_its_variants(merged):
    found = explore(load_dataset(merged, "shop"), served(merged), registry(merged).current())
    place = found.ids.index("0011")
    assert (found.titles[place], found.aliases[place]) == ("blue boot size 1", ["0012", "0013", "P1"])


def test_when_the_shown_variants_sell_out_others_are_shown_without_training(project):
    edit_products(project, lambda rows: [[*row[:STOCK], 0, ""] if row[SKU][3:] == "1" else row for row in rows])
    assert advance(project) == 0 and not held(project)
    assert sorted(served(project).recommend(["0001"], 99)) == [sizes(number)[1] for number in range(1, 24)]


def test_deleting_the_shown_variants_withdraws_no_product(project):
    edit_products(project, lambda rows: [row for row in rows if row[SKU][3:] != "1"])
    advance(project)
    assert not held(project) and sorted(served(project).recommend([], 99)) == [sizes(n)[1] for n in range(24)]


def test_variants_that_lost_their_zeros_are_held_back(project):
    edit_products(project, lambda rows: [[row[SKU].lstrip("0"), *row[1:]] for row in rows])
    advance(project)
    assert "spelled differently" in held(project) and "0001" in served(project).recommend([], 99)


def test_a_group_column_that_collapses_the_range_is_held_back_until_it_is_mended(project):
    products = (project / "products.csv").read_text()
    answers = served(project).recommend(["0001"], 99)
    edit_products(
        project, lambda rows: [[*row[:FAMILY], f"aisle {n // 3 % 4}", *row[STOCK:]] for n, row in enumerate(rows)]
    )
    advance(project)
    assert "24 have become 4 products" in held(project) and served(project).recommend(["0001"], 99) == answers
    (project / "products.csv").write_text(products)
    advance(project)
    assert not held(project) and served(project, "sknn").recommend(["0001"], 99) == answers


def test_without_a_catalogue_an_id_of_one_line_orders_is_not_served_but_trials_do_not_know(apart, tmp_path):
    shutil.copy(apart / "events.csv", tmp_path)
    write_csv(tmp_path / "events.csv", [["clerk", "write-off", "2024-03-02 09:00:00"]], "a")
    configure(tmp_path, models=["sknn"])
    config = tomlkit.parse((tmp_path / "windowshop.toml").read_text())
    del config["datasets"]["shop"]["items"]
    (tmp_path / "windowshop.toml").write_text(tomlkit.dumps(config))
    advance(tmp_path)
    found = served(tmp_path).recommend(["write-off"], 99)
    assert (len(found), found.unknown) == (72, []) and "write-off" not in found
    assert read_split(load_dataset(tmp_path, "shop")).catalogue.offered.all()
