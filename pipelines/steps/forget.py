"""`windowshop forget`: taking customers out of the whole store.

They are put on the list first, and the tables that tell what is theirs change last, so a repeat finishes what a kill
has left.
"""

import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models import histories
from windowshop.models.errors import DamagedModelError
from windowshop.models.model_folder import DESCRIPTION, without_checksums
from windowshop.models.query import User
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps import exports
from windowshop.pipelines.steps.gc import holding_store, leftovers, remove
from windowshop.pipelines.steps.ingest import split_sessions
from windowshop.pipelines.steps.models.bucket import BucketError, update_bucket
from windowshop.pipelines.steps.models.gate.export import ACTIVITY, DAYS, Days, count_days, day_numbers
from windowshop.pipelines.steps.models.gate.holdout import HOLDOUT
from windowshop.storage.errors import DataError
from windowshop.storage.remote import copies
from windowshop.storage.sessions.customers import read_salt
from windowshop.storage.sessions.erasure import erase, having_events
from windowshop.storage.sessions.forgotten import EVERY_DATASET, as_ingested, customer_keys, remember
from windowshop.storage.sources.shop.events.frames import erase_from_frame, reads_frame
from windowshop.storage.store.database import Connection, connect
from windowshop.storage.store.disk import DamagedError, read_table, replacing, write_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import run_lock
from windowshop.storage.store.registry import Registry


@dataclass(frozen=True)
class Removed:
    counts: dict[str, Counter[str]]  # by data set, and then by kind
    unknown: list[int]  # the places, from 1, of the IDs that had no event or history


@dataclass(frozen=True)
class _Share:
    """What the customers add to the present sessions."""

    days: Days
    days_without: Days
    items: pa.Array  # the IDs that nobody else has in a session


def forget(project: Path, datasets: dict[str, Dataset], given: Collection[str], only: Collection[str]) -> Removed:
    """`only` names data sets. Without any it means all, with those that the config has lost or will gain."""
    shared = Layout(project, "")
    counts = {}
    known: set[str] = set()
    with run_lock(shared), holding_store(project, datasets) as layouts:
        stopped = list(leftovers(shared.store))
        with connect(shared.store) as db:
            users = as_ingested(db, given)
            remember(db, shared.forgotten, users, only or [EVERY_DATASET])
            for path in stopped:
                remove(path)
            if not any(reads_frame(data.source, data.layout) for data in datasets.values()):
                shared.frame("events").unlink(missing_ok=True)  # no config says which column names the customer
            for layout in layouts:
                if layout.dataset in only or not only:
                    counts[layout.dataset] = +_forget(db, layout, datasets.get(layout.dataset), users, known)
        faults = []
        for data in datasets.values():
            try:
                update_bucket(data.registry, data.run.publish_to if data.name in counts else None)
            except BucketError as error:  # the other data sets' buckets may be in reach
                faults.append(f"{data.name}: {error}")
    if faults:
        raise DataError("\n".join([*faults, "Until then, that bucket and its servers still have the histories."]))
    return Removed(counts, [place for place, user in enumerate(users, 1) if user not in known])


def _forget(db: Connection, layout: Layout, data: Dataset | None, users: list[str], known: set[str]) -> Counter[str]:
    """Add to `known` the users of whom something was found."""
    counts: Counter[str] = Counter()
    keys = customer_keys(db, users, read_salt(layout))
    share = _share(layout, keys)
    stats = {folder: folder.stat() for folder in Registry(layout.models).saved()}
    found = _forget_histories(list(stats), users)
    known.update(map(str, found))
    counts["histories in model folders"] = found.total()
    for folder, stat in stats.items():
        own_keys = [*keys, *_own_keys(folder, users)]
        counts["held-out sessions in model folders"] += _forget_in_gate(folder, own_keys, share)
        os.utime(folder, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # `gc` tells a model's age by it
    with suppress(DataError):
        counts["rows of the table that `train` kept"] = erase_from_frame(data.source, layout) if data else 0
    if not layout.folder.is_dir():
        return counts

    counts["rows of exports"] = exports.forget(layout, users)
    counts["copies of a remote event log"] = copies.discard(layout, "events")
    with_events = having_events(db, layout, users)
    known.update(with_events)
    if with_events or share:
        for path in layout.folder / "rejected_sessions.csv", layout.table("timeline"), layout.table("sessions"):
            path.unlink(missing_ok=True)
    erased = erase(layout)
    counts["events"] = erased.events
    counts["rejected rows"] = sum(erased.rejected.values())
    if data and layout.table("events").exists() and not layout.table("sessions").exists():
        with suppress(DataError):  # as when too few sessions are left, which the next run will say
            split_sessions(data)
    return counts


def _forget_histories(folders: list[Path], users: list[str]) -> Counter[User]:
    for folder in folders:
        try:
            histories.verify_histories(folder)
        except DamagedModelError:  # it cannot be cleaned, and the model works without it
            (folder / histories.HISTORIES).unlink()
    return histories.forget_all(folders, users)


def _own_keys(folder: Path, users: list[str]) -> list[int]:
    """A model keeps the salt that it was made with, though the data set's may have been lost since."""
    salt = histories.read_salt(folder)
    return [] if salt is None else [histories.customer_key(salt, user) for user in users]


def _share(layout: Layout, keys: list[int]) -> _Share | None:
    """None if the timeline lacks them."""
    try:
        theirs = np.isin(read_table(layout.table("timeline"), ["customer"])["customer"].to_numpy(), keys)
        if not theirs.any():
            return None
        sessions = read_table(layout.table("sessions"))
        ids = read_table(layout.table("items"), ["item_id"])["item_id"]
    except DataError:
        layout.table("timeline").unlink(missing_ok=True)  # the next run makes it again
        return None
    theirs = theirs[pc.list_element(sessions["places"], 0).to_numpy()]
    days = day_numbers(sessions["time"])
    items = np.setdiff1d(*(pc.list_flatten(sessions["items"].filter(rows)).to_numpy() for rows in (theirs, ~theirs)))
    return _Share(count_days(days[theirs]), count_days(days[~theirs]), ids.take(items).combine_chunks())


def _forget_in_gate(folder: Path, keys: list[int], share: _Share | None) -> int:
    """Return how many held-out sessions went. The counts of the accepted export follow, or the next would seem cut."""
    changed = {}
    removed = 0
    if (held := _readable(folder / HOLDOUT)) is not None and "customer" in held.column_names:
        theirs = np.isin(held["customer"].fill_null(0).to_numpy(), keys)
        if removed := int(theirs.sum()):
            changed[HOLDOUT] = held.filter(~theirs)
    if share and (days := _readable(folder / DAYS)):
        # Never below what is left now, so that a repeat takes nothing more away.
        counts = {
            day: max(count - share.days.get(day, 0), min(count, share.days_without.get(day, 0)))
            for day, count in zip(days["day"].to_pylist(), days["sessions"].to_pylist(), strict=True)
        }
        changed[DAYS] = days.set_column(1, "sessions", [list(counts.values())]).filter(pc.field("sessions") > 0)
    if share and len(share.items) and (activity := _readable(folder / ACTIVITY)):
        changed[ACTIVITY] = activity.filter(~pc.field("item_id").isin(share.items))
    if changed:
        # Two files cannot change at once, so the description stops vouching for these. They have checksums inside.
        with suppress(DamagedModelError), replacing(folder / DESCRIPTION) as temporary:
            temporary.write_text(without_checksums(folder, changed), encoding="utf-8")
    for name, table in changed.items():
        write_table(table, folder / name)
    return removed


def _readable(path: Path) -> pa.Table | None:
    """A damaged file cannot be cleaned, so it goes."""
    try:
        return read_table(path) if path.exists() else None
    except DamagedError:
        path.unlink()
        return None
