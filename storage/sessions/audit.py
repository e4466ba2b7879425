"""The leak audit: patterns in a split that raise scores without saying anything about shoppers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from windowshop.storage.sessions.summary import Ties, flatten
from windowshop.storage.store.disk import read_json, read_table
from windowshop.storage.store.layout import Layout

Array = NDArray[Any]

SAMPLE_EVENTS = 1_000_000
# Items further apart in a session are not compared, which keeps the work linear in its length.
PAIR_DISTANCE = 5
MIN_PAIR_SESSIONS = 4
# Shorter sessions recur by chance: two popular items are often bought together.
MIN_DUPLICATE_LENGTH = 5
# A share of fewer cases than this is not called suspicious.
MIN_CASES = 20


class Finding(BaseModel):
    name: str
    value: float  # a share
    suspicious: bool
    message: str


def audit(layout: Layout) -> list[Finding]:
    sessions = read_table(layout.table("sessions"), ["part", "items", "first_target"])
    train, test = (sessions.filter(pc.equal(sessions["part"], part)) for part in ("train", "test"))
    return [
        _repeated_targets(_sample(test)),
        _tied_times(layout),
        _global_order(_sample(sessions)),
        _duplicated_sessions(train, test),
    ]


def _repeated_targets(test: pa.Table) -> Finding:
    items, session_rows, places = _events(test)
    is_target = places >= test["first_target"].to_numpy()[session_rows]
    share = _share(~_first_in_session(items, session_rows)[is_target])
    suspicious = share > 0.5 and is_target.sum() >= MIN_CASES
    message = f"{share:.1%} of test targets are already in their session."
    if suspicious:
        message += ' Echoing the session would mostly be right. If rows are units or reloads, set repeats = "drop".'
    return Finding(name="repeated_targets", value=share, suspicious=suspicious, message=message)


def _tied_times(layout: Layout) -> Finding:
    recorded = read_json(layout.metadata("ties"))["ties"]
    if recorded is None:
        message = "A prepared split has no times, so ties cannot be counted."
        return Finding(name="tied_times", value=0, suspicious=False, message=message)
    ties = Ties(**recorded)
    suspicious = ties.file_order and ties.share > 0.1
    message = f"{ties.share:.1%} of events have the same time as the one before them in their session."
    if suspicious:
        message += ' This protocol keeps them in file order, which a model can learn; protocol = "default" does not.'
    elif ties.share and not ties.file_order:
        message += " They are put in random order, so the file's order cannot leak."
    return Finding(name="tied_times", value=ties.share, suspicious=suspicious, message=message)


def _global_order(sessions: pa.Table) -> Finding:
    """If a sorted file gave the order, each pair of items always comes the same way round."""
    items, session_rows, _ = _events(sessions)
    first = _first_in_session(items, session_rows)
    earlier, later = np.concatenate(list(_nearby_pairs(items[first], session_rows[first])), axis=1)
    pairs = np.minimum(earlier, later) << 32 | np.maximum(earlier, later)
    _, example, pair_of, counts = np.unique(pairs, return_index=True, return_inverse=True, return_counts=True)
    ascending = np.bincount(pair_of, weights=earlier < later)
    common = counts >= MIN_PAIR_SESSIONS
    one_way = example[common & ((ascending == 0) | (ascending == counts))]
    share = _count_outside_cycles(earlier[one_way], later[one_way]) / max(common.sum(), 1)
    chance = _share(2.0 ** (1 - counts[common]))
    # Real browsing has some direction (a phone, then its case), so the bar is halfway from chance to always.
    suspicious = share > (1 + chance) / 2 and common.sum() >= MIN_CASES
    message = (
        f"{share:.1%} of the {common.sum():,} item pairs that meet in {MIN_PAIR_SESSIONS} or more sessions always "
        f"follow one order of the items; chance would give up to {chance:.1%}."
    )
    if not common.any():
        message = f"No two items meet in {MIN_PAIR_SESSIONS} sessions, so their order cannot be judged."
    elif suspicious:
        message += (
            " Sessions seem to follow one global item order, as when a sorted file decides it. "
            "A model can learn that order, and its scores will overstate what it knows about shoppers."
        )
    return Finding(name="global_order", value=share, suspicious=suspicious, message=message)


def _count_outside_cycles(earlier: Array, later: Array) -> int:
    """A before B, B before C and C before A are habits that no single order of the items could give."""
    size = max(earlier.max(initial=0), later.max(initial=0)) + 1
    graph = coo_array((np.ones(len(earlier)), (earlier, later)), shape=(size, size))
    _, cycles = connected_components(graph, connection="strong")
    return int((cycles[earlier] != cycles[later]).sum())


def _duplicated_sessions(train: pa.Table, test: pa.Table) -> Finding:
    """Copies in the same order are set against copies in reverse, which measure what popularity alone gives."""
    seen = np.concatenate([_fingerprints(chunk) for chunk in _chunks(train)])
    test = _sample(test)
    copied, reversed_copied = np.isin([_fingerprints(test), _fingerprints(test, reverse=True)], seen)
    long = flatten(test)[1] >= MIN_DUPLICATE_LENGTH
    share = _share(copied)
    chance = _share(reversed_copied)
    long_share = _share(copied[long])
    long_chance = _share(reversed_copied[long])
    suspicious = (long_share - long_chance > 0.1 and long.sum() >= MIN_CASES) or (
        share - chance > 0.5 and len(test) >= MIN_CASES
    )
    message = (
        f"{share:.1%} of test sessions are also in training, item for item ({chance:.1%} are there in reverse). "
        f"Of those with {MIN_DUPLICATE_LENGTH} or more items, {long_share:.1%} are ({long_chance:.1%} in reverse)."
    )
    if suspicious:
        message += " That is more than popular items explain. Look for overlapping exports, bots or standing orders."
    return Finding(name="duplicated_sessions", value=share, suspicious=suspicious, message=message)


def _sample(sessions: pa.Table) -> pa.Table:
    """Evenly spaced sessions that hold about `SAMPLE_EVENTS` events."""
    events = pc.sum(pc.list_value_length(sessions["items"])).as_py()
    return sessions.take(np.arange(0, len(sessions), 1 + events // SAMPLE_EVENTS))


def _chunks(sessions: pa.Table, rows: int = 100_000) -> Iterator[pa.Table]:
    return (sessions.slice(start, rows) for start in range(0, len(sessions), rows))


def _events(sessions: pa.Table) -> tuple[Array, Array, Array]:
    """For each event: its item, its session's row, and its place in that session from 0."""
    items, lengths = flatten(sessions)
    session_rows = np.repeat(np.arange(len(lengths)), lengths)
    return items.astype(np.int64), session_rows, np.arange(len(items)) - (lengths.cumsum() - lengths)[session_rows]


def _first_in_session(items: Array, session_rows: Array) -> Array:
    first = np.zeros(len(items), dtype=bool)
    first[np.unique(session_rows << 32 | items, return_index=True)[1]] = True
    return first


def _nearby_pairs(items: Array, session_rows: Array) -> Iterator[Array]:
    """For each distance, (2, pairs): the earlier items and the later ones."""
    for distance in range(1, PAIR_DISTANCE + 1):
        together = session_rows[:-distance] == session_rows[distance:]
        yield np.stack([items[:-distance][together], items[distance:][together]])


def _fingerprints(sessions: pa.Table, *, reverse: bool = False) -> Array:
    """A 64-bit number for each session, which depends on its items and their order."""
    items, session_rows, places = _events(sessions)
    starts = np.flatnonzero(places == 0)
    if reverse:
        places = np.bincount(session_rows)[session_rows] - 1 - places
    mixed = ((places + 1) << 32 | items).astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return np.add.reduceat(mixed, starts)


def _share(cases: Array) -> float:
    return float(cases.mean()) if len(cases) else 0.0
