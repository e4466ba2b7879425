"""The one evaluator. Every target is ranked against the whole catalogue, and ties count against the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from windowshop.models.recommenders.base import Recommender
from windowshop.models.sessions import Flags, Floats, Indices, Prefixes

CUTOFFS = (10, 20)
SELECTION_METRIC = "ndcg@20"  # it rewards both finding the target and ranking it high
LENGTH_SLICES = {"length 1": (1, 1), "length 2-3": (2, 3), "length 4-9": (4, 9), "length 10+": (10, np.inf)}


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    slices: dict[str, dict[str, float]]  # an empty slice is left out


def evaluate(model: Recommender[Any], examples: Prefixes, seen: Flags) -> Evaluation:
    """Score `model` on `examples`. `seen` marks the items that occur in its training sessions."""
    ranked, best_place = [], np.full(len(seen), max(CUTOFFS))
    for chunk, scores in model.scores_in_chunks(examples):
        ranked.append(_ranks(scores, chunk.targets))
        items, top_scores = top_items(scores, max(CUTOFFS))
        rows, places = np.nonzero(np.isfinite(top_scores))
        np.minimum.at(best_place, items[rows, places], places)
    ranks = np.concatenate(ranked)
    coverage = {f"coverage@{k}": float(np.mean(best_place[model.catalogue.offered] < k)) for k in CUTOFFS}
    slices = {"seen target": seen[examples.targets], "unseen target": ~seen[examples.targets]}
    for name, (shortest, longest) in LENGTH_SLICES.items():
        slices[name] = (shortest <= examples.lengths) & (examples.lengths <= longest)
    return Evaluation(
        rank_metrics(ranks) | coverage, {name: rank_metrics(ranks[rows]) for name, rows in slices.items() if rows.any()}
    )


def accuracy(model: Recommender[Any], examples: Prefixes) -> dict[str, float]:
    """Hit, MRR and NDCG alone, which is all that validation needs."""
    chunks = model.scores_in_chunks(examples)
    return rank_metrics(np.concatenate([_ranks(scores, chunk.targets) for chunk, scores in chunks]))


def rank_metrics(ranks: Floats) -> dict[str, float]:
    gains = {"hit": np.ones_like(ranks), "mrr": 1 / ranks, "ndcg": 1 / np.log2(ranks + 1)}
    means = {f"{name}@{k}": float(np.mean(gain * (ranks <= k))) for name, gain in gains.items() for k in CUTOFFS}
    return {"examples": len(ranks)} | means


def top_items(scores: Floats, k: int) -> tuple[Indices, Floats]:
    """Each row's `k` best items and their scores, best first."""
    k = min(k, scores.shape[1])
    # The k-th largest of any sample bounds the top k from below, which leaves few scores to sort.
    stride = max(1, int((scores.shape[1] / k) ** 0.5 / 4))
    floor = np.partition(scores[:, ::stride], -k, axis=1)[:, -k, None]
    rows, items = np.divmod(np.flatnonzero(scores >= floor), scores.shape[1])
    order = np.lexsort((-scores[rows, items], rows))
    best = items[order[np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(k)]]
    return best, np.take_along_axis(scores, best, axis=1)


def _ranks(scores: Floats, targets: Indices) -> Floats:
    target_scores = scores[np.arange(len(targets)), targets]
    beaten = np.count_nonzero(scores < target_scores[:, None], axis=1)
    return np.where(np.isfinite(target_scores), scores.shape[1] - beaten, np.inf)
