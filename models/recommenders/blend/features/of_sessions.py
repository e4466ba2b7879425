"""The features that relate a candidate to the session's items.

Each group has a routine, which fills its columns, (C, names), for one session. They start out as zeros.
`recent` are the session's newest items, the last one first.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from windowshop.models.recommenders.blend.cooccurrence import (
    FLOAT16,
    FLOAT16_LOG1P,
    LATER,
    NEXT,
    OCCURRENCES,
    PAIR_BITS,
    PAIR_COLUMNS,
    PAIR_NAMES,
    TOGETHER,
    TOGETHER_BY_LENGTH,
    TOGETHER_DECAYED,
    TRIPLE_BITS,
    Cooccurrence,
    SparseTable,
    look_up,
)
from windowshop.models.recommenders.blend.entries import DECAYED_MEAN, POOLING, POOLINGS, Entries
from windowshop.models.recommenders.blend.features.of_items import POPULARITY
from windowshop.models.recommenders.blend.features.of_neighbourhoods import NEIGHBOURHOOD, compare_neighbourhoods
from windowshop.models.recommenders.blend.kernels import (
    ZERO,
    Array,
    columns,
    dot,
    insert,
    item_table,
    kernel,
    routine,
    slot,
)
from windowshop.models.recommenders.blend.retrieval.candidates import Retrieved

PLACES = "last", "second_last", "third_last", "fourth_last"
POSITIONS = len(PLACES)  # the newest items have features of their own
WAYS = len(POOLINGS)
POPULARITIES = len(POPULARITY)
VISIT_DECAY = 0.9  # the weight of an event against the one after it


def each(name: str, *kinds: tuple[str, ...]) -> tuple[str, ...]:
    """A feature's name for each combination of the `kinds`."""
    return tuple("_".join((name, *combination)) for combination in product(*kinds))


def summaries(name: str) -> tuple[str, ...]:
    """What `_summarise` fills."""
    return *each(name, POOLINGS), f"{name}_max"


RETRIEVAL = columns("log_probability", "logit", "shared_neighbours", "max_logit", "log_normaliser")
VISITS = columns("events", "decayed_events", "any")
REPETITION = columns(*each("is", PLACES), "decayed_share", "reciprocal_position", "share", "is_oldest")
SIMILARITY = columns(*summaries("embedding"), *summaries("one_item_session"))
CONTENT = columns(*summaries("cosine"), "near_duplicates")  # for each space
COOCCURRENCE = columns(
    *each("with_last", PAIR_NAMES),
    *each("with", PLACES[1:], ("next", "later", "together")),
    *each("decayed_mean", PAIR_NAMES),
    "after_last_two",
    "after_last_two_reversed",
    "linked_items",
    "linked_share",
    *summaries("rate_by_length"),
    *each("rate", ("next", "together", "together_decayed")),
)
CATEGORY = columns(*each("same_as", POOLINGS), "follows_last", "follows_itself")
PRICE = columns("gap_to_last", "gap_decayed_mean")
SESSION = columns(
    "length",
    "is_one_item",
    "visits_per_item",
    "last_two_together",
    "popularity_decayed_mean",
    *each("popularity_of", PLACES[1:]),
    *each("last_items", POPULARITY),
)

GROUPS = {
    "neighbourhood": NEIGHBOURHOOD,
    "retrieval": RETRIEVAL,
    "visits": VISITS,
    "repetition": REPETITION,
    "similarity": SIMILARITY,
    "text": CONTENT,
    "image": CONTENT,
    "cooccurrence": COOCCURRENCE,
    "category": CATEGORY,
    "price": PRICE,
    "session": SESSION,
}
GROUP = columns(*GROUPS, "item", "shopper")


class Tables(NamedTuple):
    embeddings: Array
    content: Array
    bounds: Array  # of the content's spaces
    categories: Array  # 0 is no category
    price_levels: Array  # 0 is no price
    neighbourhoods: Array
    item_features: Array  # (N, columns)
    pairs: SparseTable  # these two of the sessions, also where a task counts baskets
    category_pairs: SparseTable
    staying: Array  # by category, the logarithm of how often it follows itself
    starts: Array  # each GROUP's first column


@kernel
def describe(
    tables: Tables,
    counted: Cooccurrence,
    retrieved: Retrieved,
    sessions: Entries,
    recent_offsets: Array,
    one_item_sessions: Array,
    features: Array,
) -> None:
    """Fill all groups of `features`, (B, C, F), but the shopper's."""
    at = tables.starts
    for row in range(len(features)):
        out = features[row]
        items = retrieved.items[row, : len(out)]
        session = sessions.items[sessions.offsets[row] : sessions.offsets[row + 1]]
        alone = one_item_sessions[recent_offsets[row] : recent_offsets[row + 1]]
        recent = session[: len(alone)]
        compare_neighbourhoods(
            tables.embeddings, tables.neighbourhoods, recent, items, out[:, at[GROUP.neighbourhood] :]
        )
        _retrieval(retrieved, row, out[:, at[GROUP.retrieval] :])
        _visits(session, items, out[:, at[GROUP.visits] :])
        _repetition(recent, items, out[:, at[GROUP.repetition] :])
        _similarity(tables.embeddings, recent, alone, items, out[:, at[GROUP.similarity] :])
        for space in range(len(tables.bounds) - 1):
            start, end = tables.bounds[space], tables.bounds[space + 1]
            if start < end:
                _content(tables.content, start, end, recent, items, out[:, at[GROUP.text + space] :])
        _cooccurrence(counted, recent, items, out[:, at[GROUP.cooccurrence] :])
        _category(tables.categories, tables.category_pairs, tables.staying, recent, items, out[:, at[GROUP.category] :])
        _price(tables.price_levels, recent, items, out[:, at[GROUP.price] :])
        of_session = _session(tables.item_features, tables.pairs, len(session), recent)
        for candidate, item in enumerate(items):
            _copy(of_session, out[candidate, at[GROUP.session] :])
            _copy(tables.item_features[item], out[candidate, at[GROUP.item] :])


@routine
def _retrieval(retrieved: Retrieved, row: int, out: Array) -> None:
    """What the first stage makes of the candidate, and how sure it is of the session."""
    max_logit = retrieved.max_logit[row, 0]
    log_normaliser = retrieved.log_normaliser[row, 0]
    for candidate, logit in enumerate(retrieved.logits[row]):
        out[candidate, RETRIEVAL.log_probability] = max(logit - max_logit - log_normaliser, -20)
        out[candidate, RETRIEVAL.logit] = logit
        out[candidate, RETRIEVAL.shared_neighbours] = _log(retrieved.shared_neighbours[row, candidate] + 1e-5)
        out[candidate, RETRIEVAL.max_logit] = max_logit
        out[candidate, RETRIEVAL.log_normaliser] = log_normaliser


@routine
def _visits(session: Array, items: Array, out: Array) -> None:
    """How often the candidate is in the whole session, and not only among its recent items."""
    table = item_table(len(session))
    sums = np.zeros((len(table), 2), np.float32)
    weight = 1.0
    for item in session:
        at = insert(table, item)
        sums[at, 0] += 1
        sums[at, 1] += weight
        weight *= VISIT_DECAY
    for candidate, item in enumerate(items):
        at = slot(table, item)
        if sums[at, 0]:
            out[candidate, VISITS.events] = math.log1p(sums[at, 0])
            out[candidate, VISITS.decayed_events] = math.log1p(sums[at, 1])
            out[candidate, VISITS.any] = 1


@routine
def _repetition(recent: Array, items: Array, out: Array) -> None:
    """Where the candidate is among the recent items."""
    for candidate, item in enumerate(items):
        for age in range(len(recent) - 1, -1, -1):
            if recent[age] == item:
                if age < POSITIONS:
                    out[candidate, REPETITION.is_last + age] = 1
                out[candidate, REPETITION.decayed_share] += POOLING[len(recent), DECAYED_MEAN, age]
                out[candidate, REPETITION.reciprocal_position] = 1 / (age + 1)
                out[candidate, REPETITION.share] += 1 / len(recent)
        out[candidate, REPETITION.is_oldest] = recent[-1] == item


@routine
def _similarity(embeddings: Array, recent: Array, alone: Array, items: Array, out: Array) -> None:
    """Cosines between the candidate and the recent items. Its cosine with itself is left out."""
    cosines = np.zeros((2, len(recent), len(items)), np.float32)
    width = alone.shape[1]
    for candidate in range(len(items)):
        for age in range(len(recent)):
            item, other = items[candidate], recent[age]
            cosines[0, age, candidate] = dot(embeddings, item, embeddings, other, ZERO, width) * (other != item)
            cosines[1, age, candidate] = dot(embeddings, item, alone, age, ZERO, width)
    _summarise(cosines[0], out[:, SIMILARITY.embedding_last :])
    _summarise(cosines[1], out[:, SIMILARITY.one_item_session_last :])


@routine
def _content(content: Array, start: int, end: int, recent: Array, items: Array, out: Array) -> None:
    """Likewise by their texts, or their photos."""
    cosines = np.zeros((len(recent), len(items)), np.float32)
    for candidate in range(len(items)):
        for age in range(len(recent)):
            item, other = items[candidate], recent[age]
            cosines[age, candidate] = dot(content, item, content, other, start, end) * (other != item)
            out[candidate, CONTENT.near_duplicates] += max(cosines[age, candidate], 0.1) ** 16
    _summarise(cosines, out)


@routine
def _cooccurrence(counted: Cooccurrence, recent: Array, items: Array, out: Array) -> None:
    """How often the candidate occurred with the recent items in training."""
    keys, sums = counted.pairs
    rows = np.zeros(len(items), np.int64)
    rates_by_length = np.zeros((len(recent), len(items)), np.float32)
    for age, other in enumerate(recent):
        look_up(keys, other, np.int64(PAIR_BITS), items, rows)
        recency = POOLING[len(recent), DECAYED_MEAN, age]
        per_occurrence = 1 / (counted.item_counts[other, OCCURRENCES] + 1)
        for candidate, pair in enumerate(rows):
            if pair == len(keys):
                continue
            for column in range(PAIR_COLUMNS):
                logarithm = FLOAT16_LOG1P[sums[pair, column]]
                out[candidate, COOCCURRENCE.decayed_mean_next + column] += recency * logarithm
                if age == 0:
                    out[candidate, COOCCURRENCE.with_last_next + column] = logarithm
            if 0 < age < POSITIONS:
                for place, column in enumerate((NEXT, LATER, TOGETHER)):
                    logarithm = FLOAT16_LOG1P[sums[pair, column]]
                    out[candidate, COOCCURRENCE.with_second_last_next + 3 * (age - 1) + place] = logarithm
            for place, column in enumerate((NEXT, TOGETHER, TOGETHER_DECAYED)):
                out[candidate, COOCCURRENCE.rate_next + place] += recency * FLOAT16[sums[pair, column]] * per_occurrence
            out[candidate, COOCCURRENCE.linked_items] += 1
            rates_by_length[age, candidate] = math.sqrt(FLOAT16[sums[pair, TOGETHER_BY_LENGTH]] * per_occurrence)
    _summarise(rates_by_length, out[:, COOCCURRENCE.rate_by_length_last :])
    for candidate in range(len(items)):
        linked = out[candidate, COOCCURRENCE.linked_items]
        out[candidate, COOCCURRENCE.linked_items] = _log(1.0 + linked)
        out[candidate, COOCCURRENCE.linked_share] = linked / len(recent)
        for column in range(COOCCURRENCE.rate_next, COOCCURRENCE.rate_together_decayed + 1):
            out[candidate, column] = _log(out[candidate, column] + 1e-4)
    for order in range(2 * (len(recent) > 1)):
        first_two = (recent[1 - order] << TRIPLE_BITS) + recent[order]
        _log_counts(
            counted.triples, first_two, np.int64(TRIPLE_BITS), items, out[:, COOCCURRENCE.after_last_two + order]
        )


@routine
def _category(
    categories: Array, transitions: SparseTable, staying: Array, recent: Array, items: Array, out: Array
) -> None:
    own = np.zeros(len(items), np.int64)
    for candidate, item in enumerate(items):
        own[candidate] = categories[item]
        for age, other in enumerate(recent):
            if 0 < categories[other] == categories[item]:
                for way in range(WAYS):
                    out[candidate, CATEGORY.same_as_last + way] += POOLING[len(recent), way, age]
    _log_counts(transitions, categories[recent[0]], np.int64(PAIR_BITS), own, out[:, CATEGORY.follows_last])
    for candidate in range(len(items)):
        out[candidate, CATEGORY.follows_itself] = staying[own[candidate]]


@routine
def _price(levels: Array, recent: Array, items: Array, out: Array) -> None:
    for candidate, item in enumerate(items):
        for age, other in enumerate(recent):
            if levels[item] and levels[other]:
                gap = _log(1.0 + abs(levels[item] - levels[other]))
                out[candidate, PRICE.gap_to_last] += gap * (age == 0)
                out[candidate, PRICE.gap_decayed_mean] += gap * POOLING[len(recent), DECAYED_MEAN, age]


@routine
def _session(item_features: Array, pairs: SparseTable, length: int, recent: Array) -> Array:
    """The same for all candidates."""
    out = np.zeros(SESSION.last_items_occurrences + POPULARITIES, np.float32)
    out[SESSION.length] = math.log(length)
    out[SESSION.is_one_item] = length == 1
    equal_pairs = 0
    for age, item in enumerate(recent):
        for other in recent:
            equal_pairs += other == item
        out[SESSION.popularity_decayed_mean] += POOLING[len(recent), DECAYED_MEAN, age] * item_features[item, 0]
        if 0 < age < POSITIONS:
            out[SESSION.popularity_of_second_last + age - 1] = item_features[item, 0]
    out[SESSION.visits_per_item] = math.log(equal_pairs / len(recent))
    if length > 1:
        rows = np.zeros(1, np.int64)
        look_up(pairs.keys, recent[0], np.int64(PAIR_BITS), recent[1:2], rows)
        out[SESSION.last_two_together] = FLOAT16_LOG1P[pairs.sums[rows[0], TOGETHER]]
    _copy(item_features[recent[0], :POPULARITIES], out[SESSION.last_items_occurrences :])
    return out


@routine
def _summarise(values: Array, out: Array) -> None:
    """From `values`, (R, C): the last item's, the second last's, two means, and the largest or 0."""
    count = len(values)
    for candidate in range(values.shape[1]):
        decayed_mean = total = largest = np.float32(0)
        for age in range(count):
            decayed_mean += POOLING[count, DECAYED_MEAN, age] * values[age, candidate]
            total += values[age, candidate]
            largest = max(largest, values[age, candidate])
        second_last = values[1, candidate] if count > 1 else np.float32(0)
        for column, value in enumerate(
            (values[0, candidate], second_last, decayed_mean, total / np.float32(count), largest)
        ):
            out[candidate, column] = value


@routine
def _log_counts(table: SparseTable, prefix: Any, bits: Any, lasts: Array, out: Array) -> None:
    rows = np.zeros(len(lasts), np.int64)
    look_up(table.keys, prefix, bits, lasts, rows)
    for place, row in enumerate(rows):
        out[place] = _log(1.0 + table.sums[row, 0])


@routine
def _log(value: Any) -> Any:
    return math.log(np.float32(value))


@routine
def _copy(values: Array, out: Array) -> None:
    for place in range(len(values)):
        out[place] = values[place]
