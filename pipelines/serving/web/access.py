"""Who may ask: the API key, and the origins of web pages."""

import hashlib
import hmac
import re
from collections.abc import Iterable

from windowshop.pipelines.serving.web.routes import Headers, RefusalError, Request
from windowshop.storage.errors import DataError

KEY_VARIABLE = "WINDOWSHOP_API_KEY"
MIN_KEY_CHARACTERS = 16

PREFLIGHT = [
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"Authorization, Content-Type, X-API-Key, X-Request-ID"),
    (b"access-control-max-age", b"7200"),
]

_KEY = re.compile(rf"[!-~]{{{MIN_KEY_CHARACTERS},}}")
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]+)?/?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Key:
    def __init__(self, key: str) -> None:
        """An empty one is no key."""
        if (key := key.strip()) and not _KEY.fullmatch(key):
            raise DataError(
                f"{KEY_VARIABLE} needs {MIN_KEY_CHARACTERS} or more ASCII characters without a space. "
                "`openssl rand -hex 32` makes such a key."
            )
        # Digests are of one length, so comparing them does not give the key's away.
        self._digest = hashlib.sha256(key.encode()).digest() if key else None

    def require(self, request: Request, what: str) -> None:
        if self._digest is None:
            raise RefusalError(
                403, f"{what} needs an API key, and the service has none. Set {KEY_VARIABLE} and start it again."
            )
        scheme, _, token = request.headers.get(b"authorization", b"").partition(b" ")
        given = request.headers.get(b"x-api-key") or (token if scheme.lower() == b"bearer" else b"")
        if not hmac.compare_digest(hashlib.sha256(given.strip()).digest(), self._digest):
            advice = "The one that was sent is wrong." if given else "Send it as `Authorization: Bearer KEY`."
            raise RefusalError(401, f"{what} needs the API key. {advice}", (b"www-authenticate", b"Bearer"))


class Origins:
    def __init__(self, origins: Iterable[str]) -> None:
        self._allowed = {_as_browsers_send(origin).encode() for origin in origins}

    def allow(self, origin: bytes | None) -> bool:
        return origin in self._allowed or b"*" in self._allowed

    def headers(self, origin: bytes | None) -> Headers:
        headers = [(b"vary", b"Origin")] if self._allowed else []
        if origin and self.allow(origin):
            headers.append((b"access-control-allow-origin", origin if origin in self._allowed else b"*"))
            headers.append((b"access-control-expose-headers", b"X-Request-ID"))
        return headers


def _as_browsers_send(origin: str) -> str:
    if origin == "*":
        return origin
    if not (found := _ORIGIN.fullmatch(origin.lower())):
        raise DataError("--cors-origin takes `*`, or a scheme and a host without a path, such as https://shop.example.")
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if port == _USUAL_PORTS.get(scheme) else port}"
