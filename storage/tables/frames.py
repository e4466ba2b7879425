"""A pandas, Polars or Arrow table, saved as Parquet for the readers."""

import filecmp
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import replacing


def save_frame(frame: Any, path: Path) -> None:
    """A file with the same content is not touched, so that later steps skip it."""
    table = _as_arrow(frame, path.stem)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spill-", dir=path.parent) as scratch:
        pq.write_table(table.replace_schema_metadata(), written := Path(scratch, path.name))
        if not (path.exists() and filecmp.cmp(written, path, shallow=False)):
            with replacing(path) as temporary:
                written.replace(temporary)


def _as_arrow(frame: Any, name: str) -> pa.Table:
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):  # pandas
        named_index = [level for level in frame.index.names if level is not None and level not in frame.columns]
        frame = frame.reset_index(named_index) if named_index else frame
        return pa.table([_from_pandas(cells) for _, cells in frame.items()], names=list(map(str, frame.columns)))
    try:
        # Arrow cannot write the categorical columns that Polars hands to `pa.table`.
        return frame.to_arrow() if hasattr(frame, "to_arrow") and hasattr(frame, "columns") else pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException):
        raise DataError(
            f"`{name}` must be a pandas DataFrame, a Polars DataFrame or an Arrow table, whose columns Arrow can hold. "
            f"It is a {type(frame).__name__}."
        ) from None


def _from_pandas(cells: Any) -> pa.Array:
    """A column of mixed objects, such as the IDs 85123 and "85123A" from a spreadsheet, becomes text."""
    try:
        array = pa.array(cells, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType):  # such as UUIDs, which would be stored as bytes
            return array
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array(cells.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
