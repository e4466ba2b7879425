"""`windowshop check`: what is wrong with a data set's files, said before any long work."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import pyarrow as pa

from windowshop.pipelines.cli.costs import PhotoSurvey, describe_costs
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.checks import EVENTS_MATCH
from windowshop.pipelines.steps.features.photos import crawl_locations
from windowshop.pipelines.steps.ingest import ingest, split_sessions
from windowshop.pipelines.steps.tables import coverage, read_items
from windowshop.storage.errors import DataError
from windowshop.storage.images.crawl import is_url
from windowshop.storage.redaction import escape
from windowshop.storage.sessions.audit import audit
from windowshop.storage.store.locks import dataset_lock

SAMPLED_URLS = 200
SAMPLED_FILES = 20_000
# A photo on this many differently described products is not one product in several sizes.
PLACEHOLDER_PRODUCTS = 5


def inspect(data: Dataset) -> Iterator[str]:
    """The report, line by line. The tables and photos that it reads are kept, so a run does not read them again."""
    for line in _lines(data):
        text = line.lstrip("\n")
        yield line.removesuffix(text) + escape(text)


def _lines(data: Dataset) -> Iterator[str]:
    yield f"== {data.name} =="
    with dataset_lock(data.layout):
        yield from _rows(data)
        yield from _split(data)
        items = read_items(data)
        yield f"\nItems: {len(items):,}"
        yield from (f"  with {name}: {share:.1%}" for name, share in coverage(items).items())
        survey = _survey_photos(data, items)
        yield from _photos(survey, items)
        yield "\nLeak audit"
        for finding in audit(data.layout):
            yield f"  {'SUSPICIOUS: ' if finding.suspicious else ''}{finding.message}"
        yield ""
        yield from describe_costs(data, survey)
        yield ""


def _rows(data: Dataset) -> Iterator[str]:
    report = ingest(data).metadata
    rejected = sum(report.rejected.values())
    yield f"Rows: {report.events:,} events accepted, {report.filtered:,} filtered out, {rejected:,} rejected"
    yield from (f"  rejected, {reason}: {count:,}" for reason, count in report.rejected.items())
    if rejected:
        yield f"  They are listed in {report.rejected_file}"
    yield from (f"  {note}" for note in report.notes)
    passed, finding = EVENTS_MATCH.run(data)
    if not passed:
        raise DataError(finding)
    yield f"  {finding}"


def _split(data: Dataset) -> Iterator[str]:
    report = split_sessions(data).metadata
    parts = ", ".join(f"{count:,} {part}" for part, count in report.parts.items())
    yield f"\nSessions: {parts} (protocol {report.protocol}, split hash {report.hash})"
    for step in report.steps:
        yield f"  {step.step}: {step.events:,} events, {step.sessions:,} sessions, {step.items:,} items"
    yield from (f"  {note}" for note in report.notes)


def _survey_photos(data: Dataset, items: pa.Table) -> PhotoSurvey:
    named = [] if data.features.image == OFF else [cell for cell in dict.fromkeys(items["image"].to_pylist()) if cell]
    limit = SAMPLED_URLS if any(map(is_url, named)) else SAMPLED_FILES
    # Not seeded: a second check would time photos that the first one left in the store.
    tried = random.sample(named, min(limit, len(named)))
    started = time.perf_counter()
    crawled = crawl_locations(data, tried)
    return PhotoSurvey(len(named), crawled.table.to_pylist(), crawled.computed, time.perf_counter() - started)


def _photos(survey: PhotoSurvey, items: pa.Table) -> Iterator[str]:
    if not survey.named:
        return
    yield f"\nPhotos: {len(survey.rows):,} of {survey.named:,} locations tried"
    for status, count in Counter(row["status"] for row in survey.rows).most_common():
        first = next(row for row in survey.rows if row["status"] == status)
        example = f", such as {first['location']} ({first['detail']})" if first["detail"] else ""
        yield f"  {status}: {count:,} ({count / len(survey.rows):.1%}){example}"

    # Where a location was not tried, it stands for its content.
    content = {row["location"]: row["content_hash"] for row in survey.rows}
    sharing = defaultdict(list)
    for item in items.select(["item_id", "image", "text", "category"]).to_pylist():
        if photo := content.get(item["image"], item["image"]):
            sharing[photo].append(item)
    suspects = sorted(filter(_unrelated, sharing.values()), key=len, reverse=True)
    for group in suspects[:5]:
        yield (
            f"  PLACEHOLDER? {len(group):,} unrelated products share the photo {group[0]['image']}, such as "
            f"{', '.join(item['item_id'] for item in group[:3])}. If it shows none of them, empty those cells."
        )
    if not suspects:
        yield "  No photo is shared by many unrelated products."


def _unrelated(group: list[dict[str, str | None]]) -> bool:
    """Variants of one product share their category and the start of their name."""
    names = {(item["category"], *(item["text"] or item["item_id"] or "").lower().split()[:2]) for item in group}
    return len(names) >= PLACEHOLDER_PRODUCTS
