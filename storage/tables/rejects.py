"""Rows that could not be used, kept with their place and the reason, so that none vanishes silently."""

import codecs
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from windowshop.storage.errors import DataError
from windowshop.storage.redaction import CONTROLS, redact
from windowshop.storage.store.database import Connection
from windowshop.storage.store.disk import replacing

_SCHEMA = pa.schema(
    [("source", pa.string()), ("position", pa.int64()), ("reason", pa.string()), ("value", pa.string())]
)
HEADER = codecs.BOM_UTF8 + ",".join(_SCHEMA.names).encode() + b"\n"  # Excel reads UTF-8 only behind that mark
_WITH_COLUMN = _SCHEMA.append(pa.field("column", pa.string()))
_BATCH_ROWS = 20_000
VALUE_CHARACTERS = 200
_SCANNED_CHARACTERS = 2500  # a value is redacted before it is cut, or a password could lose the @ that marks it
_NAMED_FILES = 5

RowCounts = Mapping[str, int]  # the rows of each file of one table, rejected ones included


class Rejects:
    """Collects rejected rows with `add` and `add_query`; `finish` writes them and enforces the limit.

    A reason is one of a few fixed phrases, since rows are counted by it. What varies goes in the value,
    which may be a user's ID or a whole row, and so is written to the file and never to a message.
    """

    def __init__(self, path: Path, max_rejected: float) -> None:
        self._path = path
        self.max_rejected = max_rejected
        self._pending: list[tuple[str, int, str, str, str | None]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._by_source: Counter[str] = Counter()
        self._examples: dict[tuple[str, str], tuple[int, str | None]] = {}  # a position and a column
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every row of a large file may be rejected, so they wait on disk. `finish` closes this.
        self._spool = tempfile.SpooledTemporaryFile(max_size=1 << 24, dir=str(path.parent))  # noqa: SIM115

    def close(self) -> None:
        """In place of `finish`, to write nothing."""
        self._spool.close()

    def add(self, source: str, position: int, reason: str, value: object = "", column: str | None = None) -> None:
        text = str(value)[:_SCANNED_CHARACTERS].encode(errors="replace").decode()
        self._pending.append((source, position, reason, text, column))
        if len(self._pending) >= _BATCH_ROWS:
            self._flush()

    def add_query(self, connection: Connection, query: str, column: str = "NULL") -> None:
        """Add the rows of a query that has the columns `source`, `position`, `reason` and `value`.

        `column` is SQL for the name of the file's column that is at fault.
        """
        self._flush()
        columns = f"source, position, reason, left(value::VARCHAR, {_SCANNED_CHARACTERS}) AS value"
        columns += f', ({column})::VARCHAR AS "column"'
        for batch in connection.sql(f"SELECT {columns} FROM ({query})").to_arrow_reader(_BATCH_ROWS):
            self._store(pa.Table.from_batches([batch]).cast(_WITH_COLUMN))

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
        return self._by_source[source]

    def finish(self, tables: Iterable[RowCounts]) -> Path | None:
        """Write the file and return its path, or remove an earlier one and return None if nothing was rejected.

        Too many rejects in one of the `tables`, over all its files, is a `DataError`.
        """
        self._flush()
        with self._spool:
            if not self._counts:
                self._path.unlink(missing_ok=True)
                return None
            self._spool.seek(0)
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                file.write(HEADER)
                shutil.copyfileobj(self._spool, file)
        for files in tables:
            if sum(map(self.count, files)) > self.max_rejected * sum(files.values()):
                raise DataError(self._too_many(files))
        return self._path

    def file_notes(self, files: RowCounts) -> list[str]:
        """Name the files that lost more than `max_rejected` of their own rows, worst first."""
        shares = {name: self.count(name) / rows for name, rows in files.items() if rows}
        worst = sorted((name for name in shares if shares[name] > self.max_rejected), key=lambda name: -shares[name])
        notes = [
            f"{self.count(name):,} of the {files[name]:,} rows of {name} were rejected. {self._commonest([name])}"
            for name in worst[:_NAMED_FILES]
        ]
        if more := worst[_NAMED_FILES:]:
            notes.append(f"{len(more):,} more files lost over {self.max_rejected:.0%} of their rows: see {self._path}.")
        return notes

    def _too_many(self, files: RowCounts) -> str:
        place = next(iter(files)) if len(files) == 1 else f"{len(files):,} files"
        return " ".join(
            [
                f"{sum(map(self.count, files)):,} of the {sum(files.values()):,} rows of {place} were rejected, more "
                f"than max_rejected = {self.max_rejected:g} allows. {self._commonest(files)}",
                *(self.file_notes(files) if len(files) > 1 else []),
                f"All are listed in {self._path}. Correct the file or the config, or raise max_rejected.",
            ]
        )

    def _commonest(self, sources: Iterable[str]) -> str:
        names = set(sources)
        counts = Counter({key: rows for key, rows in self._counts.items() if key[0] in names})
        totals: Counter[str] = Counter()
        for (_, reason), rows in counts.items():
            totals[reason] += rows
        source, reason = max(counts, key=lambda key: (totals[key[1]], counts[key]))
        position, column = self._examples[source, reason]
        cell = f', column "{column}"' if column else ""
        return f"The commonest reason is: {reason} (row {position} of {source}{cell})."

    def _flush(self) -> None:
        if self._pending:
            self._store(pa.table(list(zip(*self._pending, strict=True)), schema=_WITH_COLUMN))
            self._pending.clear()

    def _store(self, rows: pa.Table) -> None:
        firsts = [("position", "first"), ("column", "first")]
        groups = rows.group_by(["source", "reason"], use_threads=False).aggregate([([], "count_all"), *firsts])
        for group in groups.to_pylist():
            key = (group["source"], group["reason"])
            self._counts[key] += group["count_all"]
            self._by_source[group["source"]] += group["count_all"]
            self._examples.setdefault(key, (group["position_first"], group["column_first"]))
        values = pa.chunked_array([[value and redact(value) for value in rows["value"].to_pylist()]], pa.string())
        values = pc.utf8_slice_codeunits(values, 0, VALUE_CHARACTERS)
        safe = [defused(rows["source"]), rows["position"], rows["reason"], defused(values)]
        encoded = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(safe, schema=_SCHEMA), encoded, pyarrow.csv.WriteOptions(include_header=False))
        self._spool.write(encoded.getvalue())


def defused(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before what a spreadsheet would run as a formula, whichever separator it splits at."""
    one_line = pc.replace_substring_regex(cells, f"[{CONTROLS}]", " ")
    return pc.replace_substring_regex(one_line, r"(^|;)([ \"]*[=+\-@])", r"\1'\2")
