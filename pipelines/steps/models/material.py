"""The sessions that a model is made from, with their timeline and prices, so that a training reads them once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.sessions import Flags, Floats, Indices, Objective, Sessions
from windowshop.models.data.timeline import Timeline
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.tables import read_items, read_timeline
from windowshop.storage.store.disk import read_table


@dataclass(frozen=True)
class Material:
    table: pa.Table  # rows of the `sessions` table
    timeline: Timeline | None
    prices: Floats  # by item, as they are now
    objective: Objective

    @classmethod
    def read(cls, data: Dataset) -> Self:
        table = read_table(data.layout.table("sessions"))
        return cls(table, read_timeline(data), read_prices(data, current=True), data.run.objective)

    @property
    def sessions(self) -> Sessions:
        return Sessions.from_arrow(self.table, self.timeline).valued(self.objective, self.prices)

    def is_part(self, name: str) -> Flags:
        flags: Flags = pc.equal(self.table["part"], name).to_numpy()
        return flags

    def filter(self, kept: Flags) -> Self:
        return replace(self, table=self.table.filter(kept))

    def renumbered(self, rows: Indices, size: int) -> Self:
        """For a catalogue of `size` items, which has each of the present ones in one of these `rows`."""
        sessions = Sessions.from_arrow(self.table)
        lists = pa.ListArray.from_arrays(sessions.offsets, rows.astype(sessions.items.dtype)[sessions.items])
        table = self.table.set_column(self.table.column_names.index("items"), "items", lists)
        if timeline := self.timeline:
            items = np.append(rows, -1).astype(timeline.events.items.dtype)[timeline.events.items]
            timeline = replace(timeline, events=replace(timeline.events, items=items))
        prices = np.full(size, np.nan)
        prices[rows] = self.prices
        return replace(self, table=table, timeline=timeline, prices=prices)


def read_prices(data: Dataset, *, current: bool = False) -> Floats:
    """By item, as known when training ends: with the training part or, for a model that is served, with the events."""
    prices: Floats = read_items(data, "current_price" if current else "price").column(0).to_numpy()
    return prices
