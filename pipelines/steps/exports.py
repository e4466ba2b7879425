"""A placement for every product or for every customer, as a table that a shop uploads or sends e-mail from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models import load
from windowshop.models.filters import Filters
from windowshop.models.rules import Rules
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.exports import Exported
from windowshop.pipelines.steps.graph import EXPORT, EXPORT_FOLDER
from windowshop.pipelines.steps.metadata import ExportMetadata, Written
from windowshop.storage.errors import DataError
from windowshop.storage.sessions.erasure import known_users
from windowshop.storage.store.disk import file_digest
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.step_cache import Cached
from windowshop.storage.tables.writing import as_csv_text, is_csv, read_chunks, write_chunks

ROWS_PER_CHUNK = 100_000


def write_export(
    model: SavedModel,
    layout: Layout,
    placement: Exported,
    out: Path,
    k: int,
    *,
    filters: Filters | None = None,
    rules: Rules | None = None,
    explain: bool = False,
) -> Written:
    key, sessions = _sessions(model, layout, placement)
    asked = "next" if placement == "for-you" else placement
    size = max(1, ROWS_PER_CHUNK // k)

    def chunks() -> Iterator[pa.Table]:
        for start in range(0, max(1, len(sessions)), size):
            some = sessions.slice(start, size)
            table, _ = model.recommend_many(some, k, placement=asked, filters=filters, rules=rules, explain=explain)
            if explain and is_csv(out):
                table = table.drop_columns("reasons").append_column("reasons", _texts(table["reasons"]))
            yield table.rename_columns({"session_id": key}) if key else table.drop_columns("session_id")

    rows, changed = write_chunks(chunks(), out)
    return Written(file=str(out), rows=rows, changed_cells=changed)


def export_configured(data: Dataset) -> Cached[ExportMetadata]:
    """From the published model. A file that the config no longer asks for goes, since it would grow stale."""
    settings = data.run.exports
    folder = data.layout.folder / EXPORT_FOLDER
    files = {placement: folder / f"{placement}.{settings.format}" for placement in settings.placements}

    def work() -> ExportMetadata:
        for path in {data.layout.folder / name for name in EXPORT.writes} - {*files.values()}:
            path.unlink(missing_ok=True)
        if not files:
            return ExportMetadata(files=[])
        model = load(data.registry.folder)
        written = [write_export(model, data.layout, placement, path, settings.k) for placement, path in files.items()]
        return ExportMetadata(files=written)

    customers = "for-you" in files and file_digest(data.layout.table("events"))
    return EXPORT.run(data, work, given=(data.registry.current(), customers))


def forget(layout: Layout, users: list[str]) -> int:
    """Take their rows out of the files that a run wrote, and return how many."""
    removed = 0
    for path in (layout.folder / EXPORT_FOLDER).glob("for-you.*"):
        ids = pa.chunked_array([users], pa.string())
        theirs = pc.field("user_id").isin((as_csv_text(ids) if is_csv(path) else ids).to_pylist())
        try:
            if rows := sum(len(chunk.filter(theirs)) for chunk in read_chunks(path, ["user_id", "item_id"])):
                write_chunks((chunk.filter(~theirs) for chunk in read_chunks(path, ["user_id", "item_id"])), path)
                removed += rows
        except pa.ArrowInvalid:  # a damaged file cannot be cleaned, and the next run writes it again
            path.unlink()
    return removed


def _sessions(model: SavedModel, layout: Layout, placement: Exported) -> tuple[str | None, pa.Table]:
    """The name of the column that says what each list is for, and a session for each list."""
    if placement == "trending":
        return None, pa.table({"session_id": [""], "item_id": pa.nulls(1, pa.string())})
    if placement == "for-you":
        if not len(users := known_users(layout)):
            raise DataError(
                f"The events of '{layout.dataset}' name no customer. Set `user` in `events`, and run again."
            )
        return "user_id", pa.table(
            {"session_id": users, "user_id": users, "item_id": pa.nulls(len(users), pa.string())}
        )
    catalogue = model.recommender.catalogue
    ids = pa.array(catalogue.shown_ids, pa.string()).take(np.flatnonzero(catalogue.offered))
    return "product_id", pa.table({"session_id": ids, "item_id": ids})


def _texts(reasons: pa.ChunkedArray) -> pa.Array:
    lists = reasons.combine_chunks()
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, lists.values.field("text")), " ")
