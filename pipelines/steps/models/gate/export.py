"""What is noted of an export. A model's folder keeps that of the export which it was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.sessions import Indices, Sessions
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import read_listing
from windowshop.pipelines.steps.tables import read_by_item, read_items
from windowshop.storage.store.disk import read_table, write_table

# In a model's folder. The first two are of its training, and the last of the catalogue that it has now.
DAYS = "days.parquet"
ACTIVITY = "activity.parquet"
DETAILS = "details.parquet"

NOTED_CHARACTERS = 100  # of a text
NEWEST_SESSIONS = 50  # at least, where the last day has fewer

Days = dict[int, int]  # sessions by the day of their last event, in days since 1970


@dataclass(frozen=True)
class Product:
    """One that is offered. None stands for a detail that it lacks."""

    in_stock: bool
    text: str | None
    photo: str | None
    category: str | None
    price: float | None


Products = dict[str, Product]


@dataclass(frozen=True)
class Traffic:
    days: Days
    activity: pa.Table  # for each item in a session: item_id, events, days with an event, last_day

    @classmethod
    def present(cls, data: Dataset) -> Self:
        table = read_table(data.layout.table("sessions"))
        table = table.filter(table["time"].is_valid())  # a published split has no times
        sessions = Sessions.from_arrow(table)
        days = day_numbers(table["time"])
        events = pa.table({"item": sessions.items, "day": days.repeat(sessions.lengths)})
        found = events.group_by("item", use_threads=False).aggregate(
            [("day", "count"), ("day", "count_distinct"), ("day", "max")]
        )
        activity = {
            "item_id": read_items(data, "item_id")["item_id"].take(found["item"]),
            "events": found["day_count"],
            "days": found["day_count_distinct"],
            "last_day": found["day_max"],
        }
        return cls(count_days(days), pa.table(activity))

    @classmethod
    def accepted(cls, folder: Path) -> Self:
        days = read_table(folder / DAYS).to_pydict() if (folder / DAYS).exists() else {"day": [], "sessions": []}
        activity = read_table(folder / ACTIVITY) if (folder / ACTIVITY).exists() else pa.table({})
        return cls(dict(zip(days["day"], days["sessions"], strict=True)), activity)

    def save(self, folder: Path, earlier: Days) -> None:
        """A day that was over in the `earlier` export keeps the lower count, so that a bot's sessions may go again."""
        last = max((day for day in earlier if day in self.days), default=0)
        days = {day: min(count, earlier.get(day, count)) if day < last else count for day, count in self.days.items()}
        write_days(days, folder)
        write_table(self.activity, folder / ACTIVITY)


def day_numbers(times: pa.ChunkedArray) -> Indices:
    days: Indices = times.to_numpy().astype("datetime64[D]").astype(np.int64)
    return days


def count_days(days: Indices) -> Days:
    distinct, counts = np.unique(days, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def write_days(days: Days, folder: Path) -> None:
    write_table(pa.table({"day": list(days), "sessions": list(days.values())}), folder / DAYS)


def save_details(data: Dataset, folder: Path) -> None:
    write_table(_details(data), folder / DETAILS)


def present_listing(data: Dataset) -> Catalogue:
    return read_listing(data.layout.table("item_features"))


def model_listing(folder: Path) -> Catalogue:
    return read_listing(folder / "items.parquet")


def present_products(data: Dataset, catalogue: Catalogue) -> Products:
    return _products(catalogue, _details(data))


def accepted_products(folder: Path, catalogue: Catalogue) -> Products:
    return _products(catalogue, read_table(folder / DETAILS) if (folder / DETAILS).exists() else None)


def available(catalogue: Catalogue, new_ids: Mapping[str, str] | None = None) -> set[str]:
    """The products that are recommended under the default filters, under their `new_ids` where they have one."""
    stocked = catalogue.listing["in_stock"].fill_null(True).to_numpy() if "in_stock" in catalogue.listing else True
    items = compress(catalogue.ids, catalogue.offered & stocked)
    return {new_ids.get(item, item) for item in items} if new_ids else set(items)


def newest_demand(data: Dataset) -> dict[str, float]:
    """Each product's share of the events in the sessions of the last 24 hours."""
    table = read_table(data.layout.table("sessions"))
    times = table["time"].to_numpy()
    count = max(NEWEST_SESSIONS, int(np.count_nonzero(times > times.max() - np.timedelta64(1, "D"))))
    ids = read_items(data, "item_id")["item_id"]
    counts = Sessions.from_arrow(table.take(np.argsort(times, kind="stable")[-count:])).counts(len(ids))
    return dict(zip(ids.filter(counts > 0).to_pylist(), (counts[counts > 0] / counts.sum()).tolist(), strict=True))


def _details(data: Dataset) -> pa.Table:
    items = read_items(data, "item_id", "text")
    texts = pc.utf8_slice_codeunits(items["text"], 0, NOTED_CHARACTERS)
    photos = read_by_item(data, "images", "content_hash")["content_hash"]
    details = pa.table({"item_id": items["item_id"], "text": texts, "photo": photos})
    return details.filter(read_by_item(data, "item_features", "offered")["offered"])


def _products(catalogue: Catalogue, details: pa.Table | None) -> Products:
    offered = np.flatnonzero(catalogue.offered)
    table = catalogue.to_arrow().take(offered)
    columns = table.select({"item_id", "in_stock", "category_name", "price"} & {*table.column_names}).to_pydict()
    if details is not None:
        places = pc.index_in(offered, pa.array(rows_in(catalogue, details["item_id"])))
        columns |= details.drop_columns("item_id").take(places).to_pydict()
    unknown = [None] * len(table)
    rows = zip(
        *(columns.get(name, unknown) for name in ("item_id", "in_stock", "text", "photo", "category_name", "price")),
        strict=True,
    )
    return {item: Product(in_stock is not False, *rest) for item, in_stock, *rest in rows}
