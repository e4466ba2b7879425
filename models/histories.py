"""Each customer's newest events, in a file of their own that a model can do without.

Customers can be removed from the file, so it carries its own checksum, and `model.json` does not list it. Folders may
share it through a hard link, so it is only ever replaced, and never written to.
"""

import hashlib
import logging
import mmap
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import compress
from pathlib import Path
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from windowshop.models.data.spans import Indices, spans
from windowshop.models.data.timeline import MAX_HISTORY, Events, Timeline
from windowshop.models.errors import DamagedModelError
from windowshop.models.query import User

HISTORIES = "histories.parquet"
NO_EVENTS = Events(np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64), np.zeros(0))

# In the order of the keys, and each customer's events oldest first. An item is a row of the model's catalogue.
_SCHEMA = pa.schema([("customer", pa.int64()), ("item", pa.int32()), ("type", pa.int8()), ("time", pa.timestamp("us"))])
_GROUP_ROWS = 8192  # a request reads one row group
_SEAL = b"sha256 of the rest of this file: "
_DIGITS = 64

log = logging.getLogger(__name__)


def customer_key(salt: str, user: User) -> int:
    """The value of storage's `customer_key_sql`, for the ID as ingest spells it."""
    text = re.sub(r"^([0-9]+)[.,]0$", r"\1", str(user).strip())
    return int(hashlib.sha256((salt + text).encode(errors="surrogatepass")).hexdigest()[:15], 16)


def write_histories(folder: Path, timeline: Timeline, salt: str) -> None:
    """A log without customers gets no file."""
    customers = np.repeat(timeline.customers, np.diff(timeline.offsets))
    places = np.flatnonzero((customers != 0) & (timeline.events.items >= 0))
    places = places[np.argsort(customers[places], kind="stable")]
    keys = customers[places]
    is_newest = np.ones(len(keys), dtype=bool)
    is_newest[:-MAX_HISTORY] = keys[:-MAX_HISTORY] != keys[MAX_HISTORY:]
    places = places[is_newest]

    def group(at: Indices) -> pa.Table:
        events = timeline.events[at]
        microseconds = np.round(events.times * 1e6).astype(np.int64)
        return pa.table([customers[at], events.items, events.types, microseconds], schema=_SCHEMA)

    if len(places):
        starts = range(0, len(places), _GROUP_ROWS)
        _write(folder / HISTORIES, (group(places[start : start + _GROUP_ROWS]) for start in starts), salt)


def forget(folder: Path, user: User) -> bool:
    """Remove a customer from this folder alone, and say whether they were there."""
    return bool(forget_all([folder], [user]))


def forget_all(folders: Iterable[Path], users: Collection[User]) -> Counter[User]:
    """Remove customers, and count the folders that had each. Folders that shared a file share the new one."""
    sharing: dict[tuple[int, int], list[Path]] = {}
    for folder in folders:
        with suppress(FileNotFoundError):
            stat = (folder / HISTORIES).stat()
            sharing.setdefault((stat.st_dev, stat.st_ino), []).append(folder)
    removed: Counter[User] = Counter()
    for first, *others in sharing.values():
        if found := _remove(first / HISTORIES, users):
            for folder in others:
                Histories(first).share_with(folder)
            removed.update(found * (1 + len(others)))
    return removed


def stamp(folder: Path) -> object:
    """It changes whenever the folder's histories do, and is None where it has none."""
    try:
        stat = (folder / HISTORIES).stat()
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def verify_histories(folder: Path) -> None:
    if (found := stamp(folder)) and not _is_sealed(folder / HISTORIES, found):
        raise DamagedModelError(
            f"{folder} is not a whole saved model ({HISTORIES} does not match its checksum). `windowshop run` "
            "restores or replaces a damaged one. Without that file, it answers as if it knew no customer."
        )


class Histories:
    """Those of a folder as they are now: a customer who is forgotten there is unknown from the next request on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._reader: _Reader | None = None
        self._stamp: object = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[type["Histories"], tuple[Path]]:
        return Histories, (self.folder,)

    def of(self, users: Sequence[User | None]) -> tuple[Events, Indices, Indices]:
        """Events, and for each user where theirs start and how many they are."""
        with self._lock:
            if not (reader := self._current()):
                nothing = np.zeros(len(users), dtype=np.int64)
                return NO_EVENTS, nothing, nothing
            keys = self._keys(reader.salt, users)
            table = reader.rows(keys)
        customers, items, types = (table[name].to_numpy() for name in ("customer", "item", "type"))
        starts = np.searchsorted(customers, keys)
        events = Events(items, types, table["time"].to_numpy().astype(np.int64) / 1e6)
        return events, starts, np.searchsorted(customers, keys, side="right") - starts

    def share_with(self, folder: Path) -> None:
        if stamp(self.folder):
            with _replacing(folder / HISTORIES) as temporary:
                try:
                    temporary.hardlink_to(self.folder / HISTORIES)
                except OSError:  # another disk, or one without hard links
                    shutil.copy(self.folder / HISTORIES, temporary)

    def _keys(self, salt: str, users: Sequence[User | None]) -> Indices:
        return _customer_keys(salt, users)

    def _current(self) -> "_Reader | None":
        if (found := stamp(self.folder)) != self._stamp:
            self._reader = None
            try:
                self._reader = _Reader.open(self.folder / HISTORIES)
            except DamagedModelError as error:  # it was whole when the model was loaded, and shoppers are waiting
                log.warning("%s", error)
            self._stamp = found
        return self._reader


class _Reader:
    def __init__(self, file: pq.ParquetFile) -> None:
        self.file = file
        metadata = file.metadata
        self.salt: str = metadata.metadata[b"salt"].decode()
        ranges = [metadata.row_group(group).column(0).statistics for group in range(file.num_row_groups)]
        self._lowest = np.array([keys.min for keys in ranges], dtype=np.int64)
        self._highest = np.array([keys.max for keys in ranges], dtype=np.int64)

    @classmethod
    def open(cls, path: Path) -> "_Reader | None":
        verify_histories(path.parent)
        with suppress(FileNotFoundError):
            return cls(pq.ParquetFile(path))
        return None

    def rows(self, keys: Indices) -> pa.Table:
        keys = np.unique(keys)
        firsts = np.searchsorted(keys, self._lowest)
        ends = np.searchsorted(keys, self._highest, side="right")
        parts = []
        for group in np.flatnonzero(firsts < ends).tolist():
            table = self.file.read_row_group(group, use_threads=False)
            wanted = keys[firsts[group] : ends[group]]
            customers = table["customer"].to_numpy()
            starts = np.searchsorted(customers, wanted)
            parts.append(table.take(spans(starts, np.searchsorted(customers, wanted, side="right") - starts)[1]))
        return pa.concat_tables(parts) if parts else _SCHEMA.empty_table()


def _customer_keys(salt: str, users: Iterable[User | None]) -> Indices:
    return np.array([0 if user is None else customer_key(salt, user) for user in users], dtype=np.int64)


def _remove(path: Path, users: Collection[User]) -> list[User]:
    """Those of the `users` who were there."""
    if not (reader := _Reader.open(path)):
        return []
    with reader.file as file:
        keys = _customer_keys(reader.salt, users)
        found = pc.unique(reader.rows(keys)["customer"])
        if len(found):
            groups = map(file.read_row_group, range(file.num_row_groups))
            _write(path, (group.filter(pc.invert(pc.is_in(group["customer"], found))) for group in groups), reader.salt)
    return list(compress(users, np.isin(keys, found.to_numpy())))


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    temporary = path.with_name(f".{path.name}.tmp")
    temporary.unlink(missing_ok=True)  # what a killed process left may be a link to another folder's file
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _write(path: Path, groups: Iterable[pa.Table], salt: str) -> None:
    options = {"use_dictionary": ["customer", "type"], "write_statistics": ["customer"], "store_schema": False}
    with _replacing(path) as temporary:
        with pq.ParquetWriter(temporary, _SCHEMA, compression="zstd", **options) as writer:
            for group in filter(len, groups):
                writer.write_table(group)
            writer.add_key_value_metadata({"salt": salt, "checksum": _SEAL + bytes(_DIGITS)})
        place, _, checksum = _seal(temporary)
        with temporary.open("r+b") as file:
            file.seek(place)
            file.write(checksum)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)


def _seal(path: Path) -> tuple[int, bytes, bytes]:
    """Where the footer holds the checksum, what stands there, and what should."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        place = content.rfind(_SEAL) + len(_SEAL)
        checksum = hashlib.sha256()
        while block := file.read(min(1 << 20, place - file.tell())):
            checksum.update(block)
        checksum.update(content[place + _DIGITS :])
        return place, content[place : place + _DIGITS], checksum.hexdigest().encode()


@lru_cache(maxsize=1024)
def _is_sealed(path: Path, stamp: object) -> bool:
    """A run asks after one model many times. Any write changes the `stamp`."""
    if not path.stat().st_size:
        return False
    _, stated, checksum = _seal(path)
    return stated == checksum
