"""The event log that `train` keeps in the store. It is a source file that is ours to change."""

from contextlib import closing
from typing import TypeGuard

import numpy as np
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.sessions.forgotten import Forgotten
from windowshop.storage.sources.base import Source
from windowshop.storage.sources.shop.events.log import load_event_log
from windowshop.storage.sources.shop.settings import ShopSettings
from windowshop.storage.store.database import connect
from windowshop.storage.store.disk import replacing
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.load import Tally
from windowshop.storage.tables.rejects import Rejects


def reads_frame(source: Source, layout: Layout) -> TypeGuard[ShopSettings]:
    path = layout.frame("events").resolve()
    return isinstance(source, ShopSettings) and (layout.project / source.events.path).resolve() == path


def erase_from_frame(shop: Source, layout: Layout) -> int:
    """Remove the forgotten customers' rows, if the log is that file, and return how many."""
    path = layout.frame("events")
    if not (reads_frame(shop, layout) and path.exists() and (forgotten := Forgotten.of(layout))):
        return 0
    with connect(layout.folder) as db, closing(Rejects(layout.folder / "rejected.csv", 1)) as unused:
        try:
            load_event_log(db, shop, layout.project, Tally(unused))
        except DataError:  # it cannot be cleaned, and no run could use it
            path.unlink()
            raise
        query = f"SELECT DISTINCT position FROM loaded_rows WHERE {forgotten.find(db, 'loaded_rows')}"
        positions = db.sql(query).fetchnumpy()["position"]
    if len(positions):
        with pq.ParquetFile(path) as file:
            table = file.read()
        with replacing(path) as temporary:
            pq.write_table(table.filter(~np.isin(np.arange(1, len(table) + 1), positions)), temporary)
    return len(positions)
