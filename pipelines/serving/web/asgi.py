"""What happens around every endpoint, in one ASGI call. A framework would cost as much as the model."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from windowshop.models.errors import ModelError
from windowshop.pipelines.serving.web.access import PREFLIGHT, Origins
from windowshop.pipelines.serving.web.routes import JSON, Headers, Receive, RefusalError, Reply, Request, Route

MAX_BODY_BYTES = 2_000_000
MAX_BODY_SECONDS = 30
MAX_HEADER_BYTES = 64_000

_ARRIVED = "windowshop.arrived"  # in the scope of a request that is all there, and so needs no timer
_REQUEST_ID = re.compile(rb"[\w.:=+/-]{1,128}")

log = logging.getLogger(__name__)


class Application:
    def __init__(self, routes: Iterable[Route], origins: Origins, count: Callable[[str, int, float], None]) -> None:
        """`count` gets each request's path, status and seconds."""
        self._routes: dict[str, dict[str, Route]] = {}
        for route in routes:
            self._routes.setdefault(route.path, {})[route.method] = route
        self._origins = origins
        self._count = count

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Callable[[Any], Awaitable[None]]) -> None:
        started = time.perf_counter()
        given: dict[bytes, bytes] = dict(scope["headers"])
        if not _REQUEST_ID.fullmatch(request_id := given.get(b"x-request-id", b"")):
            request_id = b"%032x" % random.getrandbits(128)  # `random` seeds itself anew after a fork
        headers = [(b"x-request-id", request_id), *self._origins.headers(given.get(b"origin"))]
        path = scope["path"]
        method = scope["method"]
        media_type = JSON
        try:
            if method == "OPTIONS" and b"access-control-request-method" in given:
                reply = self._preflight(given.get(b"origin"), headers)
            else:
                route = self._route(path, method)
                body = (await receive()).get("body", b"") if _ARRIVED in scope else await _body(given, receive)
                if route.query and not body and b"upgrade" in given:  # the parser skips such a request's body
                    raise RefusalError(422, "The service cannot upgrade to HTTP/2. Set your client to HTTP/1.1.")
                reply = await route.endpoint(Request(request_id.decode(), given, body, receive))
                media_type = route.media_type
        except (RefusalError, ModelError) as error:
            refusal = error if isinstance(error, RefusalError) else RefusalError(422, str(error))
            reply = Reply(to_json({"detail": str(refusal)}), refusal.status)
            headers += refusal.headers
            if path in self._routes:  # another path is the client's text, and so are parts of a message
                log.info("Request %s: %s %s got %d.", request_id.decode(), method, path, reply.status)
        except Exception:
            reply = Reply(to_json({"detail": "The service failed. Its log has the cause, under the request ID."}), 500)
            log.exception("Request %s: %s %s got 500.", request_id.decode(), method, path)
        headers += (b"content-type", media_type.encode()), (b"content-length", b"%d" % len(reply.body))
        self._count(path, reply.status, time.perf_counter() - started)
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    def _route(self, path: str, method: str) -> Route:
        if (methods := self._routes.get(path)) is None:
            raise RefusalError(404, "There is no such endpoint. /openapi.json lists them.")
        if (route := methods.get("GET" if method == "HEAD" else method)) is None:
            raise RefusalError(405, f"Use {' or '.join(methods)} here.", (b"allow", ", ".join(methods).encode()))
        return route

    def _preflight(self, origin: bytes | None, headers: Headers) -> Reply:
        if not self._origins.allow(origin):
            raise RefusalError(403, "Pages of this origin may not call the service. Name it with --cors-origin.")
        headers += PREFLIGHT
        return Reply(b"{}")


async def _body(headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
    body = bytearray()
    announced = int(headers.get(b"content-length", 0))
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            while max(announced, len(body)) <= MAX_BODY_BYTES:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise TimeoutError
                body += message["body"]
                if not message["more_body"] and len(body) <= MAX_BODY_BYTES:
                    return bytes(body)
    except TimeoutError:
        raise RefusalError(
            408, f"The body must arrive within {MAX_BODY_SECONDS} s.", (b"connection", b"close")
        ) from None
    raise RefusalError(413, f"A body may have at most {MAX_BODY_BYTES:,} bytes. Send smaller batches.")


class BoundedHeaders(HttpToolsProtocol):
    """uvicorn's fast parser would otherwise gather headers of any size."""

    _header_bytes = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers may have at most {MAX_HEADER_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        if len(self.cycle.body) <= MAX_BODY_BYTES:
            self.scope[_ARRIVED] = True  # type: ignore[literal-required]
        super().on_message_complete()
