"""Prometheus metrics, summed over the workers.

Every series is known at the start, so each worker has a row of numbers in shared memory, and counts without a lock.
"""

import mmap
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import accumulate, product
from typing import get_args

import numpy as np

from windowshop.models.rules import Scope

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
PATHS = "/recommend", "/recommend/batch", "/rerank", "/stock", "/health", "/version", "/metrics", "other"
STATUSES = 200, 401, 403, 404, 405, 408, 413, 422, 500, 503
BOUNDS = 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0

_OF_ANSWERS = {
    "sessions_total": "Sessions that were answered.",
    "empty_answers_total": "Sessions that got no item.",
    "unknown_items_total": "IDs in requests that the model did not know.",
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[Mapping[str, object], float]  # its labels and its value


class Metrics:
    """Make it before the workers are forked."""

    def __init__(self, datasets: Collection[str], workers: int) -> None:
        self._answered = list(product(datasets, get_args(Scope)))
        series = [
            ("starts",),
            *product(["requests"], PATHS, STATUSES),
            *product(["bucket"], PATHS, range(len(BOUNDS) + 1)),
            *product(["seconds"], PATHS),
            *((name, *labels) for name in _OF_ANSWERS for labels in self._answered),
        ]
        self._places: dict[tuple[object, ...], int] = {key: place for place, key in enumerate(series)}
        self._rows = np.frombuffer(mmap.mmap(-1, 8 * workers * len(series))).reshape(workers, -1)
        self._own = self._rows[0].data  # a memoryview, whose single numbers are quicker to reach

    def start_worker(self, number: int) -> None:
        """One that replaces another goes on with its counts."""
        self._own = self._rows[number].data
        self._add(("starts",), 1)

    def count_request(self, path: str, status: int, seconds: float) -> None:
        path = path if path in PATHS else "other"
        self._add(("requests", path, status), 1)
        self._add(("bucket", path, bisect_left(BOUNDS, seconds)), 1)
        self._add(("seconds", path), seconds)

    def count_answer(self, dataset: str, scope: Scope, items: int, unknown: int) -> None:
        self._add(("sessions_total", dataset, scope), 1)
        if not items:
            self._add(("empty_answers_total", dataset, scope), 1)
        if unknown:
            self._add(("unknown_items_total", dataset, scope), unknown)

    def lines(self) -> Iterator[str]:
        totals = dict(zip(self._places, self._rows.sum(0).tolist(), strict=True))
        yield from family("workers", "gauge", "Worker processes.", [({}, len(self._rows))])
        restarts = max(0, totals["starts",] - len(self._rows))
        yield from family("worker_restarts_total", "counter", "Workers that were replaced.", [({}, restarts)])
        requests = [
            ({"path": path, "status": status}, totals["requests", path, status])
            for path, status in product(PATHS, STATUSES)
        ]
        yield from family("requests_total", "counter", "Requests that were answered.", requests)
        yield from family("request_duration_seconds", "histogram", "From a request's headers to its answer.", [])
        for path in PATHS:
            counts = list(accumulate(totals["bucket", path, bucket] for bucket in range(len(BOUNDS) + 1)))
            for bound, count in zip((*BOUNDS, "+Inf"), counts, strict=True):
                yield _line("request_duration_seconds_bucket", {"path": path, "le": bound}, count)
            yield _line("request_duration_seconds_count", {"path": path}, counts[-1])
            yield _line("request_duration_seconds_sum", {"path": path}, totals["seconds", path])
        for name, meaning in _OF_ANSWERS.items():
            samples = [
                ({"dataset": one, "placement": scope}, totals[name, one, scope]) for one, scope in self._answered
            ]
            yield from family(name, "counter", meaning, samples)

    def _add(self, series: tuple[object, ...], amount: float) -> None:
        self._own[self._places[series]] += amount


def family(name: str, kind: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    yield f"# HELP windowshop_{name} {meaning}\n# TYPE windowshop_{name} {kind}\n"
    yield from (_line(name, labels, value) for labels, value in samples)


def _line(name: str, labels: Mapping[str, object], value: float) -> str:
    listed = ",".join(f'{label}="{str(text).translate(_ESCAPES)}"' for label, text in labels.items())
    return f"windowshop_{name}{'{' + listed + '}' if listed else ''} {value:.15g}\n"
