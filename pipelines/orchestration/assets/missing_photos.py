"""The items whose photo did not arrive or shows no product."""

from typing import Any

import dagster as dg
import pyarrow.compute as pc

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps.tables import read_by_item
from windowshop.storage.images.outcome import Status
from windowshop.storage.tables.writing import write_chunks

SHOWN = 20  # a longer table opens scrolled to its end


def missing_photos(data: Dataset) -> dict[str, Any]:
    """The first few as a table, and all as a file."""
    rows = read_by_item(data, "images", "location", "status", "detail")
    rows = rows.filter(~pc.field("status").isin([Status.OK.value, Status.NONE.value]))
    path = data.layout.folder / "missing_photos.csv"
    if not len(rows):
        path.unlink(missing_ok=True)
        return {"missing photos": 0}
    write_chunks([rows], path)
    return {
        "missing photos": len(rows),
        "which are missing" + f" (the first {SHOWN})" * (len(rows) > SHOWN): table(rows.slice(0, SHOWN).to_pylist()),
        "all that are missing": dg.MetadataValue.path(path),
    }
