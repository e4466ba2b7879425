"""From a catalogue's image cells to stored photos, doing only the work that earlier runs left."""

import asyncio
import re
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from windowshop.storage.images.fetcher import Answer, Fetcher
from windowshop.storage.images.ledger import Entry, Ledger
from windowshop.storage.images.local import LocalFile, locate, resolve
from windowshop.storage.images.outcome import Outcome, PhotoError, Status
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore
from windowshop.storage.images.web import Wanted, fetch_all, work_through
from windowshop.storage.store.disk import digest

CRAWLED = pa.schema([(name, pa.string()) for name in ("location", "content_hash", "status", "detail")])

_URL = re.compile(r"//|[a-z][a-z0-9+.-]+:/|data:", re.IGNORECASE)
_RECHECKS_PER_SECOND = 500  # of `recheck_seconds`, however fast the hosts answer
_DAY = 24 * 3600

MakeFetcher = Callable[[ImageStore, CrawlSettings], Fetcher]


@dataclass(frozen=True)
class Crawled:
    table: pa.Table  # CRAWLED, one row for each location, in order
    computed: int  # locations whose photo this call added to the store


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def crawl(
    locations: Sequence[str | None],
    *,
    store: ImageStore,
    image_folder: Path | None,
    settings: CrawlSettings,
    fetcher: MakeFetcher = Fetcher,
) -> Crawled:
    """Put each location's photo in `store`. A location is a URL, or a path inside `image_folder`."""
    cells = [(location or "").strip() for location in locations]
    run = _Run(store, settings, fetcher)
    run.complete([cell for cell in dict.fromkeys(cells) if cell], image_folder.resolve() if image_folder else None)
    outcomes = [run.outcomes[cell] if cell else Outcome(Status.NONE) for cell in cells]
    columns = {
        "location": list(locations),
        "content_hash": [outcome.content_hash for outcome in outcomes],
        "status": [outcome.status.value for outcome in outcomes],
        "detail": [outcome.detail for outcome in outcomes],
    }
    computed = sum(outcome.content_hash in run.added for outcome in run.outcomes.values())
    return Crawled(pa.table(columns, schema=CRAWLED), computed)


class _Run:
    def __init__(self, store: ImageStore, settings: CrawlSettings, fetcher: MakeFetcher) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.added: set[str | None] = set()  # the hashes that the store lacked
        self._store = store
        self._settings = settings
        self._fetcher = fetcher
        self._ledger = Ledger(store.folder)
        self._rules = digest(sorted(settings.allow_hosts), settings.max_bytes)[:8]

    def complete(self, cells: list[str], folder: Path | None) -> None:
        files: dict[str, LocalFile] = {}
        urls: list[str] = []
        held: dict[str, Entry] = {}  # URLs that gave a photo, which may have been replaced since
        resolve_parent = cache(resolve)
        for cell in cells:
            try:
                file = None if is_url(cell) else locate(cell, folder, resolve_parent)
            except PhotoError as error:
                self.outcomes[cell] = error.outcome
                continue
            if known := self._known(cell, file):
                self.outcomes[cell] = known.outcome
                if known.outcome.content_hash and not file:
                    held[cell] = known
            elif file:
                files[cell] = file
            else:
                urls.append(cell)
        # Untried URLs first: otherwise a few that always fail would get their host left on every run.
        urls.sort(key=lambda url: self._ledger.get(url) is not None)
        overdue, optional = self._to_recheck(held)
        if files or urls or overdue or optional:
            _run_apart(self._work(files, dict.fromkeys(urls) | overdue, optional))

    def _to_recheck(self, held: dict[str, Entry]) -> tuple[dict[str, Outcome], dict[str, Outcome]]:
        """The URLs that must be asked again, and those that are cheap to ask. Both have the longest unasked first."""
        overdue: dict[str, Outcome] = {}
        optional: dict[str, Outcome] = {}
        due = time.time() - self._settings.recheck_days * _DAY
        most = self._settings.recheck_seconds * _RECHECKS_PER_SECOND
        for url, entry in sorted(held.items(), key=lambda pair: pair[1].asked):
            if entry.asked <= due:
                overdue[url] = entry.outcome
            elif (entry.outcome.etag or entry.outcome.modified) and len(optional) < most:
                optional[url] = entry.outcome
        return overdue, optional

    async def _work(self, files: dict[str, LocalFile], needed: Wanted, optional: Wanted) -> None:
        def report(cell: str, answer: Answer, tried: bool) -> None:
            if answer.added:
                self.added.add(answer.outcome.content_hash)
            if answer.outcome.content_hash or cell not in self.outcomes:  # a photo outlives its URL
                self.outcomes[cell] = answer.outcome
            if tried:
                file, outcome = files.get(cell), self.outcomes[cell]
                asked = time.time() if outcome.content_hash and not file else 0
                self._ledger.add(_key(cell, file), Entry(self._stamp(file, outcome), outcome, asked))
            progress.update(cell not in optional)

        async def read(cell: str) -> None:
            try:
                answer = await fetcher.keep(await asyncio.to_thread(files[cell].read, self._settings.max_bytes))
            except PhotoError as error:
                answer = Answer(error.outcome)
            report(cell, answer, True)

        with tqdm(total=len(files) + len(needed), desc="Photos", unit="photo", disable=None) as progress:
            async with aclosing(self._fetcher(self._store, self._settings)) as fetcher:
                await work_through([list(files)], fetcher.files_at_once, read)
                await fetch_all(needed, optional, fetcher, report)

    def _known(self, cell: str, file: LocalFile | None) -> Entry | None:
        """An earlier run's entry, if it still holds."""
        entry = self._ledger.get(_key(cell, file))
        if entry is None or entry.stamp != self._stamp(file, entry.outcome):
            return None
        if entry.outcome.content_hash:
            return entry if self._store.has(entry.outcome.content_hash) else None
        return None if entry.outcome.status is Status.UNAVAILABLE or self._settings.retry_missing else entry

    def _stamp(self, file: LocalFile | None, outcome: Outcome) -> str:
        """An outcome holds while its file is unchanged; a refusal of ours, only while our rules are too."""
        ours = outcome.status in (Status.REFUSED, Status.TOO_LARGE)
        return (file.version if file else "") + (f"/{self._rules}" if ours else "")


def _key(cell: str, file: LocalFile | None) -> str:
    return str(file.path) if file else cell


def _run_apart(work: Coroutine[Any, Any, None]) -> None:
    """On a thread and a loop of its own, since the caller's thread may be running a loop, as a notebook's is."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # after Ctrl-C, which reaches only this thread
