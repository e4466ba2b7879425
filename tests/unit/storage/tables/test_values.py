"""Times, prices and filters of an event log."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from windowshop.storage.errors import DataError


def write_times(shop, times):
    shop.write("events.csv", "user|item|time\n" + "".join(f"u|i|{time}\n" for time in times))


def write_prices(shop, prices):
    shop.write("events.csv", "user|item|time|price\n" + "".join(f"u|i|2024-03-01|{price}\n" for price in prices))


def test_every_spelling_of_one_moment(shop):
    spellings = [
        *["2024-07-14 15:30", "2024-07-14T15:30:00.000", "2024/7/14 15:30:00", "20240714153000", "20240714T153000"],
        *["14.07.2024 15:30", "14.7.2024 15.30.00", "14/07/24, 3:30 pm", "14-Jul-2024 15h30", "2024年7月14日 15:30"],
        *["July 14th, 2024 at 3:30\u202fPM", "Sun, 14 Jul 2024 13:30:00 GMT", "Sun Jul 14 15:30:00 CEST 2024"],
        *["2024-07-14T13:30:00Z", "2024-07-14 13:30:00 UTC", "2024-07-14T19:00:00+05:30", "2024-07-14 09:30:00 -0400"],
        *["2024-07-14 03:30:00 PM", "2024-07-14T14:30+01", "14/Jul/2024:13:30:00 +0000"],
        *["Sun Jul 14 2024 15:30:00 GMT+0200 (Central European Summer Time)"],
        *["2024-07-14 13:30:00 +0000 UTC", "2024-07-14 08:30:00.000 -0500 EST", "2024-07-14 19:00:00 +0530 +0530"],
        *["2024-07-14 15:30:00.000000001 +0200 CEST m=+0.012345678", "2024-07-14T10:30:00 -03:00"],
        *["1720963800", "1720963800.0", "1720963800000", "1720963800000000", "1720963800000000000"],
        *["45487.6458333333", "45487,6458333333", "45487.64583"],
    ]
    write_times(shop, spellings)
    shop.ingest(timezone="Europe/Berlin")
    read = {spellings[position - 2]: time for position, time in shop.events("position", "time")}
    assert read.pop("45487.64583") == datetime(2024, 7, 14, 13, 29, 59, 712000)
    assert read == dict.fromkeys(spellings[:-1], datetime(2024, 7, 14, 13, 30))


@pytest.mark.parametrize("spelling", ["%m/%d/%Y %I:%M:%S %p", "%d/%m/%y %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%c"])
def test_random_local_times_come_back_in_utc(shop, spelling):
    chance, zone = random.Random(spelling), ZoneInfo("America/New_York")
    times = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(300 * 86400)) for _ in range(500)]
    write_times(shop, [time.astimezone(zone).strftime(spelling) for time in times])
    shop.ingest(timezone=zone.key, max_rejected=0)
    assert shop.events("time") == [time.replace(tzinfo=None) for time in times]


def test_what_is_no_time_is_rejected(shop):
    bad = ["", "soon", "2024-02-30", "2024-03-01 25:00", "10:30", "17", "March 2024", "1970-01-01", "9999-12-31"]
    bad += [
        "2024-03-01 10:00:00 IST",
        "1.70929E+12",
        "infinity",
        "0001-01-01 00:00:00 +0000 UTC",
        "2024-03-01T10:00:00+99:00",
        "9999999999999999999",
        "99999999999",
    ]
    write_times(shop, ["2024-03-01", *bad])
    report = shop.ingest()
    assert (report.events, sum(report.rejected.values())) == (1, len(bad))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], '"01/02/2024" may be 01 February 2024 or 02 January 2024'),
        (["13/02/2024", "02/13/2024"], 'no one order fits both "13/02/2024" and "02/13/2024"'),
        (["24/03/13", "24/03/28"], '"ymd"'),
    ],
)
def test_an_ambiguous_date_order_names_the_setting(shop, times, message):
    write_times(shop, times)
    with pytest.raises(DataError, match=message) as error:
        shop.ingest()
    assert "`date_order`" in str(error.value)


@pytest.mark.parametrize(("order", "day"), [("dmy", (2003, 2, 1)), ("mdy", (2003, 1, 2)), ("ymd", (2001, 2, 3))])
def test_the_date_order_can_be_stated(shop, order, day):
    write_times(shop, ["01/02/03"])
    shop.ingest(date_order=order)
    assert shop.events("time") == [datetime(*day)]


def test_an_unknown_time_zone_is_an_error(shop):
    write_times(shop, ["2024-03-01"])
    with pytest.raises(ValueError, match="not a time zone"):
        shop.ingest(timezone="Mars/Olympus")


@pytest.mark.parametrize(
    ("prices", "decimal", "expected"),
    [
        (["1.250", "12,50 €"], None, [1250, 12.5]),
        (["1.250", "12.5", "0.125"], None, [1.25, 12.5, 0.125]),
        (["$1,250", "$5 - $10"], None, [1250, 7.5]),
        (["1.250", "12.00"], None, [1.25, 12]),
        (["1,250", "3"], ",", [1.25, 3]),
        (["ask us", "0", "-5", "", "inf", "2"], None, [None] * 5 + [2]),
    ],
)
def test_a_column_of_prices_shares_one_decimal_mark(shop, prices, decimal, expected):
    write_prices(shop, prices)
    report = shop.ingest(price="price", decimal=decimal)
    assert shop.events("price") == expected
    assert any("(2, the first in row 2 of events.csv) were taken as no price" in note for note in report.notes) == (
        "ask us" in prices
    )


def test_ambiguous_prices_name_the_setting(shop):
    write_prices(shop, ["1.250", "980"])
    with pytest.raises(DataError, match=r'"1.250" may be 1.25 or 1250. Set `decimal`'):
        shop.ingest(price="price")


INVOICES = """user;item;time;invoice;type;quantity
u;a;2024-03-01;1;Purchase;1.200,5
u;b;2024-03-01;C2;purchase;1
u;c;2024-03-01;3;purchase;-1
u;d;2024-03-01;4;purchase;(2)
u;e;never;5;view;1
NULL;f;2024-03-01;6;purchase;
u;g;2024-03-01;7;it's;2
"""


def test_filters_choose_types_and_leave_out_returns(shop):
    shop.write("events.csv", INVOICES)
    drop = {"invoice": {"prefix": "C"}, "quantity": {"below": 0}, "user": ""}
    report = shop.ingest(keep={"type": ["purchase", "it's", "kart"]}, drop=drop)
    assert shop.events("item_id") == ["a", "g"]
    assert (report.events, report.filtered, report.rejected) == (2, 5, {})
    assert report.notes[0].startswith('In `keep`, no "type" is "kart". Its commonest values are "purchase"')


def test_a_filter_that_leaves_nothing_shows_the_values(shop):
    shop.write("events.csv", INVOICES)
    with pytest.raises(DataError, match=r'leave none of the 7 rows.*"purchase"'):
        shop.ingest(keep={"type": "buy"})


def test_a_german_clock_time_and_a_weight_below_one(shop):
    shop.write("events.csv", "user;item;time;kg\nu;a;14.07.2024 um 15:30 Uhr;0,500\nu;b;14.07.2024;1,5\n")
    shop.ingest(keep={"kg": {"below": 1}})
    assert shop.events("item_id", "time") == [("a", datetime(2024, 7, 14, 15, 30))]


@pytest.mark.parametrize(
    ("prices", "decimal", "expected"),
    [
        (["1.250", "980"], ",", [1250]),
        (["1.250", "9800"], ".", [9800]),
        (["1.250", "12,50"], None, [1250]),  # a row that is filtered out tells the mark
        (["nan", "inf", "2000"], None, [2000]),
    ],
)
def test_a_comparison_reads_a_price_as_it_is_ingested(shop, prices, decimal, expected):
    write_prices(shop, prices)
    shop.ingest(price="price", decimal=decimal, keep={"price": {"above": 1000}})
    assert shop.events("price") == expected


def test_a_comparison_asks_for_the_decimal_mark_only_if_its_answer_depends_on_it(shop):
    write_prices(shop, ["1,200", "-1,200", "5"])
    assert shop.ingest(drop={"price": {"below": 0}}).filtered == 1
    with pytest.raises(DataError, match=r'"price" of events.csv are ambiguous: "1,200" may be 1200 or 1.2. Set `dec'):
        shop.ingest(drop={"price": {"above": 100}})


def test_a_stored_number_is_compared_as_it_is_whatever_the_decimal_mark(shop):
    columns = {"user": ["u", "u"], "item": ["a", "b"], "time": ["2024-03-01"] * 2, "kg": [1.234, 3.0]}
    pq.write_table(pa.table(columns), shop.project / "events.parquet")
    shop.ingest(path="events.parquet", decimal=",", keep={"kg": {"below": 2}})
    assert shop.events("item_id") == ["a"]


def test_rows_that_a_comparison_drops_decide_no_date_order_and_get_no_note(shop):
    shop.write("events.csv", "user,item,time,price,quantity\nu,a,13/02/2024,5,1\nu,b,02/13/2024,ask us,-1\n")
    report = shop.ingest(price="price", drop={"quantity": {"below": 0}})
    assert shop.events("time") == [datetime(2024, 2, 13)]
    assert report.notes == ['The dates in "time" of events.csv were read as day, month, year.']
