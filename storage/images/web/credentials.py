"""The crawl's secrets: the headers for each host, and the proxy's URL."""

import os
from contextlib import suppress

from pydantic import SecretStr
from yarl import URL

from windowshop.storage.errors import DataError
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.web.addresses import is_allowed


class Headers:
    """A catalogue may name any host, and so may a redirect. Each host gets only the headers that are meant for it."""

    def __init__(self, settings: CrawlSettings) -> None:
        self._by_host = {
            host: {name.title(): _value(value, f"crawl.headers.{name}") for name, value in headers.items()}
            for host, headers in settings.headers.items()
        }

    def of(self, url: URL, first: URL) -> dict[str, str]:
        """Those for `url`, to which the catalogue's URL `first` has led."""
        downgraded = (first.scheme, url.scheme) == ("https", "http")
        other_port = url.host == first.host and url.port != first.port and not url.is_default_port()
        if downgraded or other_port:
            return {}
        named = [host for host in self._by_host if is_allowed((url.raw_host or "").lower(), url.port, [host])]
        return {name: value for host in named for name, value in self._by_host[host].items()}


def proxy_url(settings: CrawlSettings) -> URL | None:
    if not settings.proxy:
        return None
    with suppress(ValueError):
        url = URL(_value(settings.proxy, "crawl.proxy"))
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    raise DataError("`crawl.proxy` must be an http or https URL, such as http://proxy.example.com:3128.")


def _value(secret: SecretStr, key: str) -> str:
    value = secret.get_secret_value()
    if value.startswith("env:"):
        name = value.removeprefix("env:")
        if not (value := os.environ.get(name, "").strip()):
            raise DataError(f"`{key}` names the environment variable {name}, which is not set.")
    if not (value.isascii() and value.isprintable()):
        raise DataError(f"`{key}` must be one line of ASCII text.")
    return value
