"""From raw files to events and products, and from those to sessions and items."""

from collections import Counter

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.graph import EVENTS, SESSIONS
from windowshop.pipelines.steps.inputs import files_version
from windowshop.storage.remote import copies
from windowshop.storage.sessions.erasure import erase
from windowshop.storage.sessions.forgotten import Forgotten
from windowshop.storage.sessions.summary import SplitReport
from windowshop.storage.sources.base import IngestReport
from windowshop.storage.store.step_cache import Cached


def ingest(data: Dataset) -> Cached[IngestReport]:
    files = files_version(data.source.fetch_once(data.layout))
    try:
        return EVENTS.run(data, lambda: _without_forgotten(data), given=files)
    finally:
        if Forgotten.of(data.layout):  # a copy holds whoever the export does
            copies.discard(data.layout, "events")


def _without_forgotten(data: Dataset) -> IngestReport:
    """Whatever the source. One that fails may have written `rejected.csv` first."""
    try:
        report = data.source.ingest(data.layout)
    finally:
        erased = erase(data.layout)
    report.events -= erased.events
    report.filtered += erased.events + sum(erased.rejected.values())
    report.rejected = dict(Counter(report.rejected) - Counter(erased.rejected))
    report.rejected_file = report.rejected_file if report.rejected else None
    return report


def split_sessions(data: Dataset) -> Cached[SplitReport]:
    events = EVENTS.version(data.layout)
    return SESSIONS.run(data, lambda: data.source.split(data.split, data.layout), given=events)


def keeps_repeats(data: Dataset) -> bool:
    return SESSIONS.metadata(data.layout).repeats == "keep"
