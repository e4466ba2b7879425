"""Prices, text and the file of rejected rows."""

import csv
import random

import duckdb
import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.values.prices import parse_price
from windowshop.storage.tables.values.text import plain_text


def test_prices_as_people_write_them():
    prices = {"$1,250.00": 1250, "12,50 €": 12.5, "$5.00 - $10.00": 7.5, "1 234,50": 1234.5, "CHF 1'234.50": 1234.5}
    prices |= {"0.125": 0.125, "5,-": 5, "Rs.500": 500, "$.99": 0.99, "1e-05": 1e-5, "１２．５": 12.5, 3: 3}
    assert {text: parse_price(text) for text in prices} == prices


def test_what_is_no_price():
    values = [
        "",
        "Free",
        "0",
        "-5",
        "(5.00)",
        "50%",
        "2 for $5",
        ".a-box{margin:4px}",
        None,
        True,
        float("nan"),
        10**400,
    ]
    assert [value for value in values if parse_price(value) is not None] == []


def test_random_prices_come_back_in_either_convention():
    chance = random.Random(0)
    for _ in range(500):
        price = chance.randrange(1, 10 ** chance.randrange(2, 10)) / 100
        english = f"{price:,.2f}"
        assert parse_price(f"${english}") == parse_price(english.translate({44: ".", 46: ","}) + " €") == price


def test_markup_becomes_text():
    assert plain_text("<p>Tom &amp;amp; <b>J</b>erry</p><style>p{}</style><li>5 < 6&nbsp;cm") == "Tom & Jerry 5 < 6 cm"
    assert plain_text("AT&T, size <M") == "AT&T, size <M"


def test_rejected_rows_are_written_as_text_before_the_run_stops(tmp_path):
    path = tmp_path / "rejected.csv"
    rejects = Rejects(path, max_rejected=0.1)
    rejects.add("a.csv", 2, "no item", "=1+1;@x\n")
    rejects.add_query(duckdb.connect(), "SELECT 'a.csv' AS source, 5 AS position, 'no item' AS reason, -3 AS value")
    with pytest.raises(DataError, match=r"2 of the 19 rows of a.csv .* max_rejected = 0.1 .* no item \(row 2"):
        rejects.finish([{"a.csv": 19}, {"b.csv": 1000}])
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines())) == [
        ["source", "position", "reason", "value"],
        ["a.csv", "2", "no item", "'=1+1;'@x "],
        ["a.csv", "5", "no item", "'-3"],
    ]
    assert Rejects(path, max_rejected=0).finish([{"a.csv": 19}]) is None
    assert not path.exists()
