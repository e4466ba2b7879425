"""The first stage: each session's best items by their retrieval score.

That score is the retriever's logit, plus bonuses for being in the session or the customer's history, for occurring with
the session's items, and for similar content. It is worked out for a pool: what the index finds, and what has a bonus.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.likeness import Likeness
from windowshop.models.data.sessions import Flags, Prefixes
from windowshop.models.recommenders.base import State, Task
from windowshop.models.recommenders.blend.cooccurrence import Cooccurrence
from windowshop.models.recommenders.blend.counts import Counts, part
from windowshop.models.recommenders.blend.entries import DECAY, DECAYED_MEAN, MAX_RECENT, POOLING, Entries
from windowshop.models.recommenders.blend.kernels import (
    LOWEST,
    NOTHING,
    ZERO,
    Array,
    dot,
    frozen,
    insert,
    item_of,
    item_table,
    kernel,
    offer,
    replace_worst,
    routine,
    score_of,
    slot,
)
from windowshop.models.recommenders.blend.networks import NUMPY, attend, session_embedding
from windowshop.models.recommenders.blend.retrieval.index import EVERY_ITEM
from windowshop.models.recommenders.blend.retrieval.items import ItemVectors
from windowshop.models.recommenders.blend.shoppers import Shoppers
from windowshop.models.settings import BlendSettings

COOCCURRENCE_BONUS = 6.0  # at most
CONTENT_BONUS = 1.5  # at most, for each modality
HISTORY_BONUS = 2.0  # for one earlier event; it grows with the logarithm of their number
OWN_BONUS = 30.0  # which makes a session's newest items candidates, however little the retriever knows of them
OWN_SHARE = 0.25  # of the candidates, at most
LOOK_ALIKE_PENALTY = 30.0  # which puts an alternative behind every complement
MAX_COLD_RATIO = 0.75  # cold items for each warm one, beyond which their scores are lowered
FOR_YOU_TRUST = 0.5  # in the retriever, whose session is then only the end of an earlier one
MIN_LOGIT = -50.0  # keeps the features finite
SPARE = 20  # more items are taken from the index than are needed, since its scores are rough
SAMPLED = 512  # items stand for those outside the pool in the softmax's normaliser


class Terms(NamedTuple):
    """How one task makes up a retrieval score."""

    trust: float  # in the retriever's logit
    content: float
    own_logit: float  # added for the session's items
    own_bonus: float
    own_barred: bool  # the request's own items are no answer
    cold_logit: float
    cold_boost: float


class Retrieved(NamedTuple):
    """Best first. Where the allowed items have run out, an item is 0 and its score -inf."""

    items: Array  # (B, wanted)
    scores: Array  # (B, wanted)
    logits: Array  # (B, C): the retriever's
    shared_neighbours: Array  # (B, C): how far a candidate's co-occurrence neighbours are the session's too
    max_logit: Array  # (B, 1)
    log_normaliser: Array  # (B, 1): of the softmax, after `max_logit` is subtracted


@dataclass(frozen=True)
class Candidates:
    """The sessions' candidates, and what the first stage knows of them."""

    task: Task
    sessions: Entries
    recent: Entries
    one_item_sessions: Array  # (recent entries, D): the embedding of a session of only that item
    shoppers: Shoppers | None
    cooccurrence: Cooccurrence  # of the sessions, or of the baskets
    look_alikes: Array  # (B, N) for `together`
    retrieved: Retrieved

    @property
    def items(self) -> Array:
        """(B, C)."""
        return self.retrieved.items[:, : self.retrieved.logits.shape[1]]

    @property
    def base_scores(self) -> Array:
        """(B, C): what the ranker corrects. They are -inf where the items have run out."""
        found = self.retrieved
        scores = found.scores[:, : found.logits.shape[1]]
        # The retriever has not learned the other tasks, and a small shop has too few examples for their rankers.
        if self.task == "next":
            scores = np.where(scores > -np.inf, found.logits, scores)
        shifted: Array = scores - (found.max_logit + found.log_normaliser)
        return shifted


class CandidateGenerator:
    def __init__(
        self,
        settings: BlendSettings,
        catalogue: Catalogue,
        retriever: State,
        counts: Counts,
        vectors: ItemVectors,
        repeats: bool,
        trained_cold_count: float = 0,
    ) -> None:
        """`trained_cold_count` is how many cold items the ranker was trained among, or 0 before it has been."""
        self.settings = settings
        self.catalogue = catalogue
        self.retriever = retriever
        self.counts = counts
        self.vectors = vectors
        self.repeats = repeats
        self._weights = part("network", retriever)
        self._likeness = Likeness(catalogue)

        # Where there are more cold items than in training, their scores are lowered so that their total probability
        # stays the same, and they do not crowd out the warm ones.
        offered_cold = int((vectors.cold & catalogue.offered).sum())
        limit = min(trained_cold_count or math.inf, MAX_COLD_RATIO * int((counts.sessions.occurrences > 0).sum()))
        self.effective_cold_count = max(1, min(offered_cold, limit))
        self._cold_penalty = math.log(max(1, offered_cold / self.effective_cold_count))

    def generate(
        self,
        task: Task,
        prefixes: Prefixes,
        allowed: Flags | None,
        boost: float = 0,
        *,
        depth: int = 0,
        blind: Flags | None = None,
    ) -> Candidates:
        """`boost` is added to the retrieval score of cold items. Beyond the candidates, `depth` items are listed."""
        size = len(self.catalogue)
        count = min(self.settings.shortlist, size)
        wanted = max(count, int(depth))  # a narrower NumPy integer would compile the kernels again
        terms = self._terms(task, boost)
        own = Entries.of(prefixes)
        sessions = Entries.of(_last_of_history(prefixes)) if task == "for_you" else own
        recent = sessions.newest(MAX_RECENT)
        queries, one_item_sessions = self._queries(sessions, recent, terms)
        habits = self.counts.habits
        shoppers = Shoppers.of(prefixes, habits, blind, as_basket=task == "together") if habits else None

        cooccurrence = self.counts.sessions
        permitted = searched = EVERY_ITEM if allowed is None else frozen(allowed[None], bool)
        look_alikes = EVERY_ITEM
        if task == "together":
            cooccurrence = self.counts.baskets
            look_alikes = frozen(self._likeness.look_alikes(prefixes), bool)
            searched = frozen(~look_alikes if allowed is None else ~look_alikes & allowed, bool)
        lengths = sessions.lengths
        leading, more = self.vectors.index.search(queries, lengths, count + SPARE, wanted + SPARE, searched)
        if task == "together" and (searched.sum(1) < wanted + own.lengths).any():  # the complements run out
            more = np.hstack([more, self.vectors.index.search(queries, lengths, 1, wanted + SPARE, permitted)[1]])

        history = (shoppers.offsets, shoppers.items, shoppers.history_counts) if shoppers else _no_history(len(queries))
        tables = self.vectors.embeddings, self.vectors.content, self.vectors.cold
        neighbours = cooccurrence.neighbours, cooccurrence.neighbour_weights
        masks = permitted, look_alikes
        found = _retrieve(
            tables, neighbours, terms, queries, sessions, own, history, leading, more, masks, count, wanted
        )
        return Candidates(
            task, sessions, recent, one_item_sessions, shoppers, cooccurrence, look_alikes, Retrieved(*found)
        )

    def _terms(self, task: Task, boost: float) -> Terms:
        repeat_bonus = float(self._weights["repeat_bonus"].item())
        cold = -self._cold_penalty, float(boost)
        if task == "for_you":
            return Terms(FOR_YOU_TRUST, CONTENT_BONUS, repeat_bonus * self.repeats, 0.0, not self.repeats, *cold)
        own_logit = repeat_bonus if self.repeats else -math.inf
        if task == "together":
            return Terms(1.0, 0.0, own_logit, 0.0, True, *cold)
        return Terms(1.0, CONTENT_BONUS, own_logit, OWN_BONUS, False, *cold)

    def _queries(self, sessions: Entries, recent: Entries, terms: Terms) -> tuple[Array, Array]:
        """What the index is searched with, and the recent items' embeddings as sessions of their own."""
        embeddings = self.vectors.embeddings
        content = self.vectors.content
        width = embeddings.shape[1] - 1
        read = sessions.newest(self.settings.max_length)
        pooled, last = attend(NUMPY, self._weights, read, embeddings.take(read.items, 0)[:, :width].copy())
        alone = embeddings.take(recent.items, 0)[:, :width]
        both = np.concatenate((pooled, alone)), np.concatenate((last, alone))
        embedded = session_embedding(NUMPY, self._weights, *both, bool(self.catalogue.vectors))

        queries = np.empty((len(pooled), width + content.shape[1] + 2), dtype=np.float32)
        queries[:, :width] = terms.trust * self.settings.scale * embedded[: len(pooled)]
        if content.size:
            recency = recent.softmax(recent.ages.astype(np.float32) * math.log(DECAY))[:, None]
            queries[:, width:-2] = terms.content * recent.sum(recency * content.take(recent.items, 0))
        queries[:, -2:] = terms.trust, terms.cold_logit + terms.cold_boost
        return queries, embedded[len(pooled) :]


def _no_history(count: int) -> tuple[Array, Array, Array]:
    return np.zeros(count + 1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32)


def _last_of_history(prefixes: Prefixes) -> Prefixes:
    """For shoppers who are between visits, the newest items of their history stand in for a session."""
    assert prefixes.context is not None
    rows, events, _ = prefixes.context.known()
    lengths = np.bincount(rows, minlength=len(prefixes))
    ends = lengths.cumsum()
    ends[lengths == 0] = len(events) + 1  # nothing of it is left, so any item will do
    return Prefixes(np.append(events.items, 0), ends - lengths.clip(1, MAX_RECENT), ends)


@kernel
def _retrieve(
    tables: tuple[Array, Array, Array],
    cooccurrence: tuple[Array, Array],
    terms: Terms,
    queries: Array,
    sessions: Entries,
    own: Entries,
    history: tuple[Array, Array, Array],
    leading: Array,
    more: Array,
    masks: tuple[Array, Array],
    count: int,
    wanted: int,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The fields of `Retrieved`."""
    embeddings, content, cold = tables
    neighbours, neighbour_weights = cooccurrence
    history_offsets, history_items, history_counts = history
    allowed, look_alikes = masks
    rows = len(queries)
    width = embeddings.shape[1] - 1
    items = np.zeros((rows, wanted), np.int64)
    scores = np.zeros((rows, wanted), np.float32)
    candidate_logits = np.zeros((rows, count), np.float32)
    shared_neighbours = np.zeros((rows, count), np.float32)
    max_logits = np.zeros((rows, 1), np.float32)
    log_normalisers = np.zeros((rows, 1), np.float32)
    for row in range(rows):
        session = sessions.items[sessions.offsets[row] : sessions.offsets[row + 1]]
        barred = own.items[own.offsets[row] : own.offsets[row + terms.own_barred]]
        recent = min(len(session), MAX_RECENT)
        capacity = len(session) + recent * neighbours.shape[1] + history_offsets[row + 1] - history_offsets[row]
        pool = item_table(capacity + len(barred) + leading.shape[1] + more.shape[1])
        values = np.zeros((4, len(pool)), np.float32)
        logits, bonuses, habit, session_neighbours = values[0], values[1], values[2], values[3]

        for age, item in enumerate(session):
            at = insert(pool, item)
            logits[at] = terms.trust * terms.own_logit
            if age < int(OWN_SHARE * count):
                bonuses[at] = terms.own_bonus
        for age in range(recent):
            recency = POOLING[recent, DECAYED_MEAN, age]
            for place in range(neighbours.shape[1]):
                weight = neighbour_weights[session[age], place]
                if weight > 0:
                    at = insert(pool, np.int64(neighbours[session[age], place]))
                    bonuses[at] += COOCCURRENCE_BONUS * math.sqrt(weight) * recency
                    session_neighbours[at] += weight * recency
        for entry in range(history_offsets[row], history_offsets[row + 1]):
            if history_counts[entry]:
                habit[insert(pool, history_items[entry])] = HISTORY_BONUS + math.log(history_counts[entry])
        for item in barred:
            bonuses[insert(pool, item)] = -np.inf
        for item in leading[row]:
            if item != NOTHING:
                insert(pool, item)

        # Nothing so far depends on a filter, which therefore changes neither the normaliser nor any final score.
        query = queries[row : row + 1]
        members = _occupied(pool)
        for at in members:
            logits[at] += _logit(query, embeddings, cold, pool[at], terms)
        max_logits[row, 0], log_normalisers[row, 0] = _normaliser(pool, members, logits, query, embeddings, cold, terms)
        for item in more[row]:
            at = slot(pool, item)
            if pool[at] != item:
                pool[at] = item
                logits[at] = _logit(query, embeddings, cold, item, terms)

        best = np.full(wanted, LOWEST)
        content_query = query[:, width:].copy()
        for at in _occupied(pool) if more.size else members:
            item = pool[at]
            score = logits[at] + bonuses[at] + habit[at] + terms.cold_boost * cold[item]
            score += dot(content_query, ZERO, content, item, ZERO, content.shape[1])
            if look_alikes.size and look_alikes[row, item]:
                score -= LOOK_ALIKE_PENALTY
            if not allowed.size or allowed[0, item]:
                offer(best, np.float32(score), item)

        for place in range(wanted - 1, -1, -1):
            item = max(item_of(best[0]), 0)
            items[row, place] = item
            scores[row, place] = score_of(best[0])
            replace_worst(best, place, best[place])
            if place < count:
                candidate_logits[row, place] = max(logits[slot(pool, item)], MIN_LOGIT)
        for place, item in enumerate(items[row, :count]):
            shared = np.float32(0)
            for other in range(neighbours.shape[1]):
                shared += (
                    session_neighbours[slot(pool, np.int64(neighbours[item, other]))] * neighbour_weights[item, other]
                )
            shared_neighbours[row, place] = shared
    return items, scores, candidate_logits, shared_neighbours, max_logits, log_normalisers


@routine
def _occupied(table: Array) -> Array:
    slots = np.empty(len(table), np.int64)
    count = 0
    for at, item in enumerate(table):
        slots[count] = at
        count += item != NOTHING
    return slots[:count]


@routine
def _normaliser(
    pool: Array, members: Array, logits: Array, query: Array, embeddings: Array, cold: Array, terms: Terms
) -> tuple[float, float]:
    """The largest logit, and the log-normaliser without it. A sample stands for the items outside the pool."""
    stride = (len(embeddings) - 1) // SAMPLED + 1
    sampled = np.empty((len(embeddings) - 1) // stride + 1, np.float32)
    for place in range(len(sampled)):
        sampled[place] = _logit(query, embeddings, cold, place * stride, terms)
    largest = MIN_LOGIT
    for place in range(len(sampled)):
        if pool[slot(pool, place * stride)] != NOTHING:
            sampled[place] = -np.inf
        largest = max(largest, sampled[place])
    for at in members:
        largest = max(largest, logits[at])
    total = 0.0
    for at in members:
        total += math.exp(np.float32(logits[at] - largest))
    for logit in sampled:
        total += stride * math.exp(np.float32(logit - largest))
    return largest, max(math.log(total), MIN_LOGIT)


@routine
def _logit(query: Array, embeddings: Array, cold: Array, item: int, terms: Terms) -> np.float32:
    width = embeddings.shape[1] - 1
    shift = terms.trust * embeddings[item, width] + terms.cold_logit * cold[item]
    return np.float32(dot(query, ZERO, embeddings, item, ZERO, width) + shift)
