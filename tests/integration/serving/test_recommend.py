"""Filters and reasons on the command line, from a shop's files onwards."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shop import IDS, make_shop, run, windowshop, write_csv


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Item n costs 5 + n, 006 to 011 are scarves, and 008 and 020 are sold out."""
    project = make_shop(tmp_path_factory.mktemp("shop"), items={"in_stock": "stock"}, models=["sknn"])
    stock = {"sku": "stock", "008": "Out of stock", "020": "0", "009": ""}
    rows = csv.reader((project / "products.csv").read_text().splitlines())
    write_csv(project / "products.csv", [[*row, stock.get(row[0], "3")] for row in rows])
    run(project)
    return project


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-k 99", set(IDS) - {"008", "020"}),
        ("-k 99 --include-out-of-stock", set(IDS)),
        ("-k 5 --category Scarf --in-stock-only", {"006", "007", "009", "010", "011"}),
        ("-k 3 --category scarf --category kettle --min-price 15 --max-price 18 --exclude 011", {"010", "012", "013"}),
        ("-k 2 --allow 023 --allow 008 --allow 012", {"012", "023"}),
    ],
)
def test_filters(project, options, expected):
    assert set(windowshop(project, "recommend", *options.split()).stdout.split()) == expected
    assert set(windowshop(project, "recommend", *options.split(), "002").stdout.split()) == expected - {"002"}


def test_mistaken_filters_get_one_message(project):
    assert "'scarf'" in windowshop(project, "recommend", "--category", "scarves", ok=False).stderr
    assert "finite" in windowshop(project, "recommend", "--min-price", "nan", ok=False).stderr
    assert "above the highest" in windowshop(project, "recommend", "--min-price", 9, "--max-price", 5, ok=False).stderr
    assert windowshop(project, "recommend", "--exclude", "7", "002").stderr == "Skipped unknown IDs: 7\n"


def test_why_is_a_last_field_or_a_column(project, tmp_path):
    item, score, why = windowshop(project, "recommend", "--allow", "012", "--scores", "--why").stdout.split("\t")
    assert (item, why) == ("012", "Also offered in this shop.\n") and float(score) > 0

    pq.write_table(pa.table({"session_id": ["a", "b"], "item_id": ["002", "gone"]}), tmp_path / "in")
    files = "--sessions", tmp_path / "in", "--out", tmp_path / "out"
    windowshop(project, "recommend", "--allow", "012", "--why", *files)
    first, second = pq.read_table(tmp_path / "out").to_pylist()
    assert first["item_id"] == second["item_id"] == "012" and first["reasons"][0]["kind"] != "also_offered"
    assert second["reasons"] == [{"kind": "also_offered", "item_id": None, "text": "Also offered in this shop."}]
