"""Time `windowshop serve` on a folder that has been run: one session, a steady load across a model swap, and batches.

python benchmarks/serving.py DIR [--dataset D] [--seconds 60] [--rate 300] [--threads 2]

The requests are the newest sessions without their last item. For the swap, the published pointer is turned to a copy
of its version, and then turned back, so let nothing else publish meanwhile.
"""

import argparse
import asyncio
import json
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from windowshop.pipelines.config.project import chosen, read_toml
from windowshop.storage.store.disk import replacing
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import POINTER

SESSIONS = 10_000
BATCH = 1_000
TIMEOUT_SECONDS = 60


class Client:
    """Keeps its connections, and opens another when all are busy. A library would cost as much as the service."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self, path: str, query: object) -> dict:
        body = json.dumps(query).encode()
        async with asyncio.timeout(TIMEOUT_SECONDS):
            reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
            writer.write(
                f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
            )
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        self._idle.append((reader, writer))
        if not head.startswith(b"HTTP/1.1 200"):
            raise ValueError(f"{head.split()[1].decode()} {reply.decode()}")
        return json.loads(reply)

    async def timed(self, session: list[str], started: float | None = None) -> tuple[float, str]:
        """The seconds that one session took, and the version that answered."""
        started = started or time.perf_counter()
        answer = await self.post("/recommend", {"items": session})
        if not answer["items"] or answer["unknown"]:
            raise ValueError("an empty answer, or unknown IDs")
        return time.perf_counter() - started, answer["version"]


def spread(results: list[tuple[float, str]]) -> str:
    median, p99, worst = np.percentile([1000 * seconds for seconds, _ in results], [50, 99, 100])
    return f"median {median:.2f} ms, p99 {p99:.2f} ms, worst {worst:.1f} ms"


async def one_at_a_time(client: Client, sessions: list[list[str]]) -> None:
    results = [await client.timed(session) for session in sessions]
    print(f"one session, {len(results):,} in turn: {spread(results)}", flush=True)


async def steady(client: Client, sessions: list[list[str]], rate: float, seconds: float, swap: Callable) -> bool:
    """An open loop: requests leave on schedule whatever the service does, and are timed from when they were due."""
    count = int(rate * seconds)
    started = time.perf_counter()
    tasks = []
    for number, session in enumerate(islice(cycle(sessions), count)):
        due = started + number / rate
        await asyncio.sleep(due - time.perf_counter())
        if number == count // 3:
            swap()
        tasks.append(asyncio.create_task(client.timed(session, due)))
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    elapsed = time.perf_counter() - started
    results = [one for one in outcomes if isinstance(one, tuple)]
    errors = Counter(repr(one) for one in outcomes if not isinstance(one, tuple))
    versions = Counter(version for _, version in results)
    print(f"{rate:g} requests/s for {seconds:g} s: {len(results) / elapsed:.1f} answers/s, {spread(results)}")
    print(f"  errors: {dict(errors) or 0}; answers by version: {dict(versions)}", flush=True)
    return not errors and len(versions) == 2


async def batches(client: Client, sessions: list[list[str]]) -> None:
    async def send() -> None:
        for start in range(0, len(sessions), BATCH):
            query = {"sessions": [{"items": session} for session in sessions[start : start + BATCH]]}
            answer = await client.post("/recommend/batch", query)
            if sum(bool(found["items"]) for found in answer["sessions"]) != len(query["sessions"]):
                raise ValueError("a batch came back short")

    started = time.perf_counter()
    await send()
    print(f"batches of {BATCH:,}: {len(sessions) / (time.perf_counter() - started):,.0f} sessions/s")
    sending = asyncio.create_task(send())
    results = []
    while not sending.done():
        await asyncio.sleep(0.02)
        results.append(await client.timed(sessions[len(results) % len(sessions)]))
    await sending
    print(f"  one session beside them: {spread(results)}")


@contextmanager
def swappable(models: Path) -> Iterator[Callable[[], None]]:
    """Yield what publishes a copy of the published version."""

    def point(content: bytes) -> None:
        with replacing(models / POINTER) as temporary:
            temporary.write_bytes(content)

    original = (models / POINTER).read_bytes()
    pointer = json.loads(original)
    copy = f"{pointer['folder']}-copy"
    shutil.copytree(models / pointer["folder"], models / copy)
    try:
        yield lambda: point(json.dumps(pointer | {"folder": copy}).encode())
    finally:
        point(original)
        shutil.rmtree(models / copy)


@contextmanager
def service(layout: Layout, threads: int) -> Iterator[int]:
    program = Path(sys.executable).with_name("windowshop")
    options = "-C", layout.project, "--dataset", layout.dataset, "--port", 0, "--threads", threads
    with subprocess.Popen([program, "serve", *map(str, options)], stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            yield int(line.rpartition(":")[2]) if "Listening" in line else sys.exit(line)
        finally:
            process.terminate()
            print(process.stderr.read(), end="")


async def measure(port: int, layout: Layout, swap: Callable[[], None], options: argparse.Namespace) -> bool:
    ids = pq.read_table(layout.table("items"), columns=["item_id"])["item_id"].to_pylist()
    newest = pq.read_table(layout.table("sessions"), columns=["items"])["items"][-options.sessions :].to_pylist()
    client = Client(port)
    sessions = [[ids[item] for item in session[:-1][-1000:]] for session in newest]
    await client.timed(sessions[0])  # waits for the service to start
    print(f"{layout.dataset}: {len(ids):,} items, {np.mean(list(map(len, sessions))):.1f} in a session")
    await one_at_a_time(client, sessions[::5])
    await batches(client, sessions)
    return await steady(client, sessions, options.rate, options.seconds, swap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("--dataset", help="default: the first")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rate", type=float, default=300)
    parser.add_argument("--sessions", type=int, default=SESSIONS)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    names = chosen(read_toml(options.project)["datasets"], [options.dataset] if options.dataset else [])
    layout = Layout(options.project.resolve(), names[0])
    with swappable(layout.models) as swap, service(layout, options.threads) as port:
        held = asyncio.run(measure(port, layout, swap, options))
    if not held:
        sys.exit("The steady load met an error, or did not see both versions.")


if __name__ == "__main__":
    main()
