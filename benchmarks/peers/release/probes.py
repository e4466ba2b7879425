"""What is timed inside a process of either release. It uses only what the docs of both describe."""

import time
from statistics import median
from typing import Any

import pyarrow as pa

from peers.timing import rate
from windowshop.models import load

WARM_UP = 50


def requests(models: str, sessions: list[list[str]]) -> dict[str, Any]:
    """By the median."""
    model = load(models)
    seconds = []
    for session in sessions[:WARM_UP] + sessions:
        started = time.perf_counter()
        model.recommend(session)
        seconds.append(time.perf_counter() - started)
    return rate(1, median(seconds[-len(sessions) :]))


def batch(models: str, sessions: list[list[str]]) -> dict[str, Any]:
    model = load(models)
    rows = [(number, item) for number, session in enumerate(sessions) for item in session]
    events = pa.table(list(map(list, zip(*rows, strict=True))), ["session_id", "item_id"])
    model.recommend_many(events[: 10 * WARM_UP])
    started = time.perf_counter()
    model.recommend_many(events)
    return rate(len(sessions), time.perf_counter() - started)
