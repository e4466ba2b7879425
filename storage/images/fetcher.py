"""Fetches one URL's photo: its retries, its redirects and each request."""

import asyncio
import re
from collections import defaultdict

import aiohttp
from yarl import URL

from windowshop.storage.images.addresses import NonPublicAddressError, is_allowed, public_socket
from windowshop.storage.images.hosts import Host
from windowshop.storage.images.outcome import Outcome, PhotoError, Status, too_many_bytes
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.writer import PhotoWriter
from windowshop.storage.net import http
from windowshop.storage.redaction import redact

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_MALFORMED = "not a well-formed http or https URL"
_ALREADY_ESCAPED = re.compile(r"(?:[\w\-.~:/?#\[\]@!$&'()*+,;=]|%[0-9a-fA-F]{2})*", re.ASCII)


class Fetcher:
    """Made and used within one event loop."""

    def __init__(self, writer: PhotoWriter, settings: CrawlSettings) -> None:
        self._writer = writer
        self._settings = settings
        self._public_session = _session(settings, public_only=True)
        self._allowed_session = _session(settings, public_only=False)
        self._shared_slots = asyncio.Semaphore(settings.concurrency)
        self._hosts: dict[str, Host] = defaultdict(lambda: Host(settings))

    async def fetch(self, url: URL, cached: Outcome | None) -> Outcome:
        """Where a photo is `cached`, the request is conditional, and a transient failure is not retried."""
        attempt = 0
        while True:
            outcome, host = await self._follow_redirects(url, cached)
            if outcome.status is not Status.UNAVAILABLE:
                return outcome
            if cached or attempt == self._settings.retries:
                host.failed(str(outcome.detail))
                return outcome
            await asyncio.sleep(http.backoff(self._settings.backoff, attempt))
            attempt += 1

    async def aclose(self) -> None:
        await self._public_session.close()
        await self._allowed_session.close()

    async def _follow_redirects(self, url: URL, cached: Outcome | None) -> tuple[Outcome, Host]:
        """Each hop meets its own host's limits and address check. The last host is returned."""
        for _ in range(MAX_REDIRECTS + 1):
            host = self._hosts[host_name(url)]
            # The host slot is held until the photo is stored, which bounds the bodies in memory.
            async with host.slot(self._shared_slots):
                try:
                    result = await self._request(url, cached, host)
                except PhotoError as error:
                    result = error.outcome
                if isinstance(result, str) or result.status is not Status.UNAVAILABLE:
                    host.answered()
            if isinstance(result, Outcome):
                return result, host
            url = parse_url(result, base=url)
        raise PhotoError(Status.DENIED, f"more than {MAX_REDIRECTS} redirects")

    async def _request(self, url: URL, cached: Outcome | None, host: Host) -> Outcome | str:
        """What became of `url`, or where it redirects to."""
        name = (url.raw_host or "").lower()
        allowed = is_allowed(name, url.port, self._settings.allow_hosts)
        session = self._allowed_session if allowed else self._public_session
        try:
            async with session.get(url, allow_redirects=False, headers=_conditions(cached)) as response:
                if response.status != 200:
                    return _without_photo(response, cached, host)
                body = await self._body(response)
        except TimeoutError:
            return Outcome(Status.UNAVAILABLE, f"no whole answer within {self._settings.timeout:g} s")
        except aiohttp.ClientPayloadError:
            return Outcome(Status.UNAVAILABLE, "the transfer was cut short")
        except aiohttp.ClientResponseError:  # its text quotes the answer, which may repeat any part of the URL
            return Outcome(Status.UNAVAILABLE, "the answer is not well-formed HTTP")
        except aiohttp.ServerDisconnectedError:  # likewise
            return Outcome(Status.UNAVAILABLE, "Server disconnected")
        except (aiohttp.InvalidURL, UnicodeError):
            return Outcome(Status.REFUSED, _MALFORMED)
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(getattr(error, "os_error", None), NonPublicAddressError):
                detail = f'{name} has a non-public address; if the host is yours, add "{name}" to `allow_hosts`'
                return Outcome(Status.REFUSED, detail)
            return Outcome(Status.UNAVAILABLE, redact(str(error)) or type(error).__name__)
        except ValueError:  # such as a user name that cannot be sent
            return Outcome(Status.REFUSED, _MALFORMED)
        outcome = await self._writer.write(body)  # outside the `try`: a full disk is no fault of the host
        return outcome._replace(etag=_validator(response, "ETag"), modified=_validator(response, "Last-Modified"))

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        limit = self._settings.max_bytes
        if (response.content_length or 0) > limit:
            raise too_many_bytes(limit)
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > limit:
                raise too_many_bytes(limit)
        return bytes(body)


def parse_url(text: str, base: URL | None = None) -> URL:
    try:
        # Escaping again would break the signature of a signed URL.
        url = URL(text, encoded=bool(_ALREADY_ESCAPED.fullmatch(text)))
        url = (base or URL("https:")).join(url)  # shops write //cdn.example.com/a.jpg
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url
    except ValueError as error:
        raise PhotoError(Status.REFUSED, _MALFORMED) from error
    raise PhotoError(Status.REFUSED, _MALFORMED)


def host_name(url: URL) -> str:
    return f"{url.raw_host}:{url.port}".lower()


def _without_photo(response: aiohttp.ClientResponse, cached: Outcome | None, host: Host) -> Outcome | str:
    if response.status == 304 and cached:
        return cached
    if response.status in _REDIRECTS and "Location" in response.headers:
        return response.headers["Location"]
    reason = f"HTTP {response.status}"
    if http.is_transient(response.status):
        host.pause(http.retry_after(response.headers.get("Retry-After")))
        return Outcome(Status.UNAVAILABLE, reason)
    return Outcome(Status.NOT_FOUND if response.status in http.NOT_FOUND else Status.DENIED, reason)


def _validator(response: aiohttp.ClientResponse, name: str) -> str | None:
    """Only what can be sent back in a header as it came."""
    value = response.headers.get(name, "")
    return value if value and value.isascii() and value.isprintable() else None


def _conditions(cached: Outcome | None) -> dict[str, str]:
    if cached and cached.etag:
        return {"If-None-Match": cached.etag}
    return {"If-Modified-Since": cached.modified} if cached and cached.modified else {}


def _session(settings: CrawlSettings, *, public_only: bool) -> aiohttp.ClientSession:
    """Public and allowed hosts never share a pool of connections. Proxies are not used: they hide the address."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=public_socket if public_only else None),
        timeout=aiohttp.ClientTimeout(total=settings.timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": http.USER_AGENT, "Accept": "image/*, */*;q=0.5", "Accept-Encoding": "identity"},
    )
