"""Marks that overrule the stock which was saved with a model.

They are kept in a file, which every worker looks at before every answer. A mark ends when a later model's catalogue
agrees with it: the shop's export has then caught up, and is in charge of that product again.
"""

import logging
import os
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from filelock import FileLock

from windowshop.models.data.sessions import Flags, Indices
from windowshop.models.errors import ModelError
from windowshop.pipelines.serving.messages import MAX_MARKS
from windowshop.pipelines.serving.published import Loaded
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_table

FOLDER = "windowshop.stock"  # beside the config: no run could make it again, and the store may be read-only

# A mark that has `ended` still holds for the last `version` that needed it, for this long. Another worker may not have
# left that version yet, and a rollback may return to it.
GRACE_SECONDS = 24 * 3600
_SCHEMA = pa.schema(
    {"id": pa.string(), "in_stock": pa.bool_(), "until": pa.float64(), "version": pa.string(), "ended": pa.bool_()}
)

log = logging.getLogger(__name__)


class Stock:
    """`apply` belongs to the event loop. The other methods wait for the disk, so they run on threads."""

    def __init__(self, project: Path, dataset: str) -> None:
        self._path = project / FOLDER / f"{dataset}.parquet"
        self._marks = _SCHEMA.empty_table()  # as last read
        self._applied: WeakKeyDictionary[Loaded, tuple[object, float]] = WeakKeyDictionary()  # the stamp, and its end
        self._lookups: WeakKeyDictionary[Loaded, Callable[[str], int]] = WeakKeyDictionary()

    def apply(self, model: Loaded) -> None:
        """Bring the model up to date. Unless the marks have changed, this costs one `stat`."""
        stamp = self._stamp()
        applied, end = self._applied.get(model, (None, np.inf))
        if stamp == applied and time.time() < end:
            return
        try:
            self._marks = self._read()
        except (DataError, OSError) as error:  # shoppers are waiting
            log.warning("The stock marks stay as they were: %s", error)
        marks = _in_force(self._marks, model)
        rows = self._rows(marks["id"].to_pylist(), model)
        in_stock = model.saved.listing.saved_stock()
        in_stock[rows[rows >= 0]] = _flags(marks, "in_stock")[rows >= 0]  # of two marks on a product, the later wins
        model.saved.listing.overrule_stock(in_stock if len(marks) else None)
        self._applied[model] = stamp, marks["until"].to_numpy().min(initial=np.inf)

    def listed(self, model: Loaded) -> tuple[list[str], list[str]]:
        """The IDs that are marked as sold out, and those marked as in stock."""
        marks = _in_force(self._read(), model)
        in_stock = _flags(marks, "in_stock")
        return marks["id"].filter(~in_stock).to_pylist(), marks["id"].filter(in_stock).to_pylist()

    def mark(self, model: Loaded, in_stock: dict[str, bool], seconds: float) -> None:
        """Replace any marks on these products, under whichever of their IDs."""
        ids = list(in_stock)
        rows = self._rows(ids, model)
        states = np.array(list(in_stock.values()), dtype=bool)
        if np.intersect1d(rows[states], rows[~states]).max(initial=-1) >= 0:
            raise ModelError("Two IDs of one product are marked differently. Stock is known by product.")
        alike = time.time() + seconds, model.source.version, False
        new = pa.table([ids, states, *([value] * len(ids) for value in alike)], schema=_SCHEMA)

        def replace(marks: pa.Table) -> pa.Table:
            marked = marks["id"].to_pylist()
            same_id = np.array([item in in_stock for item in marked], dtype=bool)
            kept = marks.filter(~same_id & ~np.isin(self._rows(marked, model), rows[rows >= 0]))
            if len(kept) + len(new) > MAX_MARKS:
                raise ModelError(f"A data set may have at most {MAX_MARKS:,} marks. Put stock in the catalogue.")
            return pa.concat_tables([kept, new])

        self._change(replace)

    def take_up(self, model: Loaded) -> None:
        """End the marks that a newly served model makes needless."""

        def settle(marks: pa.Table) -> pa.Table:
            rows = self._rows(marks["id"].to_pylist(), model)
            available = model.saved.listing.saved_stock() & model.saved.recommender.catalogue.offered
            agrees = (available[rows] | (rows < 0)) == _flags(marks, "in_stock")
            ended = _flags(marks, "ended") | (agrees & ~_made_for(marks, model))
            until = np.minimum(marks["until"].to_numpy(), np.where(ended, time.time() + GRACE_SECONDS, np.inf))
            versions = np.where(ended, marks["version"].to_numpy(), model.source.version)
            return pa.table([marks["id"], marks["in_stock"], until, versions, ended], schema=_SCHEMA)

        try:
            if self._stamp():
                self._change(settle)
        except (DataError, OSError) as error:
            log.warning("The stock marks stay as they were: %s", error)

    def _rows(self, ids: list[str], model: Loaded) -> Indices:
        """-1 for an unknown ID. Each change asks for all marked IDs again, so the answers are kept."""
        rows = model.saved.listing.rows
        row_of = self._lookups.setdefault(model, lru_cache(2 * MAX_MARKS)(lambda item: rows.get(item, -1)))
        return np.array(list(map(row_of, ids)), dtype=np.int64)

    def _change(self, change: Callable[[pa.Table], pa.Table]) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            marks = self._read()
            if not (changed := change(marks)).equals(marks):
                write_table(changed, self._path)
                os.utime(self._path, ns=(time.time_ns(),) * 2)  # the system's own stamps are milliseconds apart

    def _read(self) -> pa.Table:
        marks = read_table(self._path).replace_schema_metadata() if self._stamp() else _SCHEMA.empty_table()
        return marks.filter(marks["until"].to_numpy() > time.time())

    def _stamp(self) -> object:
        try:
            stat = self._path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:  # reading will report it
            return error.errno
        return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _in_force(marks: pa.Table, model: Loaded) -> pa.Table:
    return marks.filter((marks["until"].to_numpy() > time.time()) & (~_flags(marks, "ended") | _made_for(marks, model)))


def _made_for(marks: pa.Table, model: Loaded) -> Flags:
    same: Flags = marks["version"].to_numpy() == model.source.version
    return same


def _flags(marks: pa.Table, column: str) -> Flags:
    flags: Flags = marks[column].to_numpy()
    return flags
