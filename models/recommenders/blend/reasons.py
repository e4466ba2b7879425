"""The evidence for a recommendation that a shopper would understand."""

import math

import torch
from torch import Tensor

from windowshop.models.data.sessions import Indices, Prefixes
from windowshop.models.nn.session_graphs import paired
from windowshop.models.recommenders.base import Reason, ReasonKind, Task
from windowshop.models.recommenders.blend.candidates import CandidateGenerator
from windowshop.models.recommenders.blend.cooccurrence import (
    DECAYED_OCCURRENCES,
    NEXT,
    OCCURRENCES,
    POPULARITY_HALF_LIVES,
    TOGETHER,
)
from windowshop.models.recommenders.blend.recent import RecentItems

MIN_COUNT = 3
# For each modality, the reason and the cosine from which it holds.
SIMILAR: dict[str, tuple[ReasonKind, float]] = {"text": ("reads_like", 0.7), "image": ("looks_like", 0.75)}
TRENDING_RATIO = 2.0  # of an item's recent rate to its overall rate
TRENDING_HALF_LIFE = 1  # which of POPULARITY_HALF_LIVES


@torch.inference_mode()
def evidence(
    generator: CandidateGenerator, task: Task, prefixes: Prefixes, recommended: Indices
) -> list[list[list[Reason]]]:
    """For each session and each of its `recommended` items, (B, C), the reasons that hold. There may be none."""
    recent = RecentItems.of(prefixes, generator.device)
    items = torch.as_tensor(recommended, device=generator.device)
    reasons: list[list[list[Reason]]] = [[[] for _ in row] for row in recommended]

    def add_reason(kind: ReasonKind, strengths: Tensor, threshold: float) -> Tensor:
        """Name the recent item with the largest of `strengths`, (B, R, C). Return where the reason holds, (B, C)."""
        strongest, positions = (strengths * (recent.items != items[:, None])).max(1)
        holds = strongest >= threshold
        sources = recent.items[..., 0].gather(1, positions)[holds]
        for (row, column), source in zip(holds.nonzero().tolist(), sources.tolist(), strict=True):
            reasons[row][column].append(Reason(kind, source))
        return holds

    if task == "together":
        baskets = generator.counts.baskets.pairs[paired(recent.items, items[:, None])]
        add_reason("bought_with", baskets[..., TOGETHER], MIN_COUNT)
        return reasons
    pairs = generator.counts.sessions.pairs[paired(recent.items, items[:, None])]  # (B, R, C, pair columns)
    follows = add_reason("often_follows", pairs[..., NEXT], MIN_COUNT)
    add_reason("often_with", pairs[..., TOGETHER] * ~follows[:, None], MIN_COUNT)
    for name, vectors in generator.content.items():
        kind, min_cosine = SIMILAR[name]
        add_reason(kind, recent.cosines(vectors, items), min_cosine)
    for row, column in _is_trending(generator.counts.sessions.item_counts[items]).nonzero().tolist():
        reasons[row][column].append(Reason("trending"))
    return reasons


def _is_trending(item_counts: Tensor) -> Tensor:
    """(B, C, item columns) to (B, C)."""
    decayed = item_counts[..., DECAYED_OCCURRENCES[TRENDING_HALF_LIFE]]
    # What the decayed count would be if the item's occurrences were spread evenly over the history.
    expected = item_counts[..., OCCURRENCES] * POPULARITY_HALF_LIVES[TRENDING_HALF_LIFE] / math.log(2)
    return (decayed >= MIN_COUNT) & (decayed >= TRENDING_RATIO * expected)
