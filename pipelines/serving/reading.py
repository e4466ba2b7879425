"""Reading a request within the limits."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from windowshop.models.errors import ModelError
from windowshop.pipelines.serving.messages import MAX_BODY_BYTES, MAX_BODY_SECONDS, MAX_HEADER_BYTES
from windowshop.pipelines.serving.recommend import first_fault


class QueryRoute(APIRoute):
    """For an endpoint of `(query, request)`. FastAPI describes it, and pydantic parses and checks it in one pass.

    FastAPI's own handler is slower, and its errors repeat the input, which fails on a NaN.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        kind = get_type_hints(self.endpoint)["query"]

        async def handle(request: Request) -> Response:
            try:
                query = kind.model_validate_json(await _body(request), strict=True)
            except ValidationError as error:
                raise HTTPException(422, first_fault(error)) from None
            try:
                response: Response = await self.endpoint(query, request)
            except ModelError as error:
                raise HTTPException(422, str(error)) from None
            return response

        return handle


async def _body(request: Request) -> bytearray:
    body = bytearray()
    announced = int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            if announced <= MAX_BODY_BYTES:
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        break
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(
            408, f"The body must arrive within {MAX_BODY_SECONDS} s.", {"Connection": "close"}
        ) from None
    if max(announced, len(body)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"A body may have at most {MAX_BODY_BYTES:,} bytes. Send smaller batches.")
    return body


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
        super().on_message_complete()
