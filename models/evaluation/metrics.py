"""The one evaluator. Every target is ranked against the whole catalogue, and ties count against the model.

Where the examples have weights, each metric is their weighted mean.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes

CUTOFFS = (10, 20)
DEEPEST_RANK = 50  # a target below it has the rank infinity
SELECTION_METRIC = "ndcg@20"  # it rewards both finding the target and ranking it high
LENGTH_SLICES = {"length 1": (1, 1), "length 2-3": (2, 3), "length 4-9": (4, 9), "length 10+": (10, np.inf)}
EXAMPLES_PER_CHUNK = 50_000


class TopKModel(Protocol):
    """What the evaluator needs of a recommender."""

    catalogue: Catalogue

    def top(self, prefixes: Prefixes, k: int) -> tuple[Indices, Floats]:
        """Each prefix's best items and their scores, best first: both (prefixes, k)."""


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    slices: dict[str, dict[str, float]]  # an empty slice is left out
    ranks: Floats  # of each example's target, from 1


def evaluate(model: TopKModel, examples: Prefixes, seen: Flags) -> Evaluation:
    """Score `model` on `examples`. `seen` marks the items that occur in its training sessions."""
    ranked = []
    best_place = np.full(len(seen), DEEPEST_RANK)  # of each item in any list, from 0
    for chunk in examples.chunks(EXAMPLES_PER_CHUNK):
        items, scores = model.top(chunk, DEEPEST_RANK + 1)
        ranked.append(_ranks(items, scores, chunk.targets, DEEPEST_RANK))
        rows, places = np.nonzero(np.isfinite(scores))
        np.minimum.at(best_place, items[rows, places], places)
    ranks = np.concatenate(ranked)
    coverage = {f"coverage@{k}": float(np.mean(best_place[model.catalogue.offered] < k)) for k in CUTOFFS}
    slices = {"seen target": seen[examples.targets], "unseen target": ~seen[examples.targets]}
    slices |= length_masks(examples.lengths)
    if (returning := is_returning(examples)).any():
        slices |= shopper_masks(returning)
    by_slice = {name: rank_metrics(ranks[rows], examples[rows].weights) for name, rows in slices.items() if rows.any()}
    return Evaluation(rank_metrics(ranks, examples.weights) | coverage, by_slice, ranks)


def is_returning(prefixes: Prefixes) -> Flags:
    return np.zeros(len(prefixes), dtype=bool) if prefixes.context is None else prefixes.context.has_history


def shopper_masks(returning: Flags) -> dict[str, Flags]:
    return {"new shoppers": ~returning, "returning shoppers": returning}


def length_masks(lengths: Indices, bounds: Mapping[str, tuple[float, float]] = LENGTH_SLICES) -> dict[str, Flags]:
    return {name: (shortest <= lengths) & (lengths <= longest) for name, (shortest, longest) in bounds.items()}


def target_ranks(model: TopKModel, examples: Prefixes, deepest: int = max(CUTOFFS)) -> Floats:
    chunks = examples.chunks(EXAMPLES_PER_CHUNK)
    return np.concatenate([_ranks(*model.top(chunk, deepest + 1), chunk.targets, deepest) for chunk in chunks])


def accuracy(model: TopKModel, examples: Prefixes) -> dict[str, float]:
    """Hit, MRR and NDCG alone, which is all that validation needs."""
    return rank_metrics(target_ranks(model, examples), examples.weights)


def gains(ranks: Floats, metric: str) -> Floats:
    """What each example adds to a metric such as `mrr@20`, which is their mean."""
    name, k = metric.split("@")
    gain = {"hit": np.ones_like(ranks), "mrr": 1 / ranks, "ndcg": 1 / np.log2(ranks + 1)}[name]
    return np.where(ranks <= int(k), gain, 0)


def rank_metrics(ranks: Floats, weights: Floats | None = None) -> dict[str, float]:
    metrics = [f"{name}@{k}" for name in ("hit", "mrr", "ndcg") for k in CUTOFFS]
    means = {metric: float(np.average(gains(ranks, metric), weights=weights)) for metric in metrics}
    return {"examples": len(ranks)} | means


def _ranks(items: Indices, scores: Floats, targets: Indices, deepest: int) -> Floats:
    """`items` and `scores` are (examples, deepest + 1). The extra column shows a tie that runs over the end."""
    target_scores = np.where(items == targets[:, None], scores, -np.inf).max(1)
    ranks = np.count_nonzero(scores >= target_scores[:, None], axis=1)
    return np.where(np.isfinite(target_scores) & (ranks <= deepest), ranks, np.inf)
