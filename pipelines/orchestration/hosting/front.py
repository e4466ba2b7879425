"""The server in front of Dagster's. It adds the reports, so that one port, and one tunnel, is enough for both."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from windowshop.pipelines.config.project import dataset_names
from windowshop.pipelines.orchestration.assets.report import REPORTS
from windowshop.pipelines.report.page import FILE_NAME
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout

# Dagster keeps the graph's settings in the browser. From left to right, or with a group left unfolded since the last
# visit, a laptop's screen shows the groups so small that Dagster leaves out their colours.
_DEFAULTS_SCRIPT = b"""
localStorage["asset-graph-direction"] ??= '"vertical"';
localStorage["asset-node-facets"] ??= '["description", "latest-event", "checks", "status"]';
for (const key of Object.keys(localStorage)) if (key.includes("asset-graph-open-graph-nodes")) delete localStorage[key];
"""
_FIRST_SCRIPT = re.compile(rb'<script nonce="\w+">')
_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length"}
# The page quotes the catalogue, so it gets an origin of its own, from which Dagster cannot be read.
_REPORT_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts allow-popups", "Cache-Control": "no-cache"}
_CLIENT = web.AppKey("client", aiohttp.ClientSession)
_ALLOWED_HOSTS = web.AppKey("allowed_hosts", set[str])
_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}


def application(project: Path, dagster: URL, allowed_hosts: Iterable[str]) -> web.Application:
    async def client(app: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(auto_decompress=False, timeout=aiohttp.ClientTimeout()) as app[_CLIENT]:
            yield

    async def report(request: web.Request) -> web.StreamResponse:
        with suppress(DataError):
            [name] = dataset_names(project, [request.match_info["dataset"]])
            if (page := Layout(project, name).folder / FILE_NAME).exists():
                return web.FileResponse(page, headers=_REPORT_HEADERS)
        raise web.HTTPNotFound(text="There is no report of that data set. Materialise the asset `report`.")

    async def forward(request: web.Request) -> web.StreamResponse:
        url = URL(f"{dagster}{request.rel_url.raw_path_qs}", encoded=True)
        try:
            return await (_forward_socket if "Upgrade" in request.headers else _forward_request)(request, url)
        except aiohttp.ClientError:
            raise web.HTTPBadGateway(text="Dagster does not answer.") from None

    app = web.Application(middlewares=[_refuse_other_sites])
    app[_ALLOWED_HOSTS] = {host.lower() for host in allowed_hosts}
    app.cleanup_ctx.append(client)
    app.add_routes([web.get(REPORTS + "/{dataset}", report), web.route("*", "/{path:.*}", forward)])
    return app


@web.middleware
async def _refuse_other_sites(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any page may open a socket to this port, or point its own name at loopback, and Dagster would answer it."""
    allowed = request.app[_ALLOWED_HOSTS]
    asked = request.url.host
    address = request.get_extra_info("sockname")[0]
    if ip_address(address).is_loopback and asked not in {address, *_LOOPBACK_NAMES, *allowed}:
        raise _refusal(asked)
    if (origin := request.headers.get("Origin")) and (site := URL(origin).host) not in {asked, *allowed}:
        raise _refusal(site or origin)
    return await handler(request)


def _refusal(site: str | None) -> web.HTTPForbidden:
    return web.HTTPForbidden(text=f"The UI does not answer {site}. If that is your proxy, name it with --allow-host.")


async def _forward_request(request: web.Request, url: URL) -> web.Response:
    async with request.app[_CLIENT].request(
        request.method, url, headers=_end_to_end(request.headers), data=await request.read(), allow_redirects=False
    ) as answer:
        body = await answer.read()
    if answer.content_type == "text/html":
        body = _FIRST_SCRIPT.sub(lambda tag: tag[0] + _DEFAULTS_SCRIPT, body, count=1)
    return web.Response(status=answer.status, headers=_end_to_end(answer.headers), body=body)


async def _forward_socket(request: web.Request, url: URL) -> web.WebSocketResponse:
    """A run's page gets its events this way."""
    protocols = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
    async with request.app[_CLIENT].ws_connect(url, protocols=protocols, max_msg_size=0) as dagster:
        browser = web.WebSocketResponse(protocols=[dagster.protocol or ""])
        await browser.prepare(request)
        await asyncio.gather(_relay(browser, dagster), _relay(dagster, browser), return_exceptions=True)
    return browser


async def _relay(
    source: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
    target: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
) -> None:
    try:
        async for message in source:
            await target.send_str(message.data)
    finally:
        await target.close()


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]
