"""Raw files to sessions and items."""

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps import checks
from windowshop.pipelines.steps import ingest as tables
from windowshop.storage import schemas
from windowshop.storage.store.disk import file_digest


def raw_files(data: Dataset) -> Made:
    """The shop's exports, or a public data set, downloaded if it is not on disk."""
    files = data.source.fetch(data.layout)
    rows = [{"file": str(file), "MB": round(file.stat().st_size / 1e6, 2)} for file in files]
    return Made(tables.files_version(files), {"files": len(files), "listing": table(rows[:50])})


def events(data: Dataset) -> Made:
    """Events and products, cleaned and joined. Every row is accepted, filtered, or rejected with a reason."""
    memo = tables.ingest(data)
    report = memo.facts
    metadata = {
        "events": report["events"],
        "products": report["products"],
        "filtered out": report["filtered"],
        "rejected": sum(report["rejected"].values()),
        "events without a product": report["unmatched_events"],
        "notes": " ".join(report["notes"]),
    }
    if report["rejected"]:
        metadata["reasons"] = table([{"reason": reason, "rows": rows} for reason, rows in report["rejected"].items()])
        metadata["rejected rows"] = dg.MetadataValue.path(report["rejected_file"])
    return Made(memo.version, metadata)


def sessions(data: Dataset) -> Made:
    """Sessions, filtered and split by time into training, validation and test."""
    report = tables.split_sessions(data).facts
    parts = [{"part": part, "sessions": n, "examples": report["examples"][part]} for part, n in report["parts"].items()]
    metadata = {key: report[key] for key in ("sessions", "events", "protocol", "repeats")}
    views = {"parts": table(parts), "after each filter": table(report["steps"]), "notes": " ".join(report["notes"])}
    return Made(report["hash"], metadata | {"split hash": report["hash"]} | views)


def items(data: Dataset) -> Made:
    """The items that the split leaves, with their text, photo, price and category."""
    found = tables.read_items(data)
    shares = {f"with {name} (%)": round(100 * share, 1) for name, share in tables.coverage(found).items()}
    sample = found.select(["item_id", "text", "category", "current_price"]).slice(0, 8).to_pylist()
    return Made(file_digest(data.layout.table("items")), {"items": len(found), **shares, "sample": table(sample)})


ASSETS = [
    Asset("raw_files", raw_files, "file"),
    Asset(
        "events",
        events,
        "duckdb",
        ["raw_files"],
        [checks.has_schema(events=schemas.EVENTS, products=schemas.PRODUCTS), checks.EVENTS_MATCH],
    ),
    Asset(
        "sessions",
        sessions,
        "duckdb",
        ["events"],
        [checks.has_schema(sessions=schemas.SESSIONS), checks.LEAK_AUDIT],
    ),
    Asset("items", items, "parquet", ["sessions"], [checks.has_schema(items=schemas.ITEMS)]),
]
