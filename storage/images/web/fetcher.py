"""Fetches one URL's photo: its retries, its redirects and each request."""

import asyncio
import re
import socket
import ssl
from collections import defaultdict
from functools import cached_property
from typing import cast

import aiohttp
from yarl import URL

from windowshop.storage.images.outcome import FAILURES_OF_HOST, Outcome, PhotoError, Status, too_many_bytes
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.web.addresses import NonPublicAddressError, is_allowed, public_socket, resolves_to_public
from windowshop.storage.images.web.credentials import Headers, proxy_url
from windowshop.storage.images.web.hosts import Host, HostSkippedError
from windowshop.storage.images.writer import PhotoWriter
from windowshop.storage.net import http
from windowshop.storage.redaction import redact

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_LONGEST_VALIDATOR = 1024  # servers refuse long headers in a request
_MALFORMED = "not a well-formed http or https URL"
_ALREADY_ESCAPED = re.compile(r"(?:[\w\-.~:/?#\[\]@!$&'()*+,;=]|%[0-9a-fA-F]{2})*", re.ASCII)


class Fetcher:
    """Made and used within one event loop."""

    def __init__(self, writer: PhotoWriter, settings: CrawlSettings) -> None:
        self._writer = writer
        self._settings = settings
        self._headers = Headers(settings)
        self._proxy = proxy_url(settings)
        self._public_names: dict[str, bool] = {}
        self._public_session = _session(settings, public_only=True)
        self._allowed_session = _session(settings, public_only=False)
        self._shared_slots = asyncio.Semaphore(settings.concurrency)
        self._hosts: dict[str, Host] = defaultdict(lambda: Host(settings))

    async def fetch(self, url: URL, cached: Outcome | None) -> Outcome:
        """Where a photo is `cached`, the request is conditional, and a transient failure is not retried."""
        for attempt in range(1 if cached else 1 + self._settings.retries):
            if attempt:
                await asyncio.sleep(http.backoff(self._settings.backoff, attempt - 1))
            hosts: set[Host] = set()
            try:
                outcome = await self._follow_redirects(url, cached, hosts)
            except HostSkippedError:
                raise
            except PhotoError as error:  # which another attempt would meet too
                outcome = error.outcome
                break
            if outcome.status is not Status.UNAVAILABLE:
                break
        # For every host on the way, since a firewall may redirect to its own page.
        for host in hosts:
            if outcome.status in FAILURES_OF_HOST:
                host.failed(str(outcome.detail))
            else:
                host.answered()
        return outcome

    async def aclose(self) -> None:
        await self._public_session.close()
        await self._allowed_session.close()

    async def _follow_redirects(self, first: URL, cached: Outcome | None, hosts: set[Host]) -> Outcome:
        """Each hop meets its own host's limits and address check, and adds that host to `hosts`."""
        url = first
        for _ in range(MAX_REDIRECTS + 1):
            hosts.add(host := self._hosts[host_name(url)])
            # The host slot is held until the photo is stored, which bounds the bodies in memory.
            async with host.slot(self._shared_slots):
                result = await self._request(url, self._headers.of(url, first), cached, host)
            if isinstance(result, Outcome):
                return result
            url = parse_url(result, base=url)
        return Outcome(Status.DENIED, f"more than {MAX_REDIRECTS} redirects")

    async def _request(self, url: URL, headers: dict[str, str], cached: Outcome | None, host: Host) -> Outcome | str:
        """What became of `url`, or where it redirects to."""
        name = (url.raw_host or "").lower()
        allowed = is_allowed(name, url.port, self._settings.allow_hosts)
        session = self._allowed_session if allowed or self._proxy else self._public_session
        try:
            if self._proxy and not allowed and not await self._is_public(name):
                return _non_public(name)
            async with session.get(
                url.with_user(None) if "Authorization" in headers else url,
                allow_redirects=False,
                headers=headers | _conditions(cached),
                proxy=self._proxy,
                ssl=self._tls if url.scheme == "https" else True,
            ) as response:
                if response.status != 200:
                    return _without_photo(response, cached, host)
                body = await self._body(response)
        except TimeoutError:
            return Outcome(Status.UNAVAILABLE, f"no whole answer within {self._settings.timeout:g} s")
        except aiohttp.ClientPayloadError:
            return Outcome(Status.UNAVAILABLE, "the transfer was cut short")
        except aiohttp.ClientConnectorCertificateError as error:
            cause, fix = http.certificate_fault(cast(ssl.SSLCertVerificationError, error.certificate_error))
            raise PhotoError(Status.UNAVAILABLE, f"{cause}. {fix}") from None
        except aiohttp.ClientProxyConnectionError:
            return Outcome(Status.UNAVAILABLE, "no connection to the `proxy`")
        except aiohttp.ClientHttpProxyError as error:
            status = Status.UNAVAILABLE if http.is_transient(error.status) else Status.DENIED
            return Outcome(status, f"the `proxy` answered HTTP {error.status}")
        except aiohttp.ClientResponseError as error:  # its text quotes the answer, which may repeat any part of the URL
            if error.message.startswith(f"Got more than {http.MAX_HEADER_BYTES} bytes"):
                raise PhotoError(Status.UNAVAILABLE, http.HEADER_TOO_LONG) from None
            return Outcome(Status.UNAVAILABLE, "the answer is not well-formed HTTP")
        except aiohttp.ServerDisconnectedError:  # likewise
            return Outcome(Status.UNAVAILABLE, "Server disconnected")
        except (aiohttp.InvalidURL, UnicodeError):
            return Outcome(Status.REFUSED, _MALFORMED)
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(getattr(error, "os_error", None), NonPublicAddressError):
                return _non_public(name)
            return Outcome(Status.UNAVAILABLE, redact(str(error)) or type(error).__name__)
        except ValueError:  # such as a user name that cannot be sent
            return Outcome(Status.REFUSED, _MALFORMED)
        outcome = await self._writer.write(body)  # outside the `try`: a full disk is no fault of the host
        return outcome._replace(etag=_validator(response, "ETag"), modified=_validator(response, "Last-Modified"))

    async def _is_public(self, name: str) -> bool:
        if name not in self._public_names:
            try:
                self._public_names[name] = await resolves_to_public(name)
            except socket.gaierror:
                detail = f'{name} cannot be resolved here; to leave that to the `proxy`, add "{name}" to `allow_hosts`'
                raise PhotoError(Status.UNAVAILABLE, detail) from None
        return self._public_names[name]

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """aiohttp's own is made on import, and would miss an SSL_CERT_FILE that a notebook sets later."""
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        return context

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
    if response.status in http.NOT_FOUND:
        return Outcome(Status.NOT_FOUND, reason)
    host.pause(http.retry_after(response.headers.get("Retry-After")))
    if response.status in (401, 403):
        reason += "; if the host blocks the crawl, set `headers`, `rate` or `proxy` in `crawl`"
    return Outcome(Status.UNAVAILABLE if http.is_transient(response.status) else Status.DENIED, reason)


def _non_public(name: str) -> Outcome:
    detail = f'{name} has a non-public address; if the host is yours, add "{name}" to `allow_hosts`'
    return Outcome(Status.REFUSED, detail)


def _validator(response: aiohttp.ClientResponse, name: str) -> str | None:
    """Only what can be sent back in a header as it came."""
    value = response.headers.get(name, "")
    return value if 0 < len(value) <= _LONGEST_VALIDATOR and value.isascii() and value.isprintable() else None


def _conditions(cached: Outcome | None) -> dict[str, str]:
    if cached and cached.etag:
        return {"If-None-Match": cached.etag}
    return {"If-Modified-Since": cached.modified} if cached and cached.modified else {}


def _session(settings: CrawlSettings, *, public_only: bool) -> aiohttp.ClientSession:
    """Public and allowed hosts never share a pool of connections. Proxy variables are not read."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=public_socket if public_only else None),
        timeout=aiohttp.ClientTimeout(total=settings.timeout),
        max_line_size=http.MAX_HEADER_BYTES,
        max_field_size=http.MAX_HEADER_BYTES,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": http.USER_AGENT, "Accept": "image/*, */*;q=0.5", "Accept-Encoding": "identity"},
    )
