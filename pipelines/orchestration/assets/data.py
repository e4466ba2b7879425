"""Raw files to sessions and items."""

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.spec import Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps import checks, graph
from windowshop.pipelines.steps.ingest import ingest, split_sessions
from windowshop.pipelines.steps.inputs import files_version
from windowshop.pipelines.steps.tables import coverage, read_items
from windowshop.storage import schemas
from windowshop.storage.redaction import escape
from windowshop.storage.store.disk import file_digest


def raw_files(data: Dataset) -> Made:
    """The shop's exports or a public data set, fetched if they are not on disk."""
    files = data.source.fetch_once(data.layout)
    rows = [{"file": str(file), "MB": round(file.stat().st_size / 1e6, 2)} for file in files]
    return Made(files_version(files), {"files": len(files), "listing": table(rows[:50])})


def events(data: Dataset) -> Made:
    """Events and products, cleaned and joined. Every row is accepted, filtered, or rejected with a reason."""
    cached = ingest(data)
    report = cached.metadata
    metadata = {
        "events": report.events,
        "products": report.products,
        "events filtered out": report.filtered,
        "events rejected": sum(report.rejected.values()) - report.rejected_products,
        "catalogue rows rejected": report.rejected_products,
        "events without a product": report.unmatched_events,
        "notes": escape(" ".join(report.notes)),
    }
    if report.rejected_file:
        metadata["reasons"] = table([{"reason": reason, "rows": rows} for reason, rows in report.rejected.items()])
        metadata["rejected rows"] = dg.MetadataValue.path(report.rejected_file)
    return Made(cached.version, metadata)


def sessions(data: Dataset) -> Made:
    """Sessions, filtered and split by time into training, validation and test."""
    report = split_sessions(data).metadata
    parts = [{"part": part, "sessions": n, "examples": report.examples[part]} for part, n in report.parts.items()]
    metadata = report.model_dump(include={"sessions", "events", "protocol", "repeats"}) | {
        "split hash": report.hash,
        "parts": table(parts),
        "after each filter": table([step.model_dump() for step in report.steps]),
        "notes": " ".join(report.notes),
    }
    return Made(report.hash, metadata)


def items(data: Dataset) -> Made:
    """The items that the split leaves, with their text, photo, price and category."""
    found = read_items(data)
    shares = {f"with {name} (%)": round(100 * share, 1) for name, share in coverage(found).items()}
    sample = found.select(["item_id", "text", "category", "current_price"]).slice(0, 8).to_pylist()
    return Made(file_digest(data.layout.table("items")), {"items": len(found), **shares, "sample": table(sample)})


EVENT_CHECKS = [checks.has_schema(events=schemas.EVENTS, products=schemas.PRODUCTS), checks.EVENTS_MATCH]
SESSION_CHECKS = [checks.has_schema(sessions=schemas.SESSIONS), checks.LEAK_AUDIT]
ASSETS = [
    Asset(graph.RAW_FILES, raw_files, "file", uses_gpu=False),
    Asset(graph.EVENTS, events, "duckdb", EVENT_CHECKS, uses_gpu=False),
    Asset(graph.SESSIONS, sessions, "duckdb", SESSION_CHECKS, uses_gpu=False),
    Asset(graph.ITEMS, items, "parquet", [checks.has_schema(items=schemas.ITEMS)], uses_gpu=False),
]
