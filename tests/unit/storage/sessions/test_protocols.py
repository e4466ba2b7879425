"""Each published protocol against a plain implementation of its description."""

import random
from collections import Counter
from datetime import timedelta
from typing import get_args

import pytest
from pydantic import ValidationError
from split_data import START, build, random_events, read_examples, read_items, read_sessions, visit, write_log

from windowshop.storage.sessions.build import build_sessions
from windowshop.storage.sessions.protocols import PROTOCOLS, ProtocolName, SplitSettings
from windowshop.storage.sources.clicks.diginetica import DigineticaSource
from windowshop.storage.sources.clicks.yoochoose import YoochooseSource
from windowshop.storage.sources.prepared.source import PreparedSource
from windowshop.storage.store.layout import Layout


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path, "shop")


def grouped(events, key):
    """Sessions of two or more events, in the order of their first rows."""
    sessions = {}
    for event in events:
        sessions.setdefault(key(event), []).append(event)
    return {name: rows for name, rows in sessions.items() if len(rows) > 1}


def common_items(sessions):
    counts = Counter(event["item_id"] for rows in sessions.values() for event in rows)
    return {name: [e["item_id"] for e in rows if counts[e["item_id"]] >= 5] for name, rows in sessions.items()}


def seen_in(train, sessions):
    seen = {item for items in train for item in items}
    return [kept for items in sessions if len(kept := [item for item in items if item in seen]) > 1]


def catalogue(count=40):
    return [
        {"item_id": f"i{number}", "text": "t", "image": "i.jpg", "category": "large", "price": 1.0 + number}
        for number in range(count)
    ]


@pytest.mark.parametrize(("seed", "recent"), [(0, 1), (1, 4), (2, 64)])
def test_srgnn(layout, seed, recent):
    rng = random.Random(seed)
    events = []
    for number in range(600):
        items = [str(int(rng.paretovariate(0.3))) for _ in range(rng.randint(1, 6))]
        events += visit(None, items, rng.randrange(30), pause=0, session=f"s{number}")
    sessions = grouped(events, lambda event: event["session"])
    dated = [(sessions[name][-1]["time"], items) for name, items in common_items(sessions).items() if len(items) > 1]
    dated.sort(key=lambda pair: pair[0])
    boundary = dated[-1][0] - timedelta(days=7)
    train = [items for date, items in dated if date < boundary]
    test = seen_in(train, [items for date, items in dated if date > boundary])
    owners = [number for number, items in enumerate(train) for _ in items[1:]]
    train = train[owners[-(len(owners) // recent)] :]

    write_log(layout, events)
    report = build_sessions(layout, SplitSettings(protocol="srgnn"), timezone="UTC", max_rejected=0, recent=recent)

    assert read_sessions(layout, "train", "validation") == train
    assert read_sessions(layout, "test") == test
    assert report.parts["validation"] == max(1, len(train) // 10)
    assert report.examples["test"] == sum(len(items) - 1 for items in test)
    assert report.repeats == "keep"
    assert "published protocol" in report.notes[-1]


@pytest.mark.parametrize("protocol", ["mmsbr-paper", "mmsbr-paper-cold"])
def test_mmsbr_as_its_paper_describes_it(layout, protocol):
    events = sorted(random_events(5) + visit("late", ["i0"] + ["i40"] * 5, 40), key=lambda event: event["time"])
    products = catalogue(41)
    products[1]["image"] = products[2]["text"] = products[3]["price"] = None
    usable = [event for event in events if event["item_id"] not in ("i1", "i2")]
    sessions = grouped(usable, lambda event: (event["user"], event["time"].date()))
    by_time = sorted(common_items(sessions).items(), key=lambda pair: sessions[pair[0]][-1]["time"])
    kept = [items for _, items in by_time if len(items) > 1]
    train, test = kept[: len(kept) * 7 // 10], kept[len(kept) * 9 // 10 :]
    if protocol == "mmsbr-paper":
        test = seen_in(train, test)

    build(layout, events, products, protocol=protocol)

    assert read_sessions(layout, "train") == train
    assert read_examples(layout, "test") == [(items[:-1], items[-1]) for items in test]
    assert ("i40" in read_items(layout)) == (protocol == "mmsbr-paper-cold")


@pytest.mark.parametrize("seed", range(2))
def test_mmsbr_as_its_code_does_it(layout, seed):
    events = random_events(seed, visits=400, users=150) + visit("a", ["i0", "i9"] * 13)
    # These end the numbering, and the rare-item filter leaves them one item each.
    events += [event for number in range(20) for event in visit(f"z{number}", ["i0", f"i{40 + number}"])]
    events = [event | {"time": START + timedelta((event["time"] - START).days)} for event in events]
    random.Random(seed).shuffle(events)
    products = catalogue(60)
    products[1]["price"] = None
    products[2]["category"] = products[3]["category"] = "small"
    for product in products[4:9]:
        product |= {"category": "one price", "price": 2.0}
    usable = [event for event in events if int(event["item_id"][1:]) not in range(1, 9)]
    sessions = common_items(grouped(usable, lambda event: f"{event['user']}{event['time'].timestamp():.0f}"))
    numbered = {number: sessions[name] for number, name in enumerate(sorted(sessions), 1) if sessions[name]}
    boundary = int(max(numbered) / 10 * 9)
    train = [items[:20] for number, items in numbered.items() if len(items) > 1 and number < boundary]
    test = seen_in(train, [items[:20] for number, items in numbered.items() if number >= boundary])

    build(layout, events, products, protocol="mmsbr-code")

    assert read_sessions(layout, "train", "validation") == train
    assert read_examples(layout, "test") == [(items[:-1], items[-1]) for items in test]
    assert max(map(len, train)) == 20


def test_keys_override_the_protocol_and_the_source():
    protocol = SplitSettings(protocol="srgnn", min_item_count=2, test_days=3).resolve_protocol(test_days=1, recent=4)
    assert (protocol.min_item_count, protocol.test_days, protocol.recent, protocol.repeats) == (2, 3, 4, "keep")
    assert SplitSettings(protocol="srgnn", split="8:1:1").resolve_protocol().split_by == "time"
    assert SplitSettings(test_days=1).resolve_protocol().split_by == "last_days"
    assert set(PROTOCOLS) == set(get_args(ProtocolName))


def test_shares_are_exact(layout):
    events = [event for day in range(30) for event in visit("u", "ab", day)]
    assert build(layout, events, split=[0.7, 0.1, 0.2]).parts == {"train": 21, "validation": 3, "test": 6}


@pytest.mark.parametrize(
    "keys",
    [
        {"session": "session_id"},
        {"session": "0m"},
        {"split": "9:1"},
        {"split": [1, 0, 1]},
        {"split": "7:2:1", "test_days": 1},
        {"protocol": "mmsbr"},
        {"min_item_count": 0},
    ],
)
def test_bad_keys_are_refused(keys):
    with pytest.raises(ValidationError):
        SplitSettings(**keys)


@pytest.mark.parametrize("source", [PreparedSource, YoochooseSource, DigineticaSource])
def test_keys_sit_beside_those_of_a_source(source):
    assert not set(source.model_fields) & set(SplitSettings.model_fields)
