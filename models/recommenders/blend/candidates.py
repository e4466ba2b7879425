"""The first stage: each session's best items by their retrieval score.

That score is the retriever's logit, plus a bonus for occurring with the session's items, one for similar content, and
one for being in the customer's history.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from windowshop.models.data.likeness import Likeness
from windowshop.models.data.sessions import Flags, Indices, Prefixes
from windowshop.models.nn.layers import best_columns, by_column
from windowshop.models.recommenders.base import Task
from windowshop.models.recommenders.blend.cooccurrence import OCCURRENCES, Cooccurrence
from windowshop.models.recommenders.blend.counts import Counts
from windowshop.models.recommenders.blend.recent import DECAYED_MEAN, MAX_RECENT, RecentItems
from windowshop.models.recommenders.blend.retriever import Retriever
from windowshop.models.recommenders.blend.shoppers import Shoppers

COOCCURRENCE_BONUS = 6.0  # at most
CONTENT_BONUS = 1.5  # at most, for each modality
HISTORY_BONUS = 2.0  # for one earlier event; it grows with the logarithm of their number
LOOK_ALIKE_PENALTY = 30.0  # which puts an alternative behind every complement
MAX_COLD_RATIO = 0.75  # cold items for each warm one, beyond which their scores are lowered
FOR_YOU_TRUST = 0.5  # in the retriever, whose session is then only the end of an earlier one
MIN_LOGIT = -50  # keeps the features finite


@dataclass(frozen=True)
class Candidates:
    """The sessions' candidates, best first, and what the first stage knows of them."""

    task: Task
    prefixes: Prefixes
    recent: RecentItems
    shoppers: Shoppers | None
    cooccurrence: Cooccurrence  # of the sessions, or of the baskets
    items: Tensor  # (B, C)
    is_excluded: Tensor  # (B, C): true where the allowed items have run out
    is_look_alike: Tensor  # (B, C): true where the complements have run out
    logits: Tensor  # (B, C): the retriever's
    log_probabilities: Tensor  # (B, C): the retriever's
    max_logit: Tensor  # (B, 1): over the catalogue
    log_normaliser: Tensor  # (B, 1): of the softmax, after `max_logit` is subtracted
    shared_neighbours: Tensor  # (B, C): how far a candidate's co-occurrence neighbours are the session's too
    retrieval_scores: Tensor  # (B, N)

    @property
    def base_scores(self) -> Tensor:
        """(B, C): what the ranker corrects. They are -inf for an excluded item."""
        if self.task == "next":
            return self.log_probabilities.masked_fill(self.is_excluded, -torch.inf)
        # The retriever has not learned this task, and a small shop has too few examples for a ranker.
        return self.retrieval_scores.gather(1, self.items) - self.max_logit - self.log_normaliser


class CandidateGenerator:
    def __init__(self, retriever: Retriever, counts: Counts, trained_cold_count: float = 0) -> None:
        """`trained_cold_count` is how many cold items the ranker was trained among, or 0 before it has been."""
        self.retriever = retriever
        self.counts = counts
        self.device = retriever.vectors.device
        catalogue = retriever.catalogue
        self.content = {  # (N, width) each: unit vectors, or zeros for an item that lacks the modality
            name: normalize(torch.tensor(catalogue.vectors[name].values, device=self.device))
            for name in ("text", "image")
            if name in catalogue.vectors
        }
        self.likeness = Likeness(catalogue)
        warm = counts.sessions.item_counts[:, OCCURRENCES] > 0
        has_content = torch.zeros_like(warm)
        for vectors in self.content.values():
            has_content |= vectors.any(1)
        self.cold = ~warm & has_content  # (N,): without content, a cold item gets neither a boost nor a penalty
        # (N, widths + 1): one product with this adds both the content bonus and the cold items' boost.
        self._content_and_cold = by_column(torch.cat([*self.content.values(), self.cold[:, None].float()], 1))

        # Where there are more cold items than in training, their scores are lowered so that their total probability
        # stays the same, and they do not crowd out the warm ones.
        offered_cold = int((self.cold & torch.tensor(catalogue.offered, device=self.device)).sum())
        limit = min(trained_cold_count or math.inf, MAX_COLD_RATIO * int(warm.sum()))
        self.effective_cold_count = max(1, min(offered_cold, limit))
        self._cold_penalty = math.log(max(1, offered_cold / self.effective_cold_count))

    @torch.inference_mode()
    def generate(
        self, task: Task, prefixes: Prefixes, excluded: Indices, count: int, boost: float, blind: Flags | None = None
    ) -> Candidates:
        """The best `count` items that are not `excluded`. `boost` is added to the retrieval score of cold items."""
        habits = self.counts.habits
        shoppers = None
        if habits:
            shoppers = Shoppers.of(prefixes, habits, len(self.cold), self.device, blind, as_basket=task == "together")
        own = prefixes.entries()[:2] if task != "next" else ()
        if task == "for_you":
            prefixes = _last_of_history(prefixes)
        cooccurrence = self.counts.baskets if task == "together" else self.counts.sessions
        recent = RecentItems.of(prefixes, self.device)
        # No item is excluded yet, so that a filter changes neither the log-normaliser nor any final score.
        logits = self.retriever.device_scores(prefixes, excluded=None if task == "for_you" else excluded[:0])  # (B, N)
        if task == "for_you":
            logits.mul_(FOR_YOU_TRUST)
        if self._cold_penalty:
            logits.sub_(self.cold.float(), alpha=self._cold_penalty)

        neighbours = recent.rows_of(cooccurrence.neighbours).flatten(1).long()  # (B, R·K)
        neighbour_weights = recent.rows_of(cooccurrence.neighbour_weights)  # (B, R, K)
        recency = recent.pooling[:, DECAYED_MEAN, :, None]  # (B, R, 1)
        bonus = COOCCURRENCE_BONUS * neighbour_weights.sqrt() * recency
        retrieval_scores = logits.scatter_add(1, neighbours, bonus.flatten(1))
        if task == "together":
            look_alikes = torch.as_tensor(self.likeness.look_alikes(prefixes), device=self.device)
            retrieval_scores.sub_(look_alikes.float(), alpha=LOOK_ALIKE_PENALTY)
        if task == "together" or (task == "for_you" and not self.retriever.repeats):
            retrieval_scores[tuple(torch.as_tensor(part, device=self.device) for part in own)] = -torch.inf
        if self.content and task != "together":
            query = CONTENT_BONUS * recent.pool(recent.rows_of(self._content_and_cold), DECAYED_MEAN)[:, 0]
            query[:, -1] = boost
            retrieval_scores.addmm_(query, self._content_and_cold.T)
        if shoppers:  # an item's entries all write the same sum
            counts = shoppers.history_counts
            retrieval_scores[shoppers.rows, shoppers.items] += HISTORY_BONUS * counts.sign() + counts.clamp(min=1).log()
        if len(excluded):
            retrieval_scores.index_fill_(1, torch.as_tensor(excluded, device=self.device), -torch.inf)
        best_scores, items = best_columns(retrieval_scores, min(count, logits.shape[1]))

        candidate_logits = logits.gather(1, items).clamp(min=MIN_LOGIT)
        max_logit = logits.amax(1, keepdim=True).clamp(min=MIN_LOGIT)
        # The next two lines overwrite `logits`: with a large catalogue, allocating another (B, N) array is slow.
        log_normaliser = logits.sub_(max_logit).clamp_(min=MIN_LOGIT).exp_().sum(1, keepdim=True).log()
        session_neighbours = logits.zero_().scatter_add_(1, neighbours, (neighbour_weights * recency).flatten(1))
        return Candidates(
            task=task,
            prefixes=prefixes,
            recent=recent,
            shoppers=shoppers,
            cooccurrence=cooccurrence,
            items=items,
            is_excluded=best_scores.isneginf(),
            is_look_alike=look_alikes.gather(1, items) if task == "together" else torch.zeros_like(items).bool(),
            logits=candidate_logits,
            log_probabilities=candidate_logits - max_logit - log_normaliser,
            max_logit=max_logit,
            log_normaliser=log_normaliser,
            shared_neighbours=_shared_neighbours(cooccurrence, session_neighbours, items),
            retrieval_scores=retrieval_scores,
        )


def _shared_neighbours(cooccurrence: Cooccurrence, session_neighbours: Tensor, items: Tensor) -> Tensor:
    """(B, C): the dot product of a session's neighbour weights, (B, N), with those of each of its `items`."""
    neighbours = embedding(items, cooccurrence.neighbours)  # (B, C, K)
    session_weights = session_neighbours.gather(1, neighbours.flatten(1).long()).view(neighbours.shape)
    return (session_weights * embedding(items, cooccurrence.neighbour_weights)).sum(2)


def _last_of_history(prefixes: Prefixes) -> Prefixes:
    """For shoppers who are between visits, the newest items of their history stand in for a session."""
    assert prefixes.context is not None
    rows, events, _ = prefixes.context.known()
    lengths = np.bincount(rows, minlength=len(prefixes))
    ends = lengths.cumsum()
    ends[lengths == 0] = len(events) + 1  # nothing of it is left, so any item will do
    return Prefixes(np.append(events.items, 0), ends - lengths.clip(1, MAX_RECENT), ends)
