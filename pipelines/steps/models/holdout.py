"""The out-of-time holdout: those of the present sessions that a served model has not trained on."""

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from windowshop.models.data.sessions import Indices, Sessions
from windowshop.storage.store.disk import read_table, write_table

FILE = "sessions.parquet"
MARKED_SESSIONS = 100_000  # the newest, since only those can still go on


def mark_sessions(table: pa.Table, ids: list[str], folder: Path) -> None:
    """Keep the time and a hash of each session that a model has trained on."""
    sessions = Sessions.from_arrow(table)
    marks = pa.table({"time": table["time"], "hash": _running_hashes(sessions, ids)[sessions.offsets[1:] - 1]})
    write_table(marks.sort_by("time").slice(max(0, len(marks) - MARKED_SESSIONS)), folder / FILE)


def new_sessions(table: pa.Table, ids: list[str], folder: Path) -> Indices:
    """The rows of those that are later than the model's last and continue none of its own, oldest first.

    There are none where that cannot be told: in a prepared split, or for a model that kept no marks.
    """
    if (marks := _marks(table, folder)) is None:
        return np.empty(0, dtype=np.int64)
    sessions = Sessions.from_arrow(table)
    times = table["time"].to_numpy()
    hashes = _running_hashes(sessions, ids)
    trained_times = marks["time"].to_numpy()
    trained = marks["hash"].to_numpy()
    # A session that has gone on is no longer there with its former time and items.
    present = times.astype(np.int64) ^ hashes[sessions.offsets[1:] - 1]
    former = trained_times.astype(np.int64) ^ trained
    gone = trained[~np.isin(former, present)]
    continues = np.logical_or.reduceat(np.isin(hashes, gone), sessions.offsets[:-1])
    rows = np.flatnonzero((times > _last(marks)) & ~continues & ~np.isin(present, former))
    return rows[np.argsort(times[rows], kind="stable")]


def lost_share(table: pa.Table, folder: Path) -> float:
    """Of the sessions that the model marked, the share that is gone and later than the last present one."""
    if (marks := _marks(table, folder)) is None:
        return 0
    times = marks["time"].to_numpy()
    return float(np.mean((times > _last(table)) & ~np.isin(times, table["time"].to_numpy())))


def _marks(table: pa.Table, folder: Path) -> pa.Table | None:
    return read_table(folder / FILE) if (folder / FILE).exists() and not table["time"].null_count else None


def _last(table: pa.Table) -> np.datetime64:
    """One device's wrong clock must not put that years ahead, so the future counts only where most times lie in it."""
    times = table["time"].to_numpy()
    past = times[times <= np.datetime64("now")]
    last: np.datetime64 = (past if 2 * len(past) > len(times) else times).max()
    return last


def _running_hashes(sessions: Sessions, ids: list[str]) -> Indices:
    """For each event, a hash of its session's items so far. It ignores their order, which equal times leave open."""
    # Squaring breaks the linearity of a CRC, which would give similar IDs equal sums.
    items = np.array([zlib.crc32(item.encode()) for item in ids], dtype=np.int64) ** 2
    sums = np.concatenate([[0], np.cumsum(items[sessions.items])])
    hashes: Indices = sums[1:] - np.repeat(sums[sessions.offsets[:-1]], sessions.lengths)
    return hashes
