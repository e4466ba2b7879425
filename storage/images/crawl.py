"""From a catalogue's image cells to stored photos, doing only the work that earlier runs left."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from windowshop.storage.images.ledger import Entry, Ledger
from windowshop.storage.images.local import LocalFile, locate, resolve
from windowshop.storage.images.outcome import FAILURES_OF_HOST, Outcome, PhotoError, Status
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore
from windowshop.storage.images.web.fetcher import Fetcher, host_name, parse_url
from windowshop.storage.images.web.hosts import HostSkippedError
from windowshop.storage.images.writer import PhotoWriter
from windowshop.storage.redaction import is_alias, url_alias
from windowshop.storage.store.disk import digest

CRAWLED = pa.schema([(name, pa.string()) for name in ("location", "content_hash", "status", "detail")])

_URL = re.compile(r"//|[a-z][a-z0-9+.-]+:/|data:", re.IGNORECASE)
_RECHECKS_PER_SECOND = 500  # of `recheck_seconds`, however fast the hosts answer
_DAY = 24 * 3600

_Urls = Mapping[str, Outcome | None]  # each with the photo that it gave before, if any


@dataclass(frozen=True)
class Crawled:
    table: pa.Table  # CRAWLED, one row for each location, in order; a URL that may hold a secret by its alias
    computed: int  # locations whose photo this call added to the store


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def crawl(
    locations: Sequence[str | None],
    *,
    store: ImageStore,
    image_folder: Path | None,
    settings: CrawlSettings,
) -> Crawled:
    """Put each location's photo in `store`. A location is a URL, or a path inside `image_folder`."""
    cells = [(location or "").strip() for location in locations]
    run = _Run(store, settings)
    run.complete([cell for cell in dict.fromkeys(cells) if cell], image_folder.resolve() if image_folder else None)
    outcomes = [run.outcomes[cell] if cell else Outcome(Status.NONE) for cell in cells]
    columns = {
        "location": [location and url_alias(location) for location in locations],
        "content_hash": [outcome.content_hash for outcome in outcomes],
        "status": [outcome.status.value for outcome in outcomes],
        "detail": [outcome.detail for outcome in outcomes],
    }
    computed = sum(outcome.content_hash in run.added for outcome in run.outcomes.values())
    return Crawled(pa.table(columns, schema=CRAWLED), computed)


class _Run:
    def __init__(self, store: ImageStore, settings: CrawlSettings) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.added: set[str] = set()  # the hashes that the store lacked
        self._store = store
        self._settings = settings
        self._ledger = Ledger(store.folder)
        self._rules = digest(sorted(settings.allow_hosts), settings.max_bytes)[:8]

    def complete(self, cells: list[str], folder: Path | None) -> None:
        files: dict[str, LocalFile] = {}
        urls: list[str] = []
        cached: dict[str, Entry] = {}  # URLs that gave a photo, which may have been replaced since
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
                    cached[cell] = known
            elif file:
                files[cell] = file
            else:
                urls.append(cell)
        # URLs that always fail get their host skipped, so those that have failed go last, and take turns.
        entries = {url: self._ledger.get(url) for url in urls}
        asked = {url: entry.asked for url, entry in entries.items() if entry and not entry.outcome.content_hash}
        failed = dict.fromkeys(sorted(asked, key=asked.__getitem__))
        overdue, optional = self._to_recheck(cached)
        needed = dict.fromkeys(url for url in urls if url not in failed) | overdue
        if files or needed or optional or failed:
            _run_in_thread(self._work(files, needed, optional, failed))

    def _to_recheck(self, cached: dict[str, Entry]) -> tuple[dict[str, Outcome], dict[str, Outcome]]:
        """The URLs that must be asked again, and those that are cheap to ask. Both have the longest unasked first."""
        overdue: dict[str, Outcome] = {}
        optional: dict[str, Outcome] = {}
        due = time.time() - self._settings.recheck_days * _DAY
        most = self._settings.recheck_seconds * _RECHECKS_PER_SECOND
        for url, entry in sorted(cached.items(), key=lambda pair: pair[1].asked):
            if entry.asked <= due:
                overdue[url] = entry.outcome
            elif (entry.outcome.etag or entry.outcome.modified) and len(optional) < most:
                optional[url] = entry.outcome
        return overdue, optional

    async def _work(self, files: dict[str, LocalFile], needed: _Urls, optional: _Urls, failed: _Urls) -> None:
        """Read `files` and fetch the URLs, of the `optional` ones as many as `recheck_seconds` allows."""
        progress = tqdm(total=len(files) + len(needed) + len(failed), desc="Photos", unit="photo", disable=None)
        with progress, closing(PhotoWriter(self._store)) as writer:
            await self._read_files(files, writer, progress.update)
            async with aclosing(Fetcher(writer, self._settings)) as fetcher:
                await self._fetch_urls(needed, fetcher, progress.update)
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._settings.recheck_seconds):
                        await self._fetch_urls(optional, fetcher, lambda: None)
                await self._fetch_urls(failed, fetcher, progress.update)
        self.added = writer.added

    async def _read_files(self, files: dict[str, LocalFile], writer: PhotoWriter, done: Callable[[], object]) -> None:
        async def read(cell: str) -> None:
            file = files[cell]
            try:
                outcome = await writer.write(await asyncio.to_thread(file.read, self._settings.max_bytes))
            except PhotoError as error:
                outcome = error.outcome
            self.outcomes[cell] = outcome
            self._ledger.add(_key(cell, file), Entry(self._stamp(file, outcome), outcome))
            done()

        await _work_through([list(files)], 2 * writer.threads, read)

    async def _fetch_urls(self, urls: _Urls, fetcher: Fetcher, done: Callable[[], object]) -> None:
        by_host: dict[str, list[str]] = defaultdict(list)
        for url in urls:
            try:
                if is_alias(url):  # without its query, it might give another photo
                    raise PhotoError(Status.UNAVAILABLE, "its whole URL is not stored; materialise `events` again")
                by_host[host_name(parse_url(url))].append(url)
            except PhotoError as error:
                self.outcomes.setdefault(url, error.outcome)
                done()

        async def fetch(url: str) -> None:
            try:
                self._record_url(url, await fetcher.fetch(parse_url(url), urls[url]))
            except HostSkippedError as error:  # untried, so not for the ledger
                self.outcomes.setdefault(url, error.outcome)
            except PhotoError as error:
                self._record_url(url, error.outcome)
            done()

        await _work_through(by_host.values(), self._settings.per_host, fetch)

    def _record_url(self, url: str, outcome: Outcome) -> None:
        if not outcome.content_hash:
            outcome = self.outcomes.get(url, outcome)  # a cached photo outlives its URL
        self.outcomes[url] = outcome
        self._ledger.add(url, Entry(self._stamp(None, outcome), outcome, time.time()))

    def _known(self, cell: str, file: LocalFile | None) -> Entry | None:
        """An earlier run's entry, if it still holds."""
        entry = self._ledger.get(_key(cell, file))
        if entry is None or entry.stamp != self._stamp(file, entry.outcome):
            return None
        if entry.outcome.content_hash:
            return entry if self._store.has(entry.outcome.content_hash) else None
        return None if entry.outcome.status in FAILURES_OF_HOST or self._settings.retry_missing else entry

    def _stamp(self, file: LocalFile | None, outcome: Outcome) -> str:
        """An outcome holds while its file is unchanged; a refusal of ours, only while our rules are too."""
        ours = outcome.status in (Status.REFUSED, Status.TOO_LARGE)
        return (file.version if file else "") + (f"/{self._rules}" if ours else "")


def _key(cell: str, file: LocalFile | None) -> str:
    return str(file.path) if file else cell


async def _work_through(
    queues: Iterable[list[str]], workers: int, work: Callable[[str], Coroutine[Any, Any, None]]
) -> None:
    """Each queue has its own `workers`, so a slow one holds up no other."""

    async def worker(queue: Iterator[str]) -> None:
        for location in queue:
            await work(location)

    try:
        async with asyncio.TaskGroup() as tasks:
            for waiting in queues:
                queue = iter(waiting)
                for _ in range(min(workers, len(waiting))):
                    tasks.create_task(worker(queue))
    except ExceptionGroup as group:  # such as a full disk, which every worker meets alike
        raise group.exceptions[0] from None


def _run_in_thread(work: Coroutine[Any, Any, None]) -> None:
    """On a thread and a loop of its own, since the caller's thread may be running a loop, as a notebook's is."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # after Ctrl-C, which reaches only this thread
