"""What the report remembers of earlier runs, whose models and files may be gone by now."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from windowshop.models.errors import ModelError
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.report.opening import gains
from windowshop.pipelines.steps.graph import ITEM_FEATURES
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.storage.store.disk import DamagedError, read_json, write_json
from windowshop.storage.store.history import Comparison, Entry, History

FILE = "past_runs"
MOST_RUNS = 60


class Inventory(BaseModel):
    """What an export held."""

    files: dict[str, int]  # events by file
    products: int
    details: dict[str, int]  # the products that have a text, an image, a price and a category, if that is read


class Quality(BaseModel):
    """Of one version."""

    until: str | None
    carried_on: bool  # and so not tested
    hits: float  # the share of next products that it found in the test
    best_sellers: float | None


class Past(BaseModel):
    versions: dict[str, Quality] = {}
    latest: Inventory | None = None
    went_live: bool = False  # the latest
    before: Inventory | None = None  # the last other one that went live


@dataclass(frozen=True)
class Run:
    entry: Entry
    quality: Quality | None

    @property
    def check(self) -> Comparison | None:
        """The gate's figure, on the newest sessions that it had."""
        return self.entry.comparisons[-1] if self.entry.comparisons else None


def remember(data: Dataset, history: History, *, went_live: bool) -> tuple[Past, list[Run]]:
    """Note the present run. The runs come oldest first."""
    path = data.layout.metadata(FILE)
    past = Past()
    with suppress(DamagedError, ValidationError):
        past = Past.model_validate(read_json(path)) if path.exists() else past
    if (inventory := _inventory(data)) != past.latest and past.went_live:
        past.before = past.latest
    past.latest = inventory
    past.went_live = went_live

    entries = [entry for entry in history.entries if entry.action not in ("refreshed", "resumed")][-MOST_RUNS:]
    known = {
        one.version: past.versions.get(one.version) or _quality(data.registry.folder / one.folder) for one in entries
    }
    past.versions = {version: quality for version, quality in known.items() if quality}
    write_json(past.model_dump(), path)
    return past, [Run(entry, known[entry.version]) for entry in entries]


def _inventory(data: Dataset) -> Inventory:
    files: Counter[str] = Counter()
    with pq.ParquetFile(data.layout.table("events"), read_dictionary=["source"]) as events:
        for batch in events.iter_batches(columns=["source"]):
            files.update({one["values"]: one["counts"] for one in batch["source"].value_counts().to_pylist()})
    features = ITEM_FEATURES.metadata(data.layout)
    read = {"text": data.features.text != OFF, "image": data.features.image != OFF, "price": True, "category": True}
    details = {name: round(features.coverage[name] * features.items) for name in filter(read.get, read)}
    return Inventory(files=files, products=features.items, details=details)


def _quality(folder: Path) -> Quality | None:
    try:
        record = ModelRecord.of(folder)
    except (ModelError, OSError):  # it has been removed, or is damaged
        return None
    gain = gains(record.placements).get("next", {}).get("all")
    return Quality(
        until=record.until,
        carried_on=bool(record.carried_on),
        hits=gain.ours if gain else record.test["hit@20"],
        best_sellers=gain.best_sellers if gain else None,
    )
