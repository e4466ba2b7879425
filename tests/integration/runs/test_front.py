"""The server in front of Dagster's, with a plain file server in Dagster's place."""

import asyncio

import loopback
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from windowshop.pipelines.orchestration.hosting.front import application


def test_a_page_of_another_site_does_not_reach_dagster(tmp_path):
    async def statuses(dagster, *all_headers):
        async with TestClient(TestServer(application(tmp_path, dagster, ["UI.example"]))) as client:
            return [(await client.get("/graphql", headers=headers)).status for headers in all_headers]

    site = {"Origin": "https://other.example"}
    proxy = {"Origin": "https://ui.example"}
    foreign = (
        site,
        site | {"Upgrade": "websocket", "Connection": "Upgrade"},
        {"Origin": "null"},
        {"Host": "other.example:3000"},  # its name was pointed at loopback
        site | {"Host": "other.example"},
    )
    own = (
        {},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "http://localhost:3001", "Host": "localhost:3001"},  # through a tunnel
        {"Origin": "http://[::1]:3001", "Host": "[::1]:3001"},
        proxy,
        proxy | {"Host": "ui.example"},
    )
    with loopback.serve({"graphql": b"{}"}) as server:
        dagster = URL(server.url().rstrip("/"))
        assert asyncio.run(statuses(dagster, *foreign)) == [403] * 5 and not server.requests
        assert asyncio.run(statuses(dagster, *own)) == [200] * 6
