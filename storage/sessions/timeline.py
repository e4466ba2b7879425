"""The `timeline` table: what each visit held, before any filter."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from windowshop.storage.schemas import TIMELINE
from windowshop.storage.sessions.protocols import MAX_SESSION_EVENTS
from windowshop.storage.store.database import Connection
from windowshop.storage.store.disk import FORMAT_KEY, FORMAT_VERSION

_BATCH_ROWS = 1 << 20


def write_timeline(db: Connection, item_numbers: NDArray[Any], path: Path) -> None:
    """`item_numbers` has each product's row in ITEMS, or -1. A join would lose the order, so NumPy looks them up."""
    visits = db.sql(f"""
        SELECT session, coalesce(customer, 0) AS customer, size > {MAX_SESSION_EVENTS} AS is_bot
        FROM visits LEFT JOIN (SELECT owner, max(customer) AS customer FROM owners GROUP BY 1) USING (owner)
    """).fetchnumpy()
    customers = np.zeros(len(visits["session"]) + 1, dtype=np.int64)
    customers[visits["session"]] = visits["customer"]
    is_bot = np.zeros(len(customers), dtype=bool)
    is_bot[visits["session"]] = visits["is_bot"]
    schema = TIMELINE.with_metadata({FORMAT_KEY: str(FORMAT_VERSION)})
    rising = dict.fromkeys(["visit", "time"], "DELTA_BINARY_PACKED")
    with pq.ParquetWriter(path, schema, use_dictionary=False, column_encoding=rising, write_statistics=False) as writer:
        for batch in db.sql("SELECT session, item, type, time FROM timeline").to_arrow_reader(_BATCH_ROWS):
            visit = batch["session"].to_numpy()
            items = np.where(is_bot[visit], -1, item_numbers[batch["item"].to_numpy()])
            writer.write_table(pa.table([visit, customers[visit], items, batch["type"], batch["time"]], schema=schema))
