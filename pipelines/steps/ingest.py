"""From raw files to events and products, and from those to sessions and items."""

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.graph import EVENTS, SESSIONS
from windowshop.pipelines.steps.inputs import files_version
from windowshop.storage.sessions.summary import SplitReport
from windowshop.storage.sources.base import IngestReport
from windowshop.storage.store.step_cache import Cached


def ingest(data: Dataset) -> Cached[IngestReport]:
    files = files_version(data.source.fetch_once(data.layout))
    return EVENTS.run(data, lambda: data.source.ingest(data.layout), given=files)


def split_sessions(data: Dataset) -> Cached[SplitReport]:
    events = EVENTS.version(data.layout)
    return SESSIONS.run(data, lambda: data.source.split(data.split, data.layout), given=events)


def keeps_repeats(data: Dataset) -> bool:
    return SESSIONS.metadata(data.layout).repeats == "keep"
