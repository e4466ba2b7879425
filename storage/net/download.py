"""Large files, fetched once: streamed, resumed where they broke off, and verified before they get their name."""

import base64
import gzip
import hashlib
import re
import ssl
import time
import zlib
from http.client import HTTPException, HTTPResponse, InvalidURL, LineTooLong
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import BaseHandler, Request, build_opener

from filelock import FileLock
from tqdm import tqdm

from windowshop.storage.errors import DataError
from windowshop.storage.net import http
from windowshop.storage.redaction import redact_url, url_alias

MAX_BYTES = 100 * 10**9
MAX_WAIT = 300  # seconds of Retry-After
_CHUNK = 1 << 20


class NotOnServerError(DataError):
    """The server says that it has no such file."""


class _TransientError(Exception):
    def __init__(self, reason: object, wait: float = 0) -> None:
        super().__init__(str(reason))
        self.wait = wait


def download(
    url: str,
    path: Path,
    *,
    sha256: str | None = None,
    retries: int = 5,
    backoff: float = 0.5,
    timeout: float = 60,
    max_bytes: int = MAX_BYTES,
) -> Path:
    """Return `path`, fetching it from `url` unless it exists. Attempts that gain bytes do not count as retries."""
    if path.exists():
        return path
    if not url.lower().startswith(("http://", "https://")):
        raise DataError(f"Cannot download {redact_url(url)}: give an http or https URL, or put the file at {path}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):  # two data sets may want one file
        if not path.exists():
            transfer = _Transfer(url, path, timeout, max_bytes)
            try:
                transfer.complete(retries, backoff)
            except DataError as error:
                # urllib's own errors quote URLs, and Dagster records even a suppressed context.
                error.__cause__ = error.__context__ = None
                raise
            if fault := _fault(transfer.part, sha256, gzipped=path.suffix in (".gz", ".tgz")):
                transfer.discard()
                raise transfer.error(f"{fault}, so it was deleted")
            transfer.part.replace(path)
            transfer.discard()
    return path


class _Transfer:
    def __init__(self, url: str, path: Path, timeout: float, max_bytes: int) -> None:
        self.part = path.with_name(f"{path.name}.part")
        self._origin = path.with_name(f"{path.name}.part.origin")  # the URL and version that the part is a part of
        self._url = url
        self._path = path
        self._timeout = timeout
        self._max_bytes = max_bytes

    def complete(self, retries: int, backoff: float) -> None:
        failures = 0
        furthest = self._size()
        while True:
            try:
                return self._attempt()
            except _TransientError as error:
                if self._size() > furthest:
                    failures = 0
                    furthest = self._size()
                elif (failures := failures + 1) > retries:
                    raise self.error(str(error), "Run again to resume") from error
                if error.wait > MAX_WAIT:
                    raise self.error(f"the server asks for a wait of {error.wait:,.0f} s", "Run again later") from error
                time.sleep(max(error.wait, http.backoff(backoff, failures)))

    def discard(self) -> None:
        self.part.unlink(missing_ok=True)
        self._origin.unlink(missing_ok=True)

    def error(self, cause: str, fix: str = "Check the address") -> DataError:
        return DataError(
            f"Cannot download {redact_url(self._url)}: {cause}. {fix}, or fetch the file yourself to {self._path}."
        )

    def _attempt(self) -> None:
        with self._open() as response:
            start, total = self._extent(response)
            if start == 0:
                self.discard()
                self._origin.write_text(f"{url_alias(self._url)}\n{_version(response)}", encoding="utf-8")
            self._check_size(total or 0)
            bar = tqdm(desc=self._path.name, total=total, initial=start, unit="B", unit_scale=True, disable=None)
            with bar, self.part.open("ab") as file:
                while chunk := _read(response):
                    self._check_size(file.tell() + len(chunk))
                    bar.update(file.write(chunk))
        if total is not None and self._size() != total:
            raise _TransientError(f"the transfer ended after {self._size():,} of {total:,} bytes")

    def _open(self) -> HTTPResponse:
        headers = {"User-Agent": http.USER_AGENT}
        if version := self._resumable_version():
            headers |= {"Range": f"bytes={self._size()}-", "If-Range": version}
        try:
            response = _request(self._url, headers, self._timeout)
        except HTTPError as error:
            error.close()
            if error.code == 416:  # the part is as long as the file, or longer: begin again
                self.discard()
            elif error.code in http.NOT_FOUND:
                raise NotOnServerError(*self.error(f"HTTP {error.code}").args) from error
            elif not http.is_transient(error.code):
                raise self.error(f"HTTP {error.code}") from error
            raise _TransientError(f"HTTP {error.code}", http.retry_after(error.headers["Retry-After"])) from error
        except URLError as error:
            if isinstance(error.reason, ssl.SSLCertVerificationError):
                raise self.error(*http.certificate_fault(error.reason)) from error
            raise _TransientError(error.reason) from error
        except LineTooLong as error:
            raise self.error(http.HEADER_TOO_LONG, "Use a mirror") from error
        except OSError as error:
            raise _TransientError(error) from error
        # The texts of these two may quote any part of a URL.
        except (ValueError, InvalidURL) as error:
            raise self.error("it is not a well-formed URL, or redirects to one that is not") from error
        except HTTPException as error:
            raise _TransientError("the answer is not well-formed HTTP") from error
        return response

    def _extent(self, response: HTTPResponse) -> tuple[int, int | None]:
        """Where this answer starts in the file, and the file's length if the server gives it."""
        if response.status != 206:
            return 0, response.length
        found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        # Some servers honour Range but not If-Range.
        same_version = _version(response) in ("", self._resumable_version())
        if not (found and int(found[1]) == self._size() and same_version):
            self.discard()
            raise _TransientError("the server sent another part than the one asked for")
        return int(found[1]), int(found[2])

    def _resumable_version(self) -> str:
        if not (self._size() and self._origin.exists()):
            return ""
        url, _, version = self._origin.read_text(encoding="utf-8").rpartition("\n")
        return version if url_alias(url) == url_alias(self._url) else ""

    def _size(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            self.discard()
            raise self.error(f"it is larger than {self._max_bytes:,} bytes")


class _BasicLogin(BaseHandler):
    """Sends a URL's user and password to its own server, also after a redirect, and to no other."""

    def __init__(self, origin: str, credentials: str) -> None:
        self._origin = origin
        self._header = f"Basic {base64.b64encode(credentials.encode()).decode()}"

    def http_request(self, request: Request) -> Request:
        if f"{request.type}://{request.host}" == self._origin:
            request.add_unredirected_header("Authorization", self._header)
        return request

    https_request = http_request


def _request(url: str, headers: dict[str, str], timeout: float) -> HTTPResponse:
    parts = urlsplit(quote(url, safe="%/:=&?~#+!$,;'@()*[]"))
    host = parts.netloc.rpartition("@")[2]
    credentials = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    logins = [_BasicLogin(f"{parts.scheme}://{host}", credentials)] if parts.username is not None else []
    request = Request(parts._replace(netloc=host).geturl(), headers=headers)
    response: HTTPResponse = build_opener(*logins).open(request, timeout=timeout)
    return response


def _version(response: HTTPResponse) -> str:
    """What If-Range accepts: a strong ETag or a date. Without one, a part cannot safely be continued."""
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")


def _read(response: HTTPResponse) -> bytes:
    try:
        return response.read1(_CHUNK)
    except (OSError, HTTPException) as error:
        raise _TransientError(error) from error


def _fault(path: Path, sha256: str | None, *, gzipped: bool) -> str | None:
    with path.open("rb") as file:
        head = file.read(256)
        file.seek(0)
        if sha256:
            found = hashlib.file_digest(file, "sha256").hexdigest()
            return None if found == sha256.lower() else f"its SHA-256 is {found}, not {sha256}"
        if not head:
            return "it is empty"
        if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
            return "it is a web page, perhaps one that asks for a login"
        if gzipped:
            try:
                with gzip.open(file) as content:
                    while content.read(_CHUNK):
                        pass
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                return f"it is not a whole gzip file ({error})"
    return None
