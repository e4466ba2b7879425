"""The cache that makes runs incremental: Parquet rows keyed by the content they were computed from."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError, digest, file_digest, read_table, set_aside, write_table

FLUSH_SECONDS = 10  # the most work that a killed run loses, beyond the batch in hand


class EmbeddingCache:
    """The results of one encoder. `recipe` is all else that they depend on: its weights and its settings."""

    def __init__(self, root: Path, *recipe: object) -> None:
        self.folder = root / digest(*recipe)
        self._verified: set[Path] = set()

    def __getstate__(self) -> dict[str, object]:
        """A copy goes to a worker with each chunk, so it must not grow with the cache."""
        return {"folder": self.folder, "_verified": set()}

    def missing(self, keys: Sequence[str | None]) -> list[str]:
        """The distinct keys that have no row yet, in their first order."""
        held = {key for part in self._whole_parts() for key in read_table(part, ["key"])["key"].to_pylist()}
        return [key for key in dict.fromkeys(keys) if key is not None and key not in held]

    def fill(
        self,
        batches: Sequence[Sequence[str]],
        compute: Callable[[Sequence[str]], pa.Table],
        label: str,
        deadline: float = math.inf,
    ) -> None:
        """Store `compute`'s row for each key, until a batch ends after the `deadline`, which is a `time.time()`.

        What is done is kept when a later batch fails or is interrupted.
        """
        pending: list[pa.Table] = []
        flushed = time.monotonic()
        try:
            with tqdm(desc=label, total=sum(map(len, batches)), disable=None) as progress:
                for batch in batches:
                    started = time.monotonic()
                    rows = compute(batch).append_column("key", pa.array(batch, pa.string()))
                    seconds = pa.repeat((time.monotonic() - started) / len(batch), len(batch))
                    pending.append(rows.append_column("seconds", seconds))
                    progress.update(len(batch))
                    if time.time() > deadline:
                        break
                    if time.monotonic() - flushed > FLUSH_SECONDS:
                        self._flush(pending)
                        flushed = time.monotonic()
        finally:
            self._flush(pending)

    def read(self, keys: Sequence[str | None]) -> pa.Table:
        """A row for each key, null for None. Every key must be held, and there must be one."""
        rows = self._rows(keys)
        return rows.select([name for name in rows.column_names if name not in ("key", "seconds")])

    def seconds(self, keys: Sequence[str | None]) -> float | None:
        """How long the distinct keys took to compute, in whichever runs. None if any was stored without its time."""
        rows = self._rows(list(set(keys) - {None}), ["key", "seconds"])
        timed = "seconds" in rows.column_names and not rows["seconds"].null_count
        return float(pc.sum(rows["seconds"]).as_py()) if timed else None

    def _rows(self, keys: Sequence[str | None], columns: Sequence[str] | None = None) -> pa.Table:
        wanted = pa.array(keys, pa.string())
        tables = (read_table(part, columns) for part in self._whole_parts())
        found = pa.concat_tables((t.filter(pc.is_in(t["key"], wanted)) for t in tables), promote_options="default")
        places = pc.index_in(wanted, found["key"])
        if lacking := places.null_count - wanted.null_count:  # as when another machine's part arrived damaged
            raise DataError(f"{self.folder} lacks {lacking:,} of the rows that were just computed. Run again.")
        return found.take(places)

    def _whole_parts(self) -> list[Path]:
        for part in set(parts(self.folder)) - self._verified:
            if is_whole(part):
                self._verified.add(part if _checksum(part) else _seal(part))
            else:
                set_aside(part)
        return parts(self.folder)

    def _flush(self, pending: list[pa.Table]) -> None:
        if pending:
            self._verified.add(add_part(self.folder, pending))
            pending.clear()


def batched(keys: Sequence[str], size: int) -> list[Sequence[str]]:
    return [keys[start : start + size] for start in range(0, len(keys), size)]


def parts(folder: Path) -> list[Path]:
    """Newest first, so that a key which was computed again has its newer row."""
    return sorted(folder.glob("*.parquet"), reverse=True)


def add_part(folder: Path, tables: Sequence[pa.Table]) -> Path:
    part = folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet"  # runs side by side write parts of their own
    write_table(pa.concat_tables(tables, promote_options="default").combine_chunks(), part)
    return _seal(part)


def is_whole(part: Path) -> bool:
    if checksum := _checksum(part):
        return checksum == file_digest(part)
    try:
        return "key" in read_table(part).column_names
    except DamagedError:
        return False


def _seal(part: Path) -> Path:
    """Put a hash of the file in its name, since Parquet reads many a flipped byte as another number."""
    return part.rename(part.with_suffix(f".{file_digest(part)}.parquet"))


def _checksum(part: Path) -> str:
    return part.stem.partition(".")[2]
