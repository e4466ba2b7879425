"""Properties of a whole ingestion, for any file that Hypothesis writes."""

import csv
import io
from datetime import UTC, datetime, timedelta, timezone
from unittest import mock
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st
from shop_files import ShopFiles
from written_numbers import MARKS, written_numbers

from windowshop.storage.errors import DataError
from windowshop.storage.tables import decoding

EXAMPLES = settings(max_examples=20)


def new_shop(tmp_path_factory):
    return ShopFiles(tmp_path_factory.mktemp("shop"))


def csv_line(cells, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerow(cells)
    return text.getvalue()


NOTES = st.text("ab é茶,;\t|\"'\\\n\x0c\u2028", max_size=12)
# A kind of row → its outcome, and its cells or its raw line with `|` for the delimiter.
ROWS = {
    "plain": ("accepted", ["u", "{item}", "2024-03-01", "1", "{note}"]),
    "short": ("accepted", ["u", "{item}", "2024-03-01"]),
    "trailing delimiters": ("accepted", ["u", "{item}", "2024-03-01", "1", "{note}", "", ""]),
    "padded": ("accepted", [" u", "{item} ", " 2024-03-01 ", " 2 ", "{note}"]),
    "quote inside a cell": ("accepted", 'u|{item}|2024-03-01|1|5" mug'),
    "text after a quote": ("accepted", 'u|{item}|2024-03-01|1|"Big" mug'),
    "returned": ("filtered", ["u", "{item}", "2024-03-01", "(2)", "{note}"]),
    "returned, without a time": ("filtered", ["u", "{item}", "", "-1", "{note}"]),
    "staff": ("filtered", ["staff", "{item}", "2024-03-01", "1", "{note}"]),
    "no time": ("rejected", ["u", "{item}", "soon", "1", "{note}"]),
    "no user": ("rejected", ["NULL", "{item}", "2024-03-01", "1", "{note}"]),
    "no item": ("rejected", ["u", "", "2024-03-01", "1", "{note}"]),
    "too many cells": ("rejected", ["u", "{item}", "2024-03-01", "1", "{note}", "more"]),
    "one cell": ("rejected", "junk"),
    "open quote": ("rejected", 'u|{item}|2024-03-01|1|"never closed'),
    "blank": ("skipped", ""),
    "only delimiters": ("skipped", "||||"),
    "header again": ("skipped", "user|item|time|quantity|note"),
}


@EXAMPLES
@given(
    rows=st.lists(st.tuples(st.sampled_from(list(ROWS)), NOTES), min_size=5, max_size=40),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block=st.sampled_from([50, 300, 100_000]),
)
def test_every_row_is_accepted_filtered_or_rejected_once(
    tmp_path_factory, rows, delimiter, quoting, line_end, encoding, block
):
    text = csv_line(["user", "item", "time", "quantity", "note"], delimiter, quoting)
    lines = {"accepted": [], "filtered": [], "rejected": [], "skipped": []}
    after_open_quote = False
    for kind, note in [("plain", ""), *rows]:
        outcome, row = ROWS[kind]
        if after_open_quote:  # a cell of several lines could close it as valid CSV, which no reader can tell apart
            note = note.replace("\n", " ")
        after_open_quote |= kind == "open quote"
        line = text.count("\n") + 1
        lines[outcome].append(line)
        if isinstance(row, str):
            text += row.replace("|", delimiter).format(item=f"i{line}") + "\n"
        else:
            text += csv_line([cell.format(item=f"i{line}", note=note) for cell in row], delimiter, quoting)
    shop = new_shop(tmp_path_factory)
    shop.write("events.csv", text.replace("\n", line_end).encode(encoding))
    with mock.patch.object(decoding, "BLOCK_CHARACTERS", block):
        report = shop.ingest(drop={"user": "staff", "quantity": {"below": 0}})

    assert shop.events("position", "item_id") == [(line, f"i{line}") for line in lines["accepted"]]
    counts = [report.events, report.filtered, sum(report.rejected.values())]
    assert counts == [len(lines[outcome]) for outcome in ("accepted", "filtered", "rejected")]
    if report.rejected_file:
        with report.rejected_file.open(encoding="utf-8-sig", newline="") as file:
            assert sorted(int(row["position"]) for row in csv.DictReader(file)) == lines["rejected"]


ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "America/Sao_Paulo"]
# Until 2037, where the tables of Python and of DuckDB both list each change of the clocks.
INSTANTS = st.datetimes(datetime(1990, 1, 1), datetime(2037, 12, 31), timezones=st.just(UTC))
OFFSETS = st.integers(-12 * 4, 14 * 4).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
DATES = {
    "dmy": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%y"],
    "mdy": ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"],
    "either": ["%Y-%m-%d", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y", "%A %d %B %Y", "%Y年%m月%d日"],
}
CLOCKS = ["%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M%p"]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@st.composite
def written_times(draw, zone, order):
    """An instant, and one spelling of it."""
    instant = draw(INSTANTS)
    if draw(st.integers(0, 5)) == 5:
        digits = draw(st.sampled_from([0, 3, 6, 9]))
        ticks = (instant - EPOCH) // timedelta(microseconds=1) * 10**digits // 10**6
        return EPOCH + timedelta(microseconds=ticks * 10**6 // 10**digits), str(ticks)
    spelling = draw(
        st.builds("{} {}".format, st.sampled_from(DATES[order] + DATES["either"]), st.sampled_from(CLOCKS))
        | st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%Y%m%dT%H%M%S", "%d/%b/%Y:%H:%M:%S"])
    )
    instant = instant.replace(second=instant.second * ("%S" in spelling))
    instant = instant.replace(microsecond=instant.microsecond * ("%f" in spelling))
    local = instant.astimezone(zone)
    # The hour that repeats when the clocks go back needs its offset.
    if local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset() and draw(st.booleans()):
        return instant, local.strftime(spelling)
    local = instant.astimezone(draw(OFFSETS))
    offset = f"{local:%z}"
    suffixes = [f" {offset}", f"{offset[:3]}:{offset[3:]}", f" GMT{offset}"]
    suffixes += [] if local.utcoffset() else [" UTC", " GMT", " Z"]
    return instant, local.strftime(spelling) + draw(st.sampled_from(suffixes))


@EXAMPLES
@given(st.sampled_from(ZONES), st.sampled_from(["dmy", "mdy"]), st.data())
def test_any_written_instant_reads_back(tmp_path_factory, zone, order, data):
    times = data.draw(st.lists(written_times(ZoneInfo(zone), order), min_size=10, max_size=40))
    shop = new_shop(tmp_path_factory)
    shop.write("events.csv", "user|item|time\n" + "".join(f"u|i|{text}\n" for _, text in times))
    shop.ingest(timezone=zone, date_order=order, max_rejected=0)
    assert shop.events("time") == [instant.replace(tzinfo=None) for instant, _ in times]


@EXAMPLES
@given(MARKS, st.booleans(), st.data())
def test_events_filters_and_the_catalogue_read_the_same_numbers(tmp_path_factory, mark, is_stated, data):
    numbers = written_numbers(mark).filter(lambda one: is_stated or "$" not in one[1])  # "$1,250" implies a point
    column = data.draw(st.lists(numbers, min_size=1, max_size=20))
    limit = data.draw(st.sampled_from([number for number, _ in column]))
    shop = new_shop(tmp_path_factory)
    rows = "".join(f"u|{row}|2024-03-01|{text}\n" for row, (_, text) in enumerate(column))
    shop.write("events.csv", "user|item|time|price\n" + rows)
    keys = {"price": "price", "decimal": mark if is_stated else None}
    try:
        shop.ingest(items={"path": "events.csv", **keys}, drop={"price": {"above": limit}}, **keys)
    except DataError as error:
        assert not is_stated and "Set `decimal`" in str(error)
        return
    prices = [(str(row), number if number > 0 else None) for row, (number, _) in enumerate(column)]
    assert shop.products("item_id", "price") == prices
    kept = [price for price, (number, _) in zip(prices, column, strict=True) if number <= limit]
    assert shop.events("item_id", "price") == kept
