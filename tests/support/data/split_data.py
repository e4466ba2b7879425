"""Small event logs written as a source would write them, and splits read back in the log's own IDs."""

import random
from datetime import datetime, timedelta

import pyarrow as pa

from windowshop.storage.schemas import EVENTS, PRODUCTS
from windowshop.storage.sessions.build import build_sessions
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.store.disk import read_table, write_table

START = datetime(2024, 3, 1)


def visit(user, items, day=0, minute=0, pause=1, **columns):
    """One user's events, `pause` minutes apart."""
    first = START + timedelta(days=day, minutes=minute)
    return [
        {"user": user, "item_id": item, "time": first + timedelta(minutes=pause * place), **columns}
        for place, item in enumerate(items)
    ]


def filler(count=3, day=100):
    """Later sessions of the items x and y, so that there are enough to split."""
    return [event for number in range(count) for event in visit(f"filler{number}", "xy", day + number)]


def random_events(seed, *, visits=150, items=40, users=40, days=30, pause=20):
    """Some items are rare, some repeat, and some pauses pass half an hour. A user's times all differ."""
    rng = random.Random(seed)
    names, weights = [f"i{number}" for number in range(items)], [1 / (1 + number) ** 1.2 for number in range(items)]
    events = []
    for _ in range(visits):
        user, time = f"u{rng.randrange(users)}", START + timedelta(seconds=rng.uniform(0, days * 86400))
        for item in rng.choices(names, weights, k=rng.choice([1, 2, 2, 3, 5, 8])):
            time += timedelta(minutes=rng.expovariate(1 / pause))
            events.append(
                {"user": user, "item_id": item, "time": time, "price": rng.choice([None, 1.0, 2.0, 4.5, 7.0])}
            )
    return events


def write_log(layout, events, products=()):
    """Items that `products` leaves out are added as unlisted."""
    rows = [{"source": "log.csv", "position": position, **event} for position, event in enumerate(events, 1)]
    unlisted = {event["item_id"]: {"item_id": event["item_id"], "listed": False} for event in events}
    catalogue = unlisted | {product["item_id"]: {"listed": True, **product} for product in products}
    write_table(pa.Table.from_pylist(rows, EVENTS), layout.table("events"))
    write_table(pa.Table.from_pylist(list(catalogue.values()), PRODUCTS), layout.table("products"))


def build(layout, events, products=(), *, timezone="UTC", max_rejected=0.05, **settings):
    write_log(layout, events, products)
    return build_sessions(layout, SplitSettings(**settings), timezone=timezone, max_rejected=max_rejected)


def read_items(layout):
    return {row["item_id"]: row for row in read_table(layout.table("items")).to_pylist()}


def read_sessions(layout, *parts):
    ids = list(read_items(layout))
    rows = read_table(layout.table("sessions")).to_pylist()
    return [[ids[item] for item in row["items"]] for row in rows if not parts or row["part"] in parts]


def read_examples(layout, *parts):
    """Each (prefix, target), a session's longest first."""
    rows = [row for row in read_table(layout.table("sessions")).to_pylist() if row["part"] in parts]
    return [
        (items[:end], items[end])
        for row, items in zip(rows, read_sessions(layout, *parts), strict=True)
        for end in reversed(range(row["first_target"], len(items)))
    ]
