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
from typing import NamedTuple, Self

import numpy as np

from windowshop.models.data.arrays import Arrays, map_arrays, write_arrays
from windowshop.models.data.spans import Indices
from windowshop.models.data.timeline import MAX_HISTORY, Events, Timeline
from windowshop.models.errors import DamagedModelError
from windowshop.models.query import User

HISTORIES = "histories.safetensors"

_FLOAT_SUFFIX = re.compile(r"^([0-9]+)[.,]0$")
_SEAL = b"sha256 of the rest of this file: "
_DIGITS = 64

log = logging.getLogger(__name__)


def customer_key(salt: str, user: User) -> int:
    """The value of storage's `customer_key_sql`, for the ID as ingest spells it."""
    text = str(user).strip()
    text = whole[1] if (whole := _FLOAT_SUFFIX.match(text)) else text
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
    if len(places):
        customers, starts = np.unique(customers[places], return_index=True)
        _Stored(salt, customers, np.append(starts, len(places)), timeline.events[places]).write(folder)


def read_salt(folder: Path) -> str | None:
    stored = _Stored.open(folder)
    return stored.salt if stored else None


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
        if found := _remove(first, users):
            for folder in others:
                Histories(first).share_with(folder)
            removed.update(found * (1 + len(others)))
    return removed


def stamp(folder: Path) -> object:
    """It changes whenever the folder's histories do, and is None where it has none."""
    return _stamp(str(folder / HISTORIES))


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
        self._file = str(self.folder / HISTORIES)
        self._latest: tuple[object, _Stored | None] = None, None

    def __reduce__(self) -> tuple[type["Histories"], tuple[Path]]:
        return Histories, (self.folder,)

    def of(self, users: Sequence[User | None]) -> list[Events]:
        """Each user's events, oldest first. The list is empty where the folder has no histories."""
        if not (stored := self._current()):
            return []
        keys = self._keys(stored.salt, users)
        starts = stored.offsets[stored.customers.searchsorted(keys)].tolist()
        ends = stored.offsets[stored.customers.searchsorted(keys, "right")].tolist()
        return [stored.events[start:end] for start, end in zip(starts, ends, strict=True)]

    def share_with(self, folder: Path) -> None:
        if stamp(self.folder):
            with _replacing(folder / HISTORIES) as temporary:
                try:
                    temporary.hardlink_to(self.folder / HISTORIES)
                except OSError:  # another disk, or one without hard links
                    shutil.copy(self.folder / HISTORIES, temporary)

    def _keys(self, salt: str, users: Sequence[User | None]) -> Indices:
        return _customer_keys(salt, users)

    def _current(self) -> "_Stored | None":
        known, stored = self._latest
        if (found := _stamp(self._file)) != known:
            stored = None
            try:
                stored = _Stored.open(self.folder)
            except DamagedModelError as error:  # it was whole when the model was loaded, and shoppers are waiting
                log.warning("%s", error)
            self._latest = found, stored
        return stored


class _Stored(NamedTuple):
    """Customer `i` has the events `offsets[i]:offsets[i + 1]`. An item is a row of the model's catalogue."""

    salt: str
    customers: Indices  # their keys, rising
    offsets: Indices
    events: Events

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        try:
            verify_histories(folder)
            arrays = map_arrays(folder / HISTORIES)
        except FileNotFoundError:
            return None
        events = Events(arrays["items"], arrays["types"], arrays["times"])
        return cls(arrays["salt"].tobytes().decode(), arrays["customers"], arrays["offsets"], events)

    def write(self, folder: Path) -> None:
        path = folder / HISTORIES
        arrays: Arrays = {
            "salt": np.frombuffer(self.salt.encode(), np.uint8),
            "customers": self.customers.astype(np.int64),
            "offsets": self.offsets.astype(np.int64),
            "items": self.events.items.astype(np.int32),
            "types": self.events.types.astype(np.int8),
            "times": self.events.times,
            "checksum": np.frombuffer(_SEAL + bytes(_DIGITS), np.uint8),
        }
        with _replacing(path) as temporary:
            write_arrays(arrays, temporary)
            place, _, checksum = _seal(temporary)
            with temporary.open("r+b") as file:
                file.seek(place)
                file.write(checksum)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary)


def _stamp(file: str) -> object:
    try:
        stat = os.stat(file)  # noqa: PTH116, since each request that names a customer asks
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _customer_keys(salt: str, users: Iterable[User | None]) -> Indices:
    return np.array([0 if user is None else customer_key(salt, user) for user in users], dtype=np.int64)


def _remove(folder: Path, users: Collection[User]) -> list[User]:
    """Those of the `users` who were there."""
    if not (stored := _Stored.open(folder)):
        return []
    keys = _customer_keys(stored.salt, users)
    stays = ~np.isin(stored.customers, keys)
    if not stays.all():
        lengths = np.diff(stored.offsets)
        offsets = np.concatenate([[0], lengths[stays].cumsum()])
        _Stored(stored.salt, stored.customers[stays], offsets, stored.events[stays.repeat(lengths)]).write(folder)
    return list(compress(users, np.isin(keys, stored.customers)))


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    temporary = path.with_name(f".{path.name}.tmp")
    temporary.unlink(missing_ok=True)  # what a killed process left may be a link to another folder's file
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _seal(path: Path) -> tuple[int, bytes, bytes]:
    """Where the file holds the checksum, what stands there, and what should."""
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
