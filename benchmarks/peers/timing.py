"""The clocks that both sides are held to."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

Batch = TypeVar("Batch")

WARM_UP_SHARE = 0.15  # of the timed seconds, and at least one step
CUTOFF = 20
EXAMPLES_PER_CHUNK = 1024
PATIENCE = 3  # epochs without a better hit rate


class Meter:
    """Times a library's own training loop, by standing between it and its batches."""

    def __init__(self, seconds: float) -> None:
        self.limit = seconds
        self.examples = 0
        self.seconds = 0.0

    def feed(self, epoch: Callable[[], Iterable[Batch]], size: Callable[[Batch], int]) -> Iterator[Batch]:
        """Batches for a warm-up and then for the timed seconds. Making them is timed too."""
        warm = False
        started = time.perf_counter()
        while True:
            for batch in epoch():
                yield batch
                elapsed = time.perf_counter() - started
                if warm:
                    self.examples = self.examples + size(batch)
                    self.seconds = elapsed
                    if elapsed >= self.limit:
                        return
                elif elapsed >= WARM_UP_SHARE * self.limit:
                    warm = True
                    started = time.perf_counter()

    def result(self) -> dict[str, float]:
        return rate(self.examples, self.seconds)


def rate(count: int, seconds: float) -> dict[str, float]:
    return {"per_second": count / seconds, "count": count, "seconds": seconds}


def best_of(setting: str, values: Iterable[int], measure: Callable[[int], dict[str, Any]]) -> dict[str, Any]:
    tried = {value: measure(value) for value in values}
    best = max(tried, key=lambda value: tried[value]["per_second"])
    return tried[best] | {setting: best, "tried": {value: found["per_second"] for value, found in tried.items()}}


class Curve:
    """A peer's hit rate after each epoch, against its training time. The clock stands still while it is scored."""

    def __init__(self, examples: list[list[int]], cap: float) -> None:
        """Each example is a prefix and then its target."""
        self.examples = examples
        self.cap = cap
        self.points: list[dict[str, float]] = []
        self.start()

    def start(self) -> None:
        self.started = time.perf_counter()

    @property
    def capped(self) -> bool:
        return time.perf_counter() - self.started >= self.cap

    @property
    def converged(self) -> bool:
        hits = [point["hit@20"] for point in self.points]
        return len(hits) > PATIENCE and max(hits[-PATIENCE:]) <= max(hits[:-PATIENCE])

    def add(self, score: Callable[[list[list[int]]], np.ndarray]) -> None:
        seconds = time.perf_counter() - self.started
        self.points.append({"seconds": seconds, "hit@20": hit_rate(self.examples, score)})
        self.started = time.perf_counter() - seconds

    def result(self) -> dict[str, Any]:
        return {"curve": self.points, "converged": self.converged}


def hit_rate(examples: list[list[int]], score: Callable[[list[list[int]]], np.ndarray]) -> float:
    """Against the whole catalogue, with ties counted against the model, as in our evaluator.

    Ours learn whether sessions repeat items. So a peer gets the better of keeping and of barring a session's own.
    """
    hits = np.zeros(2)
    for start in range(0, len(examples), EXAMPLES_PER_CHUNK):
        chunk = examples[start : start + EXAMPLES_PER_CHUNK]
        kept = score([example[:-1] for example in chunk])
        barred = kept.copy()
        for row, example in zip(barred, chunk, strict=True):
            row[example[:-1]] = -np.inf
        for way, scores in enumerate((kept, barred)):
            targets = scores[np.arange(len(chunk)), [example[-1] for example in chunk]]
            hits[way] += np.sum(np.isfinite(targets) & ((scores >= targets[:, None]).sum(1) <= CUTOFF))
    return float(hits.max() / len(examples))
