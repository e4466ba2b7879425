"""What a training rests on: the sessions, and what the shop said of their items when they were first split.

The snapshot stays while products come, go and change, so the models stay too. It is taken anew when the sessions
change, or when most of their items do.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.sessions import Flags, Sessions
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.tables import read_by_item, read_items, read_timeline
from windowshop.storage.store.disk import digest, read_table

TABLE = "snapshot"
LARGE_CHANGE = 0.5  # of the items in sessions


def sessions_key(data: Dataset) -> str:
    """A hash of the split in terms of item IDs. Items that are in no session shift the rows, but not this."""
    table = read_table(data.layout.table("sessions"))
    ids = read_items(data, "item_id")["item_id"]
    sessions = Sessions.from_arrow(table)
    occurs = sessions.counts(len(ids)) > 0
    arrays = [sessions.offsets, sessions.first_targets, table["time"].cast(pa.int64()).fill_null(0)]
    items = sessions.items
    if timeline := read_timeline(data):
        events = timeline.events[timeline.events.items >= 0]
        occurs[events.items] = True
        items = np.concatenate([items, events.items])
        arrays += [events.types, events.times, timeline.offsets, timeline.history_starts]
    content = hashlib.sha256()
    for array in np.cumsum(occurs)[items], *arrays:
        content.update(np.ascontiguousarray(array, dtype="<i8").data)
    return digest(content.hexdigest(), pc.value_counts(table["part"]).to_pylist(), ids.filter(occurs).to_pylist())


def take(data: Dataset, items: pa.Table, offered: Flags, sessions: str) -> pa.Table:
    details = {
        "text": items["text"],
        "photo": read_by_item(data, "images", "content_hash")["content_hash"],
        "category": items["category"],
        "price": items["current_price"].is_valid(),  # a sale is no reason to train again
    }
    table = pa.table(
        {"sessions": pa.repeat(sessions, len(items)), "item_id": items["item_id"], "offered": offered}
        | {name: column.cast(pa.string()).fill_null("") for name, column in details.items()}
    )
    return table.filter(in_sessions(data, len(items)))


def in_sessions(data: Dataset, items: int) -> Flags:
    return Sessions.from_arrow(read_table(data.layout.table("sessions"))).counts(items) > 0


def outdated(data: Dataset, now: pa.Table) -> tuple[bool, list[str]]:
    """Whether the stored snapshot must give way to the one taken `now`, and notes on a catalogue that is the cause."""
    path = data.layout.table(TABLE)
    if not path.exists():
        return True, []
    then = read_table(path)
    other_sessions = then["sessions"][0] != now["sessions"][0]
    then = then.take(pc.index_in(now["item_id"], then["item_id"]))  # null for a new item, which the shares leave out
    # Where no photo is read any more, the models that are left have nothing to learn anew.
    read = [name for name in ("text", "photo", "category", "price") if pc.max(now[name]).as_py()]
    shares = {name: pc.mean(pc.and_(pc.not_equal(then[name], now[name]), now["offered"])).as_py() for name in read}
    notes = [
        f"The {name} is new for {share:.0%} of the items in sessions, which is too much to follow without training."
        for name, share in shares.items()
        if share and share > LARGE_CHANGE
    ]
    return other_sessions or bool(notes), notes


def offered_then(data: Dataset, ids: list[str], offered: Flags) -> Flags:
    """A withdrawn target is a miss, so trials of the same sessions can be compared only if they agree on these."""
    then = read_table(data.layout.table(TABLE), ["item_id", "offered"])
    earlier = then["offered"].take(pc.index_in(pa.array(ids), then["item_id"]))
    flags: Flags = pc.coalesce(earlier, offered).to_numpy()
    return flags
