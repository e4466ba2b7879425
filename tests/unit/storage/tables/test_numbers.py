"""The one parser behind prices, comparisons and stock."""

import duckdb
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from written_numbers import MARKS, written_numbers

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.catalogue.stock import is_in_stock
from windowshop.storage.tables.values.numbers import find_decimal_mark, parse_number, plain_number_sql
from windowshop.storage.tables.values.prices import parse_price


@settings(max_examples=200)
@given(MARKS, st.data())
def test_any_written_number_reads_back(mark, data):
    number, text = data.draw(written_numbers(mark))
    assert parse_number(text, mark) == number
    assert parse_price(text, mark) == (number if number > 0 else None)
    assert is_in_stock(text) in (number > 0, None)  # a price is no quantity


@given(MARKS, st.data())
def test_a_column_reads_back_or_is_called_ambiguous(mark, data):
    column = data.draw(st.lists(written_numbers(mark).filter(lambda one: "$" not in one[1]), max_size=5))
    texts = [text for _, text in column]
    try:
        found = find_decimal_mark(texts, parse_number, "prices")
    except DataError as error:
        assert any(f'"{text}" may be' in str(error) for text in texts)
    else:
        assert [parse_number(text, found) for text in texts] == [number for number, _ in column]


CAST_LOOKALIKES = st.text("0123456789..eE+-_ ,xinfa", max_size=8) | st.floats().map(str) | st.decimals().map(str)


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        yield connection


@settings(max_examples=15)
@given(st.lists(CAST_LOOKALIKES.map(str.strip), min_size=20, max_size=60))
@example(["1_000", "inf", "nan", "1e999", "5.", ".5", "+5", "-.5e1", "5.e3", "0.125", "1.250", "-1.250", "9" * 70])
@example(["5e", "5e+", "0x10", "+-5e1", "- 5", "1.2500", "1234.567", "007", "0." + "1" * 70])
def test_what_sql_reads_is_what_the_parser_reads_under_either_mark(connection, texts):
    cells = connection.from_arrow(pa.table({"cell": [*texts, "12.5"]}))
    read = dict(cells.select(f"cell, {plain_number_sql('cell')} AS number").filter("number IS NOT NULL").fetchall())
    assert read["12.5"] == 12.5
    for mark in ".,":
        assert read == {text: parse_number(text, mark) for text in read}


def test_signs_and_fractions():
    numbers = {"5-": -5, "5,-": 5, "500/-": 500, "5-pack": 5, "–5": -5, ",5": 0.5, "-0,500": -0.5, "50%": 50}
    numbers |= {"2024-03-01": None, "2 for $5": None, "NaN": None}
    assert {text: parse_number(text) for text in numbers} == numbers
