"""One event log gives the same events however it was saved."""

import bz2
import csv
import gzip
import io
import json
import random
from datetime import date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from windowshop.storage.errors import DataError
from windowshop.storage.tables import decoding

LONG_ID = "12345678901234567890"
HEADER = ["user", "item", "time", "price", "title"]
ROWS = [
    ["ann", "007", "2024-03-01 10:00:00", "12.5", "Café crème"],
    ["ann", "1e5", "2024-03-01 10:01:00", "1250.99", 'Mug, 5" tall'],
    ["bob", LONG_ID, "2024-03-02 11:30:00", "3", "Größe M"],
]
EXPECTED = [(user, item, datetime.fromisoformat(when), float(price)) for user, item, when, price, _ in ROWS]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


PLAIN = as_csv([HEADER, *ROWS])
TYPED = [[*event, row[4]] for event, row in zip(EXPECTED, ROWS, strict=True)]
JSON_LINES = "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS)
SAVED = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "german": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";").replace(".", ","),
    "all quoted, CRLF": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "CR, no last end": PLAIN.strip().replace("\n", "\r"),
    "space after commas": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "UTF-8 with a mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "title and blank rows": as_csv([["Sales by user"], [], [" USER", "Item ", *HEADER[2:]], [""] * 5, *ROWS, []]),
    "trailing delimiters": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "header repeated": as_csv([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "JSON Lines": JSON_LINES,
    "JSON numbers": JSON_LINES.replace(f'"{LONG_ID}"', LONG_ID).replace('"1e5"', "1e5").replace('"12.5"', "12.5"),
    "xlsx": as_xlsx(Notes=[["Exported on Monday"]], Sales=[["Sales"], [], HEADER, [], *TYPED]),
    "Parquet": as_parquet(dict(zip(HEADER, zip(*TYPED, strict=True), strict=True))),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_events(shop, way):
    shop.write("export", SAVED[way])
    report = shop.ingest(path="export", price="price", text="title", max_rejected=0)
    assert shop.events("user", "item_id", "time", "price") == EXPECTED
    assert dict(shop.products("item_id", "text")) == {row[1]: row[4] for row in ROWS}
    assert (report.events, report.products, report.rejected_file) == (3, 3, None)


@pytest.mark.parametrize("seed", range(6))
def test_every_row_is_accepted_or_rejected_at_its_own_line(shop, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(decoding, "BLOCK_CHARACTERS", chance.choice([40, 300, 100_000]))
    text, good, bad = "user,item,time,note\n", [], []
    for number in range(150):
        line = text.count("\n") + 1
        start = f"u,i{number},2024-03-01"
        row, outcome = chance.choice(
            [
                (f"{start},plain", good),
                (f"{start},plain", good),
                (f'{start},"two\nlines, ""quoted""\n\nend"', good),
                (f'{start},"Big" mug', good),
                (start, good),
                (f"{start},x,,", good),
                (f"{start},one,too many", bad),
                (f'{start},"never closed', bad),
                (f"u,i{number},soon,x", bad),
                (",,,only a note", bad),
                ("junk", bad),
                ("", []),
                (",,,", []),
            ]
        )
        outcome.append((line, f"i{number}"))
        text += row + "\n"
    shop.write("events.csv", text)
    report = shop.ingest()
    assert shop.events("position", "item_id") == good
    assert sorted(int(row.split(",")[1]) for row in shop.rejected()) == [line for line, _ in bad]
    assert sum(report.rejected.values()) == len(bad)


def test_a_glob_reads_daily_files_whatever_their_column_order(shop):
    shop.write("logs/1.csv", "user,item,time\nann,a,01/02/2024\n")
    shop.write("logs/2.csv", "Time;Extra;Item;User\n13/02/2024;x;b;bob\n")
    shop.write("logs/3.csv", "")
    shop.write("logs/~$2.csv", "a lock file")
    report = shop.ingest(path="logs/*.csv")
    assert shop.events("source", "user", "item_id", "time") == [
        ("1.csv", "ann", "a", datetime(2024, 2, 1)),
        ("2.csv", "bob", "b", datetime(2024, 2, 13)),
    ]
    assert "3.csv is empty." in report.notes


def test_a_file_without_a_header_takes_its_names_from_the_config(shop):
    shop.write("events.csv", "1,2014-04-07T10:51:09.277Z,214536502,0\n")
    shop.ingest(columns=["visit", "time", "item", "category"], user=None, session="visit")
    assert shop.events("session", "item_id", "position") == [("1", "214536502", 1)]


def test_another_encoding_is_named_in_the_config(shop):
    shop.write("events.csv", "user,item,time\nann,茶碗,2024-03-01\n".encode("shift_jis"))
    shop.ingest(encoding="shift_jis")
    assert shop.events("item_id") == ["茶碗"]
    with pytest.raises(DataError, match=r"not text in utf-8.*encoding ="):
        shop.ingest(encoding="utf-8")


def test_json_fields_may_be_nested_or_appear_late(shop):
    lines = [{"who": {"id": 1}, "item": "a", "time": 1709287200}] * 1500
    lines.append(lines[0] | {"price": 1.234})
    shop.write("e.jsonl", "\n".join(map(json.dumps, lines)) + '\n\n{"cut": \n' + "[" * 500)
    shop.ingest(path="e.jsonl", user="who.id", price="price")
    assert shop.events("user", "price")[-2:] == [("1", None), ("1", 1.234)]
    assert [row.split(",")[1:3] for row in shop.rejected()] == [
        ["1503", '"not a JSON object"'],
        ["1504", '"nested more than 64 deep"'],
    ]


def test_a_workbooks_numbers_dates_and_rows_are_kept(shop):
    header = ["user", "item", "day", "clock", "price"]
    first = [[], [], header, [17850.0, 85123, date(2024, 3, 1), time(9, 30), 1.234], [1, 1.2345678901234567e19, 45352]]
    shop.write("e.xlsx", as_xlsx(March=first, April=[header, ["b", "x", date(2024, 4, 1), time(0, 0), "2,50"]]))
    settings = {"path": "e.xlsx", "time": ["day", "clock"], "price": "price"}
    report = shop.ingest(**settings)
    assert shop.events("source", "position", "user", "item_id", "time", "price") == [
        ("e.xlsx [March]", 4, "17850", "85123", datetime(2024, 3, 1, 9, 30), 1.234),
        ("e.xlsx [April]", 2, "b", "x", datetime(2024, 4, 1), 2.5),
    ]
    assert report.rejected == {"an ID was rounded by a spreadsheet": 1}
    assert shop.ingest(**settings, sheet="April").events == 1
    with pytest.raises(DataError, match=r'no sheet "May".*"March", "April"'):
        shop.ingest(**settings, sheet="May")


def test_parquet_types_are_spelled_as_people_would(shop):
    columns = {
        "who": [{"id": 17850.0}, {"id": float("nan")}],
        "item": pa.array(["a", "b"]).dictionary_encode(),
        "time": pa.array([1709287200_000000001] * 2, pa.timestamp("ns", "Asia/Tokyo")),
        "price": [Decimal("1.234"), None],
        "tags": [["red", "wool"], []],
    }
    shop.write("e[1].parquet", as_parquet(columns))
    report = shop.ingest(path="e[1].parquet", user="who.id", price="price", text="tags", timezone="Europe/Berlin")
    assert shop.events("user", "item_id", "time", "price") == [("17850", "a", datetime(2024, 3, 1, 10), 1.234)]
    assert shop.products("text") == ["red, wool"]
    assert report.rejected == {"no user": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,time\n", "a header but no events"),
        ("customer,item,time\na,b,2024-03-01\n", 'no column "user". Its columns are: "customer", "item", "time"'),
        ("user,item,item,time\na,b,c,2024-03-01\n", '2 columns named "item"'),
        ("user,item,time\na,b,soon\n", "1 of the 1 rows of events.csv were rejected.*row 2 .*column .time"),
        (SAVED["gzip"][:-20], "cut short"),
        (SAVED["Parquet"][:-20], "not a readable Parquet"),
        (SAVED["xlsx"][:-200], "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        (bytes(range(128)), "not a table"),
        (json.dumps([{"user": "a"}], indent=1)[:-3], "not readable JSON: line 4"),
        ('[{"user": ' + "[" * 100_000, "nested more than 64 deep"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_gets_one_message_and_leaves_earlier_results_whole(shop, content, message):
    earlier = [shop.write(shop.layout.table(name), b"earlier") for name in ("events", "products")]
    shop.write("events.csv", content)
    with pytest.raises(DataError, match=message):
        shop.ingest(max_rejected=0.05)
    assert [path.read_bytes() for path in earlier] == [b"earlier"] * 2


def test_a_missing_file_is_named(shop):
    with pytest.raises(DataError, match=r"No file matches .*events\.csv. Correct `path`"):
        shop.source().fetch(shop.layout)


@pytest.mark.parametrize(
    ("stored", "spelled"),
    [
        (pa.array([Decimal("12345678901234567890.00")]), "12345678901234567890"),
        (pa.array([Decimal(5)], pa.decimal128(38, 30)), "5"),
        (pa.array([Decimal(50)], pa.decimal256(76, 38)), "50"),
        (pa.array([" a "], pa.string_view()), "a"),
        (pa.array([b"\xff\x01"], pa.binary(2)), "FF01"),
        (pa.array([16777215], pa.float32()), "16777215"),
    ],
)
def test_rarer_parquet_types_as_ids(shop, stored, spelled):
    shop.write("events.csv", as_parquet({"user": stored, "item": stored, "time": [1709287200.0e9]}))
    shop.ingest()
    assert shop.events("user", "item_id", "time") == [(spelled, spelled, datetime(2024, 3, 1, 10))]


@pytest.mark.parametrize("items", [pa.array([7, 786022008.0], pa.float32()), pa.array([7, 9.5e15])])
def test_a_float_that_lost_digits_is_no_id(shop, items):
    shop.write("events.csv", as_parquet({"user": ["a", "a"], "item": items, "time": ["2024-03-01"] * 2}))
    assert shop.ingest().rejected == {"an ID was rounded by a spreadsheet": 1}
    assert shop.events("item_id") == ["7"]


def test_a_partitioned_folder(shop):
    for day in ("01", "02"):
        columns = {"user": ["a"], "item": [day], "time": [f"2024-03-{day}"]}
        shop.write(f"log/month=3/day={day}/part.parquet", as_parquet(columns))
    shop.write("log/old/part.parquet", as_parquet(columns))
    shop.ingest(path="log")
    assert shop.events("item_id") == ["01", "02"]


def test_two_stray_quotes_swallow_no_rows(shop):
    rows = ["user item time title", 'u a 2024-03-01 "Open', "u b 2024-03-01 Mug", 'u c 2024-03-01 12"']
    shop.write("events.csv", "\n".join(rows).replace(" ", "\t"))
    assert shop.ingest().rejected == {"a quote is never closed": 1}
    assert shop.events("item_id", "position") == [("b", 3), ("c", 4)]

    shop.write("events.csv", 'user,item,time\nu,"a,2024-03-01\nu,b",2024-03-01\nu,c,2024-03-01\n')
    assert shop.ingest().rejected == {"stray quotes run the item over several lines": 1}
    assert shop.events("item_id") == ["c"]


@pytest.mark.parametrize("later_cell", ['", and more"', '""", he said"'])
def test_a_stray_quote_is_not_closed_by_a_later_quoted_cell(shop, later_cell):
    rows = ['u,a,2024-03-01,"Open', "u,b,2024-03-01,Mug", f"u,c,2024-03-01,{later_cell}"]
    shop.write("events.csv", "\n".join(["user,item,time,title", *rows]))
    assert shop.ingest().rejected == {"a quote is never closed": 1}
    assert shop.events("item_id", "position") == [("b", 3), ("c", 4)]


def test_another_compression_is_named(shop):
    shop.write("events.csv", bz2.compress(PLAIN.encode()))
    with pytest.raises(DataError, match="compressed, but not with gzip"):
        shop.ingest()
