"""From a catalogue's image cells to stored photos, doing only the work that earlier runs left."""

import asyncio
import os
import re
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from tqdm import tqdm

from windowshop.storage.disk import digest
from windowshop.storage.images.ledger import Entry, Ledger
from windowshop.storage.images.local import LocalFile, locate
from windowshop.storage.images.outcome import Outcome, PhotoError, Status
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore
from windowshop.storage.images.web import fetch_all

CRAWLED = pa.schema([(name, pa.string()) for name in ("location", "content_hash", "status", "detail")])

_URL = re.compile(r"//|[a-z][a-z0-9+.-]+:/|data:", re.IGNORECASE)
_MAX_DECODERS = 8  # each may hold a full-size photo


@dataclass(frozen=True)
class Crawled:
    table: pa.Table  # CRAWLED, one row for each location, in order
    computed: int  # photos fetched or read in this call


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def crawl(
    locations: Sequence[str | None], *, store: ImageStore, image_folder: Path | None, settings: CrawlSettings
) -> Crawled:
    """Put each location's photo in `store`. A location is a URL, or a path inside `image_folder`."""
    cells = [(location or "").strip() for location in locations]
    run = _Run(store, settings)
    run.complete([cell for cell in dict.fromkeys(cells) if cell], image_folder.resolve() if image_folder else None)
    outcomes = [run.outcomes[cell] if cell else Outcome(Status.NONE) for cell in cells]
    columns = {
        "location": list(locations),
        "content_hash": [outcome.content_hash for outcome in outcomes],
        "status": [outcome.status.value for outcome in outcomes],
        "detail": [outcome.detail for outcome in outcomes],
    }
    return Crawled(pa.table(columns, schema=CRAWLED), run.computed)


class _Run:
    def __init__(self, store: ImageStore, settings: CrawlSettings) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.computed = 0
        self._store = store
        self._settings = settings
        self._ledger = Ledger(store.folder)
        self._rules = digest(sorted(settings.allow_hosts), settings.max_bytes)[:8]

    def complete(self, cells: list[str], folder: Path | None) -> None:
        files: dict[str, LocalFile] = {}
        urls: list[str] = []
        for cell in cells:
            try:
                file = None if is_url(cell) else locate(cell, folder)
            except PhotoError as error:
                self.outcomes[cell] = error.outcome
                continue
            if known := self._known(cell, file):
                self.outcomes[cell] = known
            elif file:
                files[cell] = file
            else:
                urls.append(cell)
        # Untried URLs first: otherwise a few that always fail would get their host left on every run.
        urls.sort(key=lambda url: self._ledger.get(url) is not None)
        if files or urls:
            self._work(files, urls)

    def _work(self, files: dict[str, LocalFile], urls: list[str]) -> None:
        progress = tqdm(total=len(files) + len(urls), desc="Photos", unit="photo", disable=None)

        def report(cell: str, outcome: Outcome, tried: bool) -> None:
            self.outcomes[cell] = outcome
            self.computed += outcome.status is Status.OK
            if tried:
                file = files.get(cell)
                self._ledger.add(_key(cell, file), Entry(self._stamp(file, outcome), outcome))
            progress.update()

        with progress, ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_DECODERS)) as decoders:
            for cell, outcome in zip(files, decoders.map(self._read, files.values()), strict=True):
                report(cell, outcome, True)
            if urls:
                asyncio.run(fetch_all(urls, self._settings, lambda data: self._keep(data, decoders), report))

    async def _keep(self, data: bytes, decoders: Executor) -> str:
        return await asyncio.get_running_loop().run_in_executor(decoders, self._store.put, data)

    def _read(self, file: LocalFile) -> Outcome:
        try:
            return Outcome(Status.OK, content_hash=self._store.put(file.read(self._settings.max_bytes)))
        except PhotoError as error:
            return error.outcome

    def _known(self, cell: str, file: LocalFile | None) -> Outcome | None:
        """An earlier run's outcome, if it still holds."""
        entry = self._ledger.get(_key(cell, file))
        if entry is None or entry.stamp != self._stamp(file, entry.outcome):
            return None
        if entry.outcome.content_hash:
            return entry.outcome if self._store.has(entry.outcome.content_hash) else None
        return None if entry.outcome.status is Status.UNAVAILABLE or self._settings.retry_missing else entry.outcome

    def _stamp(self, file: LocalFile | None, outcome: Outcome) -> str:
        """An outcome holds while its file is unchanged; a refusal of ours, only while our rules are too."""
        ours = outcome.status in (Status.REFUSED, Status.TOO_LARGE)
        return (file.version if file else "") + (f"/{self._rules}" if ours else "")


def _key(cell: str, file: LocalFile | None) -> str:
    return str(file.path) if file else cell
