"""One request for a photo, and the storing of what it brings: the part of a crawl that any machine can do."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import aiohttp
from yarl import URL

from windowshop.storage.images.addresses import NonPublicAddressError, is_allowed, public_socket
from windowshop.storage.images.outcome import MALFORMED, Outcome, PhotoError, Status, too_many_bytes
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore
from windowshop.storage.net import http

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_DECODERS = 8  # each may hold a full-size photo
_LARGE_BLOCK = 16 << 20


class Answer(NamedTuple):
    outcome: Outcome
    added: bool = False  # the store lacked this photo
    wait: float = 0  # the seconds that the host asked to be left alone
    reached: bool = True  # the host gave a whole answer


class Fetcher:
    """Made and used within one event loop."""

    def __init__(self, store: ImageStore, settings: CrawlSettings) -> None:
        self.store, self.settings = store, settings
        self._guarded, self._trusting = _session(settings, guarded=True), _session(settings, guarded=False)
        # glibc returns each photo's buffers to the system, and takes them back page by page, until it has once freed a
        # larger block (M_MMAP_THRESHOLD in mallopt(3)). That costs a third of a crawl's time.
        bytes(_LARGE_BLOCK)
        decoders = min(os.cpu_count() or 1, _MAX_DECODERS)
        self._decoders, self.files_at_once = ThreadPoolExecutor(decoders), 2 * decoders

    async def get(self, url: URL, held: Outcome | None) -> Answer | str:
        """What became of `url`, or where it redirects to. Where a photo is `held`, the request is conditional."""
        try:
            answer = await self._request(url, held)
        except PhotoError as error:
            return Answer(error.outcome)
        if not isinstance(answer, _Body):
            return answer
        outcome, added, *_ = await self._keep_here(answer.data)
        if outcome.content_hash:
            outcome = outcome._replace(etag=answer.etag, modified=answer.modified)
        return Answer(outcome, added)

    async def keep(self, data: bytes) -> Answer:
        """Store a local file's bytes."""
        return await self._keep_here(data)

    async def aclose(self) -> None:
        await self._guarded.close()
        await self._trusting.close()
        self._decoders.shutdown(cancel_futures=True)

    async def _keep_here(self, data: bytes) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(self._decoders, self._put, data)

    def _put(self, data: bytes) -> Answer:
        try:
            content_hash, added = self.store.add(data)
        except PhotoError as error:
            return Answer(error.outcome)
        return Answer(Outcome(Status.OK, content_hash=content_hash), added)

    async def _request(self, url: URL, held: Outcome | None) -> "_Body | Answer | str":
        name = (url.raw_host or "").lower()
        session = self._trusting if is_allowed(name, url.port, self.settings.allow_hosts) else self._guarded
        try:
            async with session.get(url, allow_redirects=False, headers=_conditions(held)) as response:
                if response.status == 200:
                    etag, modified = (_validator(response, name) for name in ("ETag", "Last-Modified"))
                    return _Body(await self._body(response), etag, modified)
                if response.status == 304 and held:
                    return Answer(held)
                if response.status in _REDIRECTS and "Location" in response.headers:
                    return response.headers["Location"]
                reason = f"HTTP {response.status}"
                if http.is_passing(response.status):
                    wait = http.retry_after(response.headers.get("Retry-After"))
                    return Answer(Outcome(Status.UNAVAILABLE, reason), wait=wait)
                return Answer(Outcome(Status.NOT_FOUND if response.status in http.NOT_FOUND else Status.DENIED, reason))
        except TimeoutError:
            return _unreached(f"no whole answer within {self.settings.timeout:g} s")
        except aiohttp.ClientPayloadError:
            return _unreached("the transfer was cut short")
        except (aiohttp.InvalidURL, UnicodeError):
            return Answer(Outcome(Status.REFUSED, MALFORMED))
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(getattr(error, "os_error", None), NonPublicAddressError):
                detail = f'{name} has a non-public address; if the host is yours, add "{name}" to `allow_hosts`'
                return Answer(Outcome(Status.REFUSED, detail))
            return _unreached(str(error) or type(error).__name__)

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        limit = self.settings.max_bytes
        if (response.content_length or 0) > limit:
            raise too_many_bytes(limit)
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > limit:
                raise too_many_bytes(limit)
        return bytes(body)


class _Body(NamedTuple):
    data: bytes
    etag: str | None
    modified: str | None


def _unreached(reason: str) -> Answer:
    return Answer(Outcome(Status.UNAVAILABLE, reason), reached=False)


def _validator(response: aiohttp.ClientResponse, name: str) -> str | None:
    """Only what can be sent back in a header as it came."""
    value = response.headers.get(name, "")
    return value if value and value.isascii() and value.isprintable() else None


def _conditions(held: Outcome | None) -> dict[str, str]:
    if held and held.etag:
        return {"If-None-Match": held.etag}
    return {"If-Modified-Since": held.modified} if held and held.modified else {}


def _session(settings: CrawlSettings, *, guarded: bool) -> aiohttp.ClientSession:
    """Guarded and trusted hosts never share a pool of connections. Proxies are not used: they hide the address."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=public_socket if guarded else None),
        timeout=aiohttp.ClientTimeout(total=settings.timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": http.USER_AGENT, "Accept": "image/*, */*;q=0.5", "Accept-Encoding": "identity"},
    )
