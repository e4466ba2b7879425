"""Which rows of a log are a shopper's choices: not lists, not cancelled orders, and not all guests as one."""

import pytest

from windowshop.pipelines.config.dataset import parse_config


def write(shop, header, rows):
    shop.write("events.csv", "\n".join([header, *rows]))


def at_once(kind, count, time):
    return [f"u,{kind}-{number},{time},{kind}" for number in range(count)]


def test_impressions_and_many_products_at_one_instant_are_left_out(shop):
    rows = at_once("view_item_list", 2, "2024-03-01 09:00:01") + at_once("Product Viewed", 12, "2024-03-01 09:00:02")
    rows += at_once("add_to_cart", 12, "2024-03-01 09:00:03") + at_once("cart", 3, "2024-03-01 09:00:04")
    rows += at_once("purchase", 12, "2024-03-01 09:00:05") + ["u,same,2024-03-01 09:00:06,view"] * 12
    write(shop, "user,item,time,event_name", [*rows, "u,,2024-03-01 09:00:07,scroll"])
    report = shop.ingest(max_rejected=0)
    assert (report.events, report.filtered) == (3 + 12 + 12, 2 + 12 + 12 + 1)
    assert {item.split("-")[0] for item in shop.events("item_id")} == {"cart", "purchase", "same"}
    assert "view_item_list-0" in shop.products("item_id")  # its page may still ask for recommendations
    assert shop.ingest(keys={"keep_lists": True}).events == len(rows)


@pytest.mark.parametrize(
    ("time", "views", "kept"),
    [("2024-03-01", 12, 12), ("2024-03-01 09:00", 12, 12), ("2024-03-01 09:01", 5, 5), ("2024-03-01 09:01", 12, 0)],
)
def test_a_day_an_hour_or_a_minute_is_no_instant(shop, time, views, kept):
    write(shop, "user,item,time,type", [*at_once("view", views, time), f"v,a,{time},view"])
    assert shop.ingest().events == kept + 1


def test_a_shop_names_its_own_types(shop):
    write(shop, "user,item,time,was", [*at_once("liste", 2, "2024-03-01"), *at_once("impression", 1, "2024-03-01")])
    shop.ingest(type="was", types={"list": ["Liste"], "view": ["impression"]})
    assert shop.events("item_id") == ["impression-0"]


def test_a_view_without_a_product_is_still_a_fault(shop):
    write(shop, "user,item,time,event", ["u,a,2024-03-01,view", "u,,2024-03-01,view"])
    assert shop.ingest().rejected == {"no item": 1}


@pytest.mark.parametrize("guest", ["0", "0.0", "Guest", "-1"])
def test_a_stand_in_for_guests_is_no_customer(shop, guest):
    write(shop, "user,order,item,time", [f"{guest},{n},a,2024-03-01" for n in range(4)] + ["1,9,a,2024-03-01"])
    report = shop.ingest(max_rejected=0)
    assert (shop.events("user"), report.filtered) == (["1"], 4)
    shop.ingest(session="order")
    assert shop.events("user") == [None] * 4 + ["1"]
    assert shop.ingest(keys={"guests": []}).events == 5


def test_users_may_be_numbered_from_zero(shop):
    write(shop, "user,item,time", [f"{number // 2},a,2024-03-01" for number in range(6)])
    assert shop.ingest().events == 6
    assert shop.ingest(keys={"guests": ["2"]}).events == 4


def test_an_orders_own_cells_reach_its_lines_and_cancelled_orders_go(shop):
    rows = []
    for order, status in enumerate(["paid", "Cancelled", "paid", "refunded", "voided"]):
        rows += [f"{order},u{order},0{order + 1}/13/2024 10:00,{status},a", f"{order},,,,b"]
    write(shop, "order,user,time,Order Status,item", rows)
    report = shop.ingest(session="order", drop={"order status": "refunded"}, max_rejected=0)
    assert shop.events("user", "item_id") == [("u0", "a"), ("u0", "b"), ("u2", "a"), ("u2", "b")]
    assert [time.month for time in shop.events("time")] == [1, 1, 3, 3] and report.filtered == 6
    assert shop.ingest(session="order", keep={"Order Status": "cancelled"}).events == 2


def test_a_flag_on_some_lines_stays_on_them(shop):
    rows = [f"{n // 2},u,2024-03-01,{'yes' * (n == 0)},a" for n in range(10)]
    write(shop, "order,user,time,returned,item", rows)
    assert shop.ingest(session="order", drop={"returned": "yes"}).filtered == 1


def test_a_published_protocol_takes_the_events_as_they_are(shop):
    rows = [f"0,{item},2024-03-01 09:00:01,view,Tee" for item in "abcdef"] + ["7,a,2024-03-01 09:00:01,view,Tee"]
    write(shop, "user,item,time,type,title", rows)
    events = {"path": "events.csv", "user": "user", "item": "item", "time": "time", "text": "title"}

    def ingested(protocol):
        table = {"source": "files", "protocol": protocol, "events": events}
        report = parse_config({"datasets": {"shop": table}}, shop.project)["shop"].source.ingest(shop.layout)
        return report.events, report.products

    assert (ingested("srgnn"), ingested("default")) == ((7, 6), (1, 1))


def test_a_sessions_start_on_all_its_rows_is_no_instant(shop):
    write(shop, "user,item,time,type", [f"s{n // 6},{n},2024-03-01 09:0{n // 6}:07,view" for n in range(24)])
    assert shop.ingest(user=None, session="user").events == 24


def test_rows_without_a_clock_time_are_no_list(shop):
    rows = [*at_once("view", 12, "2024-03-01"), *at_once("view", 12, ""), "v,a,2024-03-02 09:00:01,view"]
    write(shop, "user,item,time,type", rows)
    report = shop.ingest(timezone="Asia/Kolkata")
    assert (report.events, report.filtered, report.rejected) == (13, 0, {"no time": 12})
