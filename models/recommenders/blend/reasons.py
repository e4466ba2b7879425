"""The evidence for a recommendation that a shopper would understand."""

import math

import numpy as np

from windowshop.models.data.sessions import Indices, Prefixes
from windowshop.models.data.timeline import CART, PURCHASE, VIEW, Context
from windowshop.models.recommenders.base import Reason, ReasonKind, Task
from windowshop.models.recommenders.blend.cooccurrence import (
    DECAYED_OCCURRENCES,
    NEXT,
    OCCURRENCES,
    POPULARITY_HALF_LIVES,
    TOGETHER,
)
from windowshop.models.recommenders.blend.entries import MAX_RECENT
from windowshop.models.recommenders.blend.kernels import Array
from windowshop.models.recommenders.blend.retrieval.candidates import CandidateGenerator

MIN_COUNT = 3
# For each modality, the reason and the cosine from which it holds.
SIMILAR: dict[str, tuple[ReasonKind, float]] = {"text": ("reads_like", 0.7), "image": ("looks_like", 0.75)}
TRENDING_RATIO = 2.0  # of an item's recent rate to its overall rate
TRENDING_HALF_LIFE = 1  # which of POPULARITY_HALF_LIVES
# The strongest first. Any other type of event counts as a view.
FROM_HISTORY: dict[int, ReasonKind] = {PURCHASE: "bought_before", CART: "carted_before", VIEW: "viewed_before"}

Reasons = list[list[list[Reason]]]


def evidence(generator: CandidateGenerator, task: Task, prefixes: Prefixes, recommended: Indices) -> Reasons:
    """For each session and each of its `recommended` items, (B, C), the reasons that hold. There may be none."""
    reasons: Reasons = [[[] for _ in row] for row in recommended]
    if prefixes.context:
        _add_history(reasons, prefixes.context, recommended)
    if task != "for_you":
        _add_session(reasons, generator, task, prefixes, recommended)
    for row, column in np.argwhere(_is_trending(generator.counts.sessions.item_counts[recommended])).tolist():
        reasons[row][column].append(Reason("trending"))
    return reasons


def _add_history(reasons: Reasons, context: Context, recommended: Indices) -> None:
    rows, events, in_session = context.known()
    keys = np.arange(len(recommended))[:, None] << 32 | recommended
    types = np.where(np.isin(events.types, list(FROM_HISTORY)), events.types, VIEW)
    explained = np.zeros(recommended.shape, dtype=bool)
    for kind, reason in FROM_HISTORY.items():
        holds = np.isin(keys, (rows << 32 | events.items)[~in_session & (types == kind)]) & ~explained
        explained |= holds
        for row, column in np.argwhere(holds).tolist():
            reasons[row][column].append(Reason(reason))


def _add_session(
    reasons: Reasons, generator: CandidateGenerator, task: Task, prefixes: Prefixes, items: Indices
) -> None:
    # (B, R, 1): the last item comes first, and a short session is padded with its first.
    ages = np.arange(min(MAX_RECENT, prefixes.lengths.max()))
    places = np.maximum(prefixes.ends[:, None] - 1 - ages, prefixes.starts[:, None])
    recent = prefixes.items[places][..., None].astype(np.int64)

    def add_reason(kind: ReasonKind, strengths: Array, threshold: float) -> Array:
        """Name the recent item with the largest of `strengths`, (B, R, C). Return where the reason holds, (B, C)."""
        strengths = strengths * (recent != items[:, None])
        holds: Array = strengths.max(1) >= threshold
        sources = np.take_along_axis(recent[..., 0], strengths.argmax(1), 1)[holds]
        for (row, column), source in zip(np.argwhere(holds).tolist(), sources.tolist(), strict=True):
            reasons[row][column].append(Reason(kind, source))
        return holds

    if task == "together":
        baskets = generator.counts.baskets.of_pairs(recent, items[:, None])
        habits = generator.counts.habits
        has_orders = habits is not None and PURCHASE in habits.profile.types
        add_reason("bought_with" if has_orders else "often_with", baskets[..., TOGETHER], MIN_COUNT)
        return
    pairs = generator.counts.sessions.of_pairs(recent, items[:, None])  # (B, R, C, pair columns)
    follows = add_reason("often_follows", pairs[..., NEXT], MIN_COUNT)
    add_reason("often_with", pairs[..., TOGETHER] * ~follows[:, None], MIN_COUNT)
    for name, vectors in generator.vectors.spaces.items():
        kind, min_cosine = SIMILAR[name]
        add_reason(kind, vectors[recent[..., 0]] @ vectors[items].mT, min_cosine)


def _is_trending(item_counts: Array) -> Array:
    """(B, C, item columns) to (B, C)."""
    decayed = item_counts[..., DECAYED_OCCURRENCES[TRENDING_HALF_LIFE]]
    # What the decayed count would be if the item's occurrences were spread evenly over the history.
    expected = item_counts[..., OCCURRENCES] * POPULARITY_HALF_LIVES[TRENDING_HALF_LIFE] / math.log(2)
    is_trending: Array = (decayed >= MIN_COUNT) & (decayed >= TRENDING_RATIO * expected)
    return is_trending
