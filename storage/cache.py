"""The cache that makes runs incremental: Parquet rows keyed by the content they were computed from."""

import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from windowshop.storage.disk import digest, read_table, write_table

FLUSH_SECONDS = 20  # the most work that a killed run loses, beyond the chunk in hand


class Cache:
    """The results of one encoder. `recipe` is all else that they depend on: its weights and its settings."""

    def __init__(self, root: Path, *recipe: object) -> None:
        self.folder = root / digest(*recipe)

    def missing(self, keys: Sequence[str | None]) -> list[str]:
        """The distinct keys that have no row yet, in their first order."""
        held = {key for part in self._parts() for key in read_table(part, ["key"])["key"].to_pylist()}
        return [key for key in dict.fromkeys(keys) if key is not None and key not in held]

    def fill(self, keys: Sequence[str], compute: Callable[[Sequence[str]], pa.Table], chunk: int, label: str) -> None:
        """Store `compute`'s row for each key. What is done is kept when a later chunk fails or is interrupted."""
        pending: list[pa.Table] = []
        flushed = time.monotonic()
        try:
            with tqdm(desc=label, total=len(keys), disable=None) as progress:
                for start in range(0, len(keys), chunk):
                    batch = keys[start : start + chunk]
                    pending.append(compute(batch).append_column("key", pa.array(batch, pa.string())))
                    progress.update(len(batch))
                    if time.monotonic() - flushed > FLUSH_SECONDS:
                        self._flush(pending)
                        flushed = time.monotonic()
        finally:
            self._flush(pending)

    def read(self, keys: Sequence[str | None]) -> pa.Table:
        """A row for each key, null for None. At least one key must be held."""
        wanted = pa.array(keys, pa.string())
        found = pa.concat_tables(
            table.filter(pc.is_in(table["key"], wanted)) for table in map(read_table, self._parts())
        )
        return found.take(pc.index_in(wanted, found["key"])).drop_columns("key")

    def _parts(self) -> list[Path]:
        """Newest first, so that a key which was computed again has its newer row."""
        return sorted(self.folder.glob("*.parquet"), reverse=True)

    def _flush(self, pending: list[pa.Table]) -> None:
        if pending:
            # Runs side by side write parts of their own.
            write_table(pa.concat_tables(pending), self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet")
            pending.clear()
