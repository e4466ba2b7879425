"""`windowshop check`: what is wrong with a data set's files, said before any long work."""

import random
import time
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from windowshop.pipelines.cli.costs import PhotoSurvey, describe_costs
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.checks import EVENTS_MATCH
from windowshop.pipelines.steps.features.photos import crawl_locations, further_locations
from windowshop.pipelines.steps.ingest import ingest, split_sessions
from windowshop.pipelines.steps.tables import coverage, read_items
from windowshop.storage.errors import DataError
from windowshop.storage.images.crawl import is_url
from windowshop.storage.images.placeholders import UNRELATED_PRODUCTS
from windowshop.storage.images.screening import describe_unusable
from windowshop.storage.redaction import escape
from windowshop.storage.sessions.audit import audit
from windowshop.storage.store.locks import dataset_lock

SAMPLED_URLS = 200
SAMPLED_FILES = 20_000
MOST_SHARED = 10  # locations, which are always tried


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
        survey, unusable = _survey_photos(data, items)
        yield from _photos(survey, unusable)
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


def _survey_photos(data: Dataset, items: pa.Table) -> tuple[PhotoSurvey, list[str]]:
    """With what there is to say of blank photos and placeholders."""
    cells = items["image"].to_pylist()
    named = Counter(() if data.features.image == OFF else filter(None, cells))
    limit = SAMPLED_URLS if any(map(is_url, named)) else SAMPLED_FILES
    # A placeholder is often one location among thousands, which chance would miss.
    tried = {cell for cell, count in named.most_common(MOST_SHARED) if count >= UNRELATED_PRODUCTS}
    others = [cell for cell in named if cell not in tried]
    # Not seeded: a second check would time photos that the first one left in the store.
    tried.update(random.sample(others, min(limit - len(tried), len(others))))
    started = time.perf_counter()
    crawled = crawl_locations(data, [cell if cell in tried else None for cell in cells])
    seconds = time.perf_counter() - started
    images = crawled.table.append_column("item_id", items["item_id"]).filter(crawled.table["location"].is_valid())
    rows = {row["location"]: row for row in images.to_pylist()}
    further = len({location for _, location in further_locations(data)} - named.keys())
    return PhotoSurvey(len(named), list(rows.values()), crawled.computed, seconds, further), list(
        describe_unusable(images)
    )


def _photos(survey: PhotoSurvey, unusable: list[str]) -> Iterator[str]:
    if not survey.named:
        return
    yield f"\nPhotos: {len(survey.rows):,} of {survey.named:,} locations tried"
    for status, count in Counter(row["status"] for row in survey.rows).most_common():
        first = next(row for row in survey.rows if row["status"] == status)
        failed = first["detail"] and not first["content_hash"]
        example = f", such as {first['location']} ({first['detail']})" if failed else ""
        yield f"  {status}: {count:,} ({count / len(survey.rows):.1%}){example}"
    yield from (f"  {line}" for line in unusable or ["None is blank, or shared by many unrelated products."])
