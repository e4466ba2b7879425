"""Rows that could not be used, kept with their place and the reason, so that none vanishes silently."""

import codecs
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from windowshop.storage.errors import DataError
from windowshop.storage.store.database import Connection
from windowshop.storage.store.disk import replacing

_SCHEMA = pa.schema(
    [("source", pa.string()), ("position", pa.int64()), ("reason", pa.string()), ("value", pa.string())]
)
_BATCH_ROWS = 100_000
_VALUE_CHARACTERS = 200


class Rejects:
    """Collects rejected rows with `add` and `add_query`; `finish` writes them and enforces the limit.

    A reason is one of a few fixed phrases, since rows are counted by it. What varies goes in the value.
    """

    def __init__(self, path: Path, max_rejected: float) -> None:
        self._path = path
        self._max_rejected = max_rejected
        self._pending: list[tuple[str, int, str, str]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], tuple[int, str | None]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every row of a large file may be rejected, so they wait on disk. `finish` closes this.
        self._spool = tempfile.SpooledTemporaryFile(max_size=1 << 24, dir=str(path.parent))  # noqa: SIM115

    def add(self, source: str, position: int, reason: str, value: object = "") -> None:
        text = str(value)[:_VALUE_CHARACTERS].encode(errors="replace").decode()
        self._pending.append((source, position, reason, text))
        if len(self._pending) >= _BATCH_ROWS:
            self._flush()

    def add_query(self, connection: Connection, query: str) -> None:
        """Add the rows of a query that has the columns `source`, `position`, `reason` and `value`."""
        self._flush()
        columns = f"source, position, reason, left(value::VARCHAR, {_VALUE_CHARACTERS}) AS value"
        for batch in connection.sql(f"SELECT {columns} FROM ({query})").to_arrow_reader(_BATCH_ROWS):
            self._store(pa.Table.from_batches([batch]).cast(_SCHEMA))

    @property
    def reasons(self) -> dict[str, int]:
        """Rows for each reason, commonest first."""
        self._flush()
        totals: Counter[str] = Counter()
        for (_, reason), rows in self._counts.items():
            totals[reason] += rows
        return dict(totals.most_common())

    def count(self, source: str) -> int:
        self._flush()
        return sum(rows for (name, _), rows in self._counts.items() if name == source)

    def finish(self, rows_read: Mapping[str, int]) -> Path | None:
        """Write the file and return its path, or remove an earlier one and return None if nothing was rejected.

        `rows_read` gives each source's rows, rejected ones included. Too many rejects in one is a `DataError`.
        """
        self._flush()
        with self._spool:
            if not self._counts:
                self._path.unlink(missing_ok=True)
                return None
            self._spool.seek(0)
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                # Excel reads UTF-8 only behind a byte-order mark.
                file.write(codecs.BOM_UTF8 + ",".join(_SCHEMA.names).encode() + b"\n")
                shutil.copyfileobj(self._spool, file)
        for source, rows in rows_read.items():
            if self.count(source) > self._max_rejected * rows:
                raise DataError(self._too_many(source, rows))
        return self._path

    def _too_many(self, source: str, rows: int) -> str:
        reason = next(reason for (name, reason), _ in self._counts.most_common() if name == source)
        position, value = self._examples[source, reason]
        return (
            f"{self.count(source):,} of the {rows:,} rows of {source} were rejected, more than "
            f"max_rejected = {self._max_rejected:g} allows. The commonest reason is: {reason} "
            f"(row {position}: {value or ''!r}). All are listed in {self._path}. "
            "Correct the file or the config, or raise max_rejected."
        )

    def _flush(self) -> None:
        if self._pending:
            self._store(pa.table(list(zip(*self._pending, strict=True)), schema=_SCHEMA))
            self._pending.clear()

    def _store(self, rows: pa.Table) -> None:
        firsts = [("position", "first"), ("value", "first")]
        groups = rows.group_by(["source", "reason"], use_threads=False).aggregate([([], "count_all"), *firsts])
        for group in groups.to_pylist():
            key = (group["source"], group["reason"])
            self._counts[key] += group["count_all"]
            self._examples.setdefault(key, (group["position_first"], group["value_first"]))
        safe = [defused(rows["source"]), rows["position"], rows["reason"], defused(rows["value"])]
        encoded = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(safe, schema=_SCHEMA), encoded, pyarrow.csv.WriteOptions(include_header=False))
        self._spool.write(encoded.getvalue())


def defused(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before what a spreadsheet would run as a formula, whichever separator it splits at."""
    one_line = pc.replace_substring_regex(cells, r"[\x00-\x1f]", " ")
    return pc.replace_substring_regex(one_line, r"(^|;)([ \"]*[=+\-@])", r"\1'\2")
