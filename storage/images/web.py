"""Photos that are URLs: which is asked for when, and how often."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from yarl import URL

from windowshop.storage.images.fetcher import Answer, Fetcher
from windowshop.storage.images.hosts import Host, HostLeftError
from windowshop.storage.images.outcome import MALFORMED, Outcome, PhotoError, Status
from windowshop.storage.net import http

MAX_REDIRECTS = 5
_ALREADY_ESCAPED = re.compile(r"(?:[\w\-.~:/?#\[\]@!$&'()*+,;=]|%[0-9a-fA-F]{2})*", re.ASCII)

Report = Callable[[str, Answer, bool], None]  # a location, what became of it, and whether it was tried
Wanted = Mapping[str, Outcome | None]  # URLs, each with the photo that it gave before, if any


async def fetch_all(needed: Wanted, optional: Wanted, fetcher: Fetcher, report: Report) -> None:
    """Fetch the `needed` URLs, and then as many of the `optional` ones as `recheck_seconds` allows."""
    client = _Client(fetcher)
    await _fetch_each(needed, client, fetcher.settings.per_host, report)
    with suppress(TimeoutError):
        async with asyncio.timeout(fetcher.settings.recheck_seconds):
            await _fetch_each(optional, client, fetcher.settings.per_host, report)


async def work_through(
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


async def _fetch_each(wanted: Wanted, client: "_Client", per_host: int, report: Report) -> None:
    queues: dict[str, list[str]] = defaultdict(list)
    for location in wanted:
        try:
            queues[_host_name(_parse(location))].append(location)
        except PhotoError as error:
            report(location, Answer(error.outcome), False)

    async def fetch(location: str) -> None:
        try:
            answer, tried = await client.fetch(_parse(location), wanted[location]), True
        except PhotoError as error:
            answer, tried = Answer(error.outcome), not isinstance(error, HostLeftError)
        report(location, answer, tried)

    await work_through(queues.values(), per_host, fetch)


class _Client:
    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher, self._settings = fetcher, fetcher.settings
        self._slots = asyncio.Semaphore(self._settings.concurrency)
        self._hosts: dict[str, Host] = defaultdict(lambda: Host(self._settings))

    async def fetch(self, url: URL, held: Outcome | None) -> Answer:
        """A passing failure is tried again, unless a photo is `held`."""
        attempt = 0
        while True:
            answer, host = await self._follow(url, held)
            if answer.outcome.status is not Status.UNAVAILABLE:
                return answer
            if held or attempt == self._settings.retries:
                host.failed(str(answer.outcome.detail))
                return answer
            await asyncio.sleep(http.backoff(self._settings.backoff, attempt))
            attempt += 1

    async def _follow(self, url: URL, held: Outcome | None) -> tuple[Answer, Host]:
        # Redirects are followed here so that each hop meets its own host's limits and address check.
        for _ in range(MAX_REDIRECTS + 1):
            host = self._hosts[_host_name(url)]
            # The turn lasts until the photo is stored, which bounds the bodies held in memory.
            async with host.turn(self._slots):
                answer = await self._fetcher.get(url, held)
                if isinstance(answer, Answer) and answer.outcome.status is Status.UNAVAILABLE:
                    host.pause(answer.wait)
                else:
                    host.answered()
            if isinstance(answer, Answer):
                return answer, host
            url = _parse(answer, base=url)
        raise PhotoError(Status.DENIED, f"more than {MAX_REDIRECTS} redirects")


def _parse(text: str, base: URL | None = None) -> URL:
    try:
        # Escaping again would break the signature of a signed URL.
        url = URL(text, encoded=bool(_ALREADY_ESCAPED.fullmatch(text)))
        url = (base or URL("https:")).join(url)  # shops write //cdn.example.com/a.jpg
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url
    except ValueError as error:
        raise PhotoError(Status.REFUSED, MALFORMED) from error
    raise PhotoError(Status.REFUSED, MALFORMED)


def _host_name(url: URL) -> str:
    return f"{url.raw_host}:{url.port}".lower()
