"""Put a steady load on a `windowshop serve` of any release that listens on this machine, and time its answers.

python benchmarks/load.py PORT QUERIES.jsonl [--rate 2000] [--seconds 20] [--connections 32]

Each line of the file is a body for /recommend. The loop is open: requests fall due at random moments whatever the
service does, and each is timed from when it was due, so a stall counts against every request that it delays.

It shares the cores with the service, so it uses bare sockets and prebuilt bytes. An event loop would cost more, and its
timers round to a millisecond.
"""

import argparse
import json
import random
import re
import select
import socket
import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

TIMEOUT_SECONDS = 30  # after the last request was due

_HEAD = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_LENGTH = re.compile(rb"content-length: (\d+).*?\r\n\r\n", re.IGNORECASE | re.DOTALL)
_VERSION = re.compile(rb'"version":"([^"]*)","items":\["')  # an empty list is an error


@dataclass
class Result:
    latencies: list[float] = field(default_factory=list)  # of the good answers, in seconds
    versions: Counter[str] = field(default_factory=Counter)  # how many answers each model gave
    errors: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # the generator's own

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def milliseconds(self, percentile: float) -> float:
        ordered = sorted(self.latencies) or [float("nan")]
        return 1000 * ordered[round(percentile / 100 * (len(ordered) - 1))]

    def __str__(self) -> str:
        spread = ", ".join(f"p{percentile} {self.milliseconds(percentile):.2f} ms" for percentile in (50, 90, 99, 100))
        return (
            f"{self.rate:,.0f} answers/s, {spread}; errors: {dict(self.errors) or 0}; answers by version: "
            f"{dict(self.versions)}; the generator used {self.cpu_seconds / self.seconds:.0%} of a core"
        )

    def record(self, reply: bytes, latency: float) -> None:
        if not reply.startswith(b"HTTP/1.1 200"):
            self.errors[reply[9:12].decode() or "connection closed"] += 1
        elif found := _VERSION.search(reply):
            self.versions[found[1].decode()] += 1
            self.latencies.append(latency)
        else:
            self.errors["empty answer"] += 1


def steady(port: int, queries: Iterable[object], rate: float, seconds: float, connections: int = 32) -> Result:
    """Send the `queries` in a cycle. To measure across a swap, publish from a `threading.Timer`."""
    requests = [_HEAD % len(body) + body for body in (json.dumps(query).encode() for query in queries)]
    gaps = random.Random(0)
    schedule = list(accumulate(gaps.expovariate(rate) for _ in range(int(rate * seconds))))
    idle = deque(_connect(port) for _ in range(connections))  # taken in turn, so that every worker gets its share
    busy: dict[socket.socket, tuple[float, bytes]] = {}  # when the request was due, and the reply so far
    result = Result()
    sent = 0
    cpu_started = time.thread_time()
    started = time.perf_counter()
    while (busy or sent < len(schedule)) and (now := time.perf_counter() - started) < seconds + TIMEOUT_SECONDS:
        wait = schedule[sent] - now if idle and sent < len(schedule) else 1.0
        if wait <= 0:
            connection = idle.popleft()
            connection.sendall(requests[sent % len(requests)])
            busy[connection] = schedule[sent], b""
            sent += 1
            continue
        for connection in select.select(busy, (), (), wait)[0]:
            due, reply = busy.pop(connection)
            if not (received := _receive(connection)):
                result.record(b"", 0)
                connection.close()
                idle.append(_connect(port))
            elif (head := _LENGTH.search(reply := reply + received)) and len(reply) >= head.end() + int(head[1]):
                result.record(reply, time.perf_counter() - started - due)
                idle.append(connection)
            else:
                busy[connection] = due, reply
    result.seconds = time.perf_counter() - started
    result.cpu_seconds = time.thread_time() - cpu_started
    result.errors += Counter({"no answer in time": len(busy) + len(schedule) - sent})
    for connection in (*idle, *busy):
        connection.close()
    return result


def _connect(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _receive(connection: socket.socket) -> bytes:
    try:
        return connection.recv(65_536)
    except ConnectionError:
        return b""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("port", type=int)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--rate", type=float, default=2000)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--connections", type=int, default=32)
    options = parser.parse_args()
    queries = map(json.loads, options.queries.read_text(encoding="utf-8").splitlines())
    result = steady(options.port, queries, options.rate, options.seconds, options.connections)
    print(result)
    raise SystemExit(bool(result.errors))


if __name__ == "__main__":
    main()
