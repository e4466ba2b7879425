"""A little dirt is set aside and reported, much stops the run, and no message quotes a user or a row."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from windowshop.storage.errors import DataError

HEADER = "user,item,time\n"
ROW = "ann-4711,hat,2024-03-01 10:00\n"


def test_shares_are_judged_over_all_files_and_the_worst_are_named(shop):
    shop.write("days/1.csv", HEADER + ROW * 200)
    shop.write("days/2.csv", HEADER + ROW * 12 + "ann-4711,,2024-03-02\n")
    shop.write("days/3.csv", HEADER + "ann-4711,hat,soon\n" * 3)
    report = shop.ingest(path="days", max_rejected=0.05)
    assert report.events == 212
    assert report.notes[0].startswith("3 of the 3 rows of 3.csv") and 'row 2 of 3.csv, column "time"' in report.notes[0]
    assert 'no item (row 14 of 2.csv, column "item")' in report.notes[1]
    assert "4711" not in str(report)

    shop.write("days/4.csv", HEADER + ROW.replace("\n", ",x\n") * 300)
    with pytest.raises(DataError, match=r"304 of the 516 rows of 4 files.*more cells than columns.*of 4.csv") as caught:
        shop.ingest(path="days", max_rejected=0.05)
    assert "4711" not in str(caught.value) and "4711" in shop.rejected()[0]


def test_the_events_do_not_dilute_a_broken_catalogue(shop):
    shop.write("events.csv", HEADER + ROW * 200)
    shop.write("items.csv", "item,name\nhat,Hat\n,Cap\n")
    with pytest.raises(DataError, match=r"1 of the 2 rows of items\.csv"):
        shop.ingest(items={"text": "name"}, max_rejected=0.05)


def test_a_quiet_day_may_leave_any_kind_of_empty_file(shop):
    for name, content in {
        "0.csv": "",
        "1.csv": HEADER,
        "2.json": "[]",
        "3.jsonl": "[]\n",
        "4.csv": "No rows\n",
    }.items():
        shop.write(f"days/{name}", content)
    pq.write_table(pa.table({}), shop.project / "days/5.parquet")
    pq.write_table(pa.table({"user": [], "item": [], "time": []}), shop.project / "days/6.parquet")
    shop.write("days/7.csv", HEADER + ROW)
    report = shop.ingest(path="days", max_rejected=0)
    assert report.events == 1 and "4.csv is empty." in report.notes


def test_a_small_json_file_may_lack_a_field(shop):
    record = '{"user": "a", "item": "hat", "time": "2024-03-01"%s}\n'
    shop.write("days/1.jsonl", record % "")
    shop.write("days/2.jsonl", record % ', "price": 3')
    assert 'No record of 1.jsonl has "price".' in shop.ingest(path="days", price="price", max_rejected=0).notes
    assert shop.events("price") == [None, 3]


@pytest.mark.parametrize(("usual", "stray"), [("2024-03-14", "03/04/2024"), ("14/03/2024", "03/14/2024")])
def test_one_date_in_another_order_is_rejected(shop, usual, stray):
    shop.write("events.csv", HEADER + f"a,hat,{usual}\n" * 200 + f"a,hat,{stray}\n")
    assert shop.ingest(max_rejected=0.05).rejected == {"the time cannot be read": 1}
    assert {str(time) for time in shop.events("time")} == {"2024-03-14 00:00:00"}


def test_one_unclear_stock_cell_counts_as_out_of_stock(shop):
    shop.write("events.csv", HEADER + ROW)
    shop.write("items.csv", "item,stock\nhat,ask\n" + "".join(f"{number},3\n" for number in range(30)))
    report = shop.ingest(items={"in_stock": "stock"}, max_rejected=0.05)
    assert shop.products("in_stock") == [False] + [True] * 30
    assert 'Row 2 of items.csv has "ask"' in report.notes[-1]


def test_a_row_that_was_taken_for_the_header_is_not_shown(shop):
    shop.write("events.csv", ROW * 3)
    with pytest.raises(DataError, match=r'events.csv has no column "user".*first row holds values') as caught:
        shop.ingest()
    assert "4711" not in str(caught.value)


def test_notes_on_filters_and_prices_name_no_user(shop):
    shop.write("events.csv", "user,item,time,price,mail\nann-4711,hat,2024-03-01,ann=4711,4711@shop.test\n")
    notes = shop.ingest(price="price", drop={"User": "bot-4711", "mail": "test"}).notes
    assert len(notes) == 3 and "4711" not in str(notes)
    assert "row 2 of events.csv" in notes[2]


def test_a_password_is_hidden_before_a_rejected_row_is_cut(shop):
    shop.write("events.csv", HEADER + ROW + f"a,b,c,{'x' * 160},https://ann:{'SECRET' * 9}@shop.test/a.jpg\n")
    shop.ingest()
    assert shop.rejected()[0].endswith('https://***@shop.test/a.jpg"')
