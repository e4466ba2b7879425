"""The `items` table, and the tables that later steps keep row for row with it."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.timeline import Timeline
from windowshop.pipelines.config.dataset import Dataset
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_table


def read_items(data: Dataset, *columns: str) -> pa.Table:
    return read_table(data.layout.table("items"), columns or None)


def write_by_item(data: Dataset, name: str, columns: dict[str, pa.Array]) -> None:
    write_table(pa.table({"item_id": read_items(data, "item_id")["item_id"], **columns}), data.layout.table(name))


def read_by_item(data: Dataset, name: str, *columns: str) -> pa.Table:
    """A table that `write_by_item` wrote, provided that the items are still the same."""
    table = read_table(data.layout.table(name), ["item_id", *columns] if columns else None)
    if {*columns} - {*table.column_names} or not table["item_id"].equals(read_items(data, "item_id")["item_id"]):
        raise DataError(f"`{name}` was made for other items than '{data.name}' has now. Materialise it again.")
    return table


def read_shop_table(data: Dataset, name: str, *columns: str) -> pa.Table | None:
    """Each item's row of a table that a shop has row for row with its products. Other sources have none."""
    if not (path := data.layout.table(name)).exists():
        return None
    table = read_table(path, ["item_id", *columns] if columns else None)
    if not table["item_id"].equals(read_table(data.layout.table("products"), ["item_id"])["item_id"]):
        return None  # left by a source that the data set had before
    return table.take(pc.index_in(read_items(data, "item_id")["item_id"], table["item_id"]))


def read_for_items(data: Dataset, name: str, column: str) -> list[Any]:
    """Each item's cell of such a table, or None."""
    table = read_shop_table(data, name, column)
    return [None] * len(read_items(data, "item_id")) if table is None else list(table[column].to_pylist())


def coverage(items: pa.Table) -> dict[str, float]:
    """The share of items that have each kind of detail."""
    given = {name: items[name].is_valid().to_numpy() for name in items.column_names}
    shares = {"text": given["text"], "a photo named": given["image"], "category": given["category"]}
    shares["price"] = given["current_price"] | given["price_level"]
    return {name: float(rows.mean()) for name, rows in shares.items()}


def read_timeline(data: Dataset) -> Timeline | None:
    """None where the split has none, as under a published protocol."""
    sessions = read_table(data.layout.table("sessions"))
    if "places" not in sessions.column_names:
        return None
    return Timeline.from_arrow(read_table(data.layout.table("timeline")), sessions)
