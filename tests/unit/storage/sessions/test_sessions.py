import csv
import random
import statistics
from collections import Counter
from datetime import timedelta

import pytest
from split_data import START, build, filler, random_events, read_items, read_sessions, visit

from windowshop.storage.errors import DataError
from windowshop.storage.schemas import ITEMS, SESSIONS
from windowshop.storage.sessions.build import build_sessions
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.layout import Layout


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path, "shop")


def spelled(layout):
    """The sessions other than the filler, as words."""
    return [word for items in read_sessions(layout) if (word := "".join(items)) != "xy"]


def baskets(count, items="abc"):
    """Everything on one day, so that only the hash can order it."""
    return [event for number in range(count) for event in visit(f"u{number}", items, pause=0)]


@pytest.mark.parametrize("folder", ["user=ann", "session=1/item_id=x", "shop[1]", "shop*", "shop?", "o'shop"])
def test_the_projects_path_is_neither_a_column_nor_a_pattern(tmp_path, folder):
    build(Layout(tmp_path / "shop1", "shop"), filler(9))
    layout = Layout(tmp_path / folder, "shop")
    build(layout, [*visit("ann", "ab"), *visit("bob", "cd", minute=5), *filler()])
    assert spelled(layout) == ["ab", "cd"] and len(read_sessions(layout)) == 5


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_a_plain_implementation(layout, seed):
    events = random_events(seed)
    visits = []
    for event in sorted(events, key=lambda event: (event["user"], event["time"])):
        last = visits[-1][-1] if visits else None
        if not last or last["user"] != event["user"] or event["time"] - last["time"] > timedelta(minutes=30):
            visits.append([])
        visits[-1].append(event)
    visits = sorted((one for one in visits if len({e["item_id"] for e in one}) > 1), key=lambda one: one[-1]["time"])
    expected = [list(dict.fromkeys(event["item_id"] for event in one)) for one in visits]
    train, validation = len(visits) * 7 // 10, len(visits) * 9 // 10

    report = build(layout, events)

    assert read_sessions(layout, "train") == expected[:train]
    assert read_sessions(layout, "validation") == expected[train:validation]
    assert read_sessions(layout, "test") == expected[validation:]
    assert read_table(layout.table("sessions"))["time"].to_pylist() == [one[-1]["time"] for one in visits]
    assert (report.events, report.sessions) == (sum(map(len, expected)), len(expected))
    held_out = [event for one in visits[train:] for event in one]
    early = [event for event in events if event["time"] <= visits[train - 1][-1]["time"] and event not in held_out]
    for item, row in read_items(layout).items():
        for column, sales in (("price", early), ("current_price", events)):
            prices = [sale["price"] for sale in sales if sale["item_id"] == item and sale["price"]]
            assert row[column] == (statistics.median(prices) if prices else None)
        assert row["known"] == any(item in items for items in expected[:train])


def test_counts_after_every_step(layout):
    report = build(layout, visit("a", "aba") + visit("b", "cc") + visit("c", "d") + filler())
    assert [tuple(step.model_dump().values()) for step in report.steps] == [
        ("events in sessions", 12, 6, 6),
        ("repeats dropped", 10, 6, 6),
        ("sessions of two or more items", 8, 4, 4),
    ]
    assert report.parts == report.examples == {"train": 2, "validation": 1, "test": 1}
    assert (report.protocol, report.repeats, report.items) == ("default", "drop", 6)
    assert read_table(layout.table("sessions")).drop_columns("places").schema.equals(SESSIONS)
    assert read_table(layout.table("items")).schema.equals(ITEMS)


def test_repeats_can_be_kept(layout):
    assert build(layout, visit("a", "aba") + visit("b", "cc", 1) + filler(), repeats="keep").repeats == "keep"
    assert spelled(layout) == ["aba", "cc"]


def test_a_pause_of_exactly_the_gap_continues_a_session(layout):
    build(layout, visit("a", "ab", pause=120) + visit("a", "cd", minute=241) + filler(), session="2h")
    assert spelled(layout) == ["ab", "cd"]


@pytest.mark.parametrize(("timezone", "expected"), [("UTC", ["abcd"]), ("Asia/Kathmandu", ["ab", "cd"])])
def test_a_day_is_a_local_day(layout, timezone, expected):
    around_midnight_there = visit("a", "abcd", minute=18 * 60 + 13)  # UTC+5:45
    build(layout, around_midnight_there + filler(), session="day", timezone=timezone)
    assert spelled(layout) == expected


def test_an_unknown_time_zone_is_named(layout):
    with pytest.raises(DataError, match="Mars/Olympus"):
        build(layout, filler(), session="day", timezone="Mars/Olympus")


def test_a_session_column_wins_over_users_and_pauses(layout):
    signs_in_later = visit(None, "ab", session="7") + visit("a", "c", day=3, session="7")
    build(layout, signs_in_later + visit("a", "de", day=3, minute=1, session="8") + visit("7", "fg", 4) + filler())
    assert spelled(layout) == ["abc", "de", "fg"]


def test_sessions_numbered_for_each_user_stay_apart(layout):
    report = build(layout, visit("a", "ab", session="1") + visit("b", "cd", 1, session="1") + filler())
    assert spelled(layout) == ["ab", "cd"]
    assert "one ID of one user" in report.notes[0]


def test_strangers_whose_session_ids_collide_stay_apart(layout):
    others = visit("c", "ef", 1, session="2") + visit("d", "gh", 2, session="3")
    report = build(layout, visit("a", "ab", session="1") + visit("b", "cd", minute=9, session="1") + others + filler())
    assert spelled(layout) == ["ab", "cd", "ef", "gh"]
    assert "(1 IDs)" in report.notes[0]


def test_events_of_nobody_are_in_no_session(layout):
    report = build(layout, visit(None, "abc") + filler())
    assert spelled(layout) == []
    assert "3 events have neither a user nor a session" in report.notes[-1]


def test_sequence_orders_equal_times(layout):
    events = [event | {"sequence": -place} for place, event in enumerate(visit("a", "abcdefgh", pause=0))]
    build(layout, events + filler())
    assert spelled(layout) == ["hgfedcba"]


def test_equal_times_get_no_usual_order(layout):
    build(layout, baskets(1200))
    orders = Counter(spelled(layout))
    assert len(orders) == 6
    assert all(150 < count < 250 for count in orders.values())


@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_rows_changes_nothing(layout, seed):
    events = [event | {"time": START + timedelta((event["time"] - START).days)} for event in random_events(seed)]
    first = build(layout, events), [layout.table(name).read_bytes() for name in ("sessions", "items")]
    random.Random(seed).shuffle(events)
    assert (build(layout, events), [layout.table(name).read_bytes() for name in ("sessions", "items")]) == first
    assert build(layout, events, tie_seed=1).hash != first[0].hash


def test_the_hash_is_the_same_in_every_release(layout):
    """Recorded, not derived: if this changes, every user's split changes with it."""
    assert build(layout, baskets(20)).hash == "8fbfc87f1424126768c9e844ab67b5c5"


def test_the_whole_catalogue_can_be_recommended(layout):
    products = [{"item_id": "unsold", "price": 3.0, "text": "Hat"}, {"item_id": "x", "price": 5.0}]
    build(layout, [event | {"price": 1.0} for event in filler()] + visit("z", ["x", "new"], 200, price=9.0), products)
    assert {item: (row["price"], row["current_price"], row["known"]) for item, row in read_items(layout).items()} == {
        "new": (None, 9.0, False),
        "unsold": (3.0, 3.0, True),
        "x": (5.0, 5.0, True),
        "y": (1.0, 1.0, True),
    }
    assert read_sessions(layout, "test") == [["x", "new"]]


def test_held_out_sales_of_the_last_training_day_set_no_price(layout):
    build(layout, [event for n in range(10) for event in visit(f"u{n}", ["x", f"own{n}"], pause=0, price=2.0)])
    priced = {item for item, row in read_items(layout).items() if row["price"]}
    assert priced == {item for items in read_sessions(layout, "train") for item in items}
    assert len(priced) == 8


def test_rare_items_are_counted_in_training_only(layout):
    words = ["abr", "ab", "ba", "sa", "ra", "rn"]
    events = [event for day, word in enumerate(words) for event in visit("u", word, day)]
    build(layout, events, [{"item_id": "unsold"}, {"item_id": "n"}], min_item_count=2, split="4:1:1")
    assert spelled(layout) == ["ab", "ab", "ba", "ra", "rn"]
    assert {item: row["known"] for item, row in read_items(layout).items()} == dict(
        zip("abnr", [True, True, False, False], strict=True)
    )


@pytest.mark.parametrize(
    ("events", "settings", "message"),
    [
        ([], {}, "0 left at the step 'events in sessions'"),
        (visit(None, "abcdef"), {}, "events.user or events.session"),
        (visit("a", "abcdef", pause=60), {}, 'session = "day"'),
        (filler(), {"min_item_count": 9}, "Lower min_item_count"),
        (filler(5), {"protocol": "srgnn"}, "Lower test_days"),
        (filler(5), {"protocol": "mmsbr-paper"}, "needs every item's text, image"),
        (filler(9) + visit("z", "pq", 200), {"protocol": "srgnn", "min_item_count": 1}, "test part is empty"),
    ],
)
def test_an_empty_split_says_why_and_keeps_the_earlier_one(layout, events, settings, message):
    build(layout, filler())
    before = layout.table("sessions").read_bytes(), layout.table("items").read_bytes()
    with pytest.raises(DataError, match=message):
        build(layout, events, **settings)
    assert (layout.table("sessions").read_bytes(), layout.table("items").read_bytes()) == before


def test_events_must_be_ingested_first(layout):
    with pytest.raises(DataError, match="has not been made yet"):
        build_sessions(layout, SplitSettings(), timezone="UTC", max_rejected=0)


def test_a_bot_that_outnumbers_a_small_shop_is_set_aside(layout):
    report = build(layout, visit("bot-17", "c" * 10_001, day=103, pause=0.1) + filler(20))
    assert report.events == 40
    assert "10,001 events are rejected" in report.notes[-1] and "bot-17" not in report.notes[-1]


def test_a_placeholder_user_on_most_events_stops_the_run(layout):
    events = visit("guest", "abc" * 4000, day=100, pause=2) + filler(20)
    with pytest.raises(DataError, match=r"12,000 events .* 10,000 events.*share one ID.*raise max_rejected") as caught:
        build(layout, events)
    assert "guest" not in str(caught.value) and not layout.table("sessions").exists()
    assert build(layout, events, max_rejected=1).events == 40


def test_a_session_past_the_limit_is_rejected_row_by_row(layout):
    events = visit("bot", "ab", day=-9) + visit("bot", "c" * 10_001, pause=0.1) + visit("most", "de" * 5000) + filler()
    report = build(layout, events)
    assert spelled(layout) == ["ab", "de"]
    assert report.steps[0].events - report.steps[1].events == 10_001
    rejected = layout.folder / "rejected_sessions.csv"
    rows = list(csv.DictReader(rejected.read_text("utf-8-sig").splitlines()))
    assert [int(row["position"]) for row in rows] == list(range(3, 10_004))
    assert {(row["source"], row["reason"], row["value"]) for row in rows} == {
        ("log.csv", "in a session of more than 10,000 events", "bot")
    }
    build(layout, filler())
    assert not rejected.exists()


def test_the_last_days_leave_no_day_out_where_times_are_dates(layout):
    days = [visit(f"u{day}{number}", "ab", minute=day * 1440, pause=0) for day in range(4) for number in range(10)]
    build(layout, [event for events in days for event in events], test_days=1)
    parts = Counter(read_table(layout.table("sessions"))["part"].to_pylist())
    assert parts == {"train": 27, "validation": 3, "test": 10}
