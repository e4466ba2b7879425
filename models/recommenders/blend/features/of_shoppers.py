"""The features that need more than a session's items: types, times, and the customer's earlier sessions.

Each routine fills its columns for one shopper, whose `events` are a range of `Shoppers`. They start out as zeros.
"""

import math
from typing import Any

import numpy as np

from windowshop.models.data.timeline import CART, PURCHASE, TYPES, UNKNOWN, VIEW
from windowshop.models.recommenders.blend.features.of_sessions import each
from windowshop.models.recommenders.blend.habits import Profile
from windowshop.models.recommenders.blend.kernels import (
    NOTHING,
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
from windowshop.models.recommenders.blend.retrieval.items import SPACES
from windowshop.models.recommenders.blend.shoppers import Shoppers

KINDS = TYPES[VIEW : PURCHASE + 1]
HALF_LIVES = 1, 7, 30, 120  # in days
WEEK = 7
LAST_VISITS = 0.5  # these two are the weight of a visit against the one after it
MANY_VISITS = 0.9
MINUTES = 24 * 60
NEVER = 14.0  # the logarithm of more minutes than any event is old

# The same for all of a shopper's candidates.
SESSION = "has_times", "minutes_between_last_two", "minutes_in_session", "has_types"
SESSION_BY_TYPE = *each("last_is", KINDS), *each("session", KINDS)
CUSTOMER = (
    *("has_history", "history_events", "history_visits", "history_repeat_share", "history_freshness", "history_days"),
    *("session_repeats", "session_repeat_share"),
)
# Of the shopper's own events with the candidate.
OWN = "freshness", *each("freshness_of", KINDS), *each("in_session", KINDS), "is_in_cart", "likeness_to_cart"
HISTORY = (
    "earlier_events",
    *(f"earlier_events_{days}d" for days in HALF_LIVES),
    *each("earlier", KINDS),
    *each("earlier_7d", KINDS),
    *("in_like_visits", "in_most_like_visits", "in_like_visits_by_size", "in_small_visits"),
    *("share_of_last_visits", "share_of_many_visits", "share_of_visits", "in_history"),
    *("days_since_first", "days_since_last", "own_interval"),
    *("embedding_like_history", "embedding_like_last_visits", "category_share_of_history"),
    *(f"{space}_like_history" for space in SPACES),
)
ALL = columns(*SESSION, *SESSION_BY_TYPE, *CUSTOMER, *OWN, *HISTORY)
COUNT = len(ALL)


def names(profile: Profile, spaces: set[str]) -> list[str]:
    """Those that mean something for this shop: a name that holds a type or a space needs it."""
    lacking = {*KINDS, *SPACES} - {TYPES[kind] for kind in profile.types} - spaces
    if not profile.types:
        lacking.add("types")
    unknown = () if profile.has_customers else CUSTOMER + HISTORY
    return [name for name in ALL._fields if name not in unknown and lacking.isdisjoint(name.split("_"))]


@kernel
def describe_shoppers(
    tables: tuple[Array, Array, Array, Array], shoppers: Shoppers, candidates: Array, chosen: Array, features: Array
) -> None:
    """Fill the last columns of `features`, (B, C, F), with the `chosen` ones of ALL."""
    first = features.shape[2] - len(chosen)
    for row in range(len(features)):
        events = range(shoppers.offsets[row], shoppers.offsets[row + 1])
        items = candidates[row, : features.shape[1]]
        shared = np.zeros(ALL.freshness, np.float32)
        out = np.zeros((len(items), COUNT), np.float32)
        _session(shoppers, events, shared)
        visits = _customer(shoppers, events, shared)
        _own_events(shoppers, events, visits, items, out)
        _likenesses(tables, shoppers, events, items, out)
        for candidate in range(len(items)):
            for place, column in enumerate(chosen):
                features[row, candidate, first + place] = (
                    shared[column] if column < ALL.freshness else out[candidate, column]
                )


@routine
def _session(shoppers: Shoppers, events: range, out: Array) -> None:
    """Its gaps in time, and its types."""
    for event in events:
        if shoppers.in_history[event]:
            continue
        kind = shoppers.types[event]
        minutes = _log_minutes(shoppers.ages[event])
        out[ALL.minutes_in_session] = max(out[ALL.minutes_in_session], minutes)
        if event == events.stop - 2:
            out[ALL.minutes_between_last_two] = minutes
        is_last = event == events.stop - 1
        out[ALL.has_times] = is_last and shoppers.is_timed[event]
        out[ALL.has_types] = is_last and kind != UNKNOWN
        if VIEW <= kind <= PURCHASE:
            out[ALL.last_is_view + kind - VIEW] = is_last
            out[ALL.session_view + kind - VIEW] += 1
    _take_logs(out[ALL.session_view : ALL.session_purchase + 1])


@routine
def _customer(shoppers: Shoppers, events: range, out: Array) -> int:
    """How much is known of them, and how given they are to choosing the same again. Return their earlier visits."""
    earlier = repeats = visits = 0
    distinct = oldest = 0.0
    newest = np.inf
    for event in events:
        if shoppers.in_history[event]:
            earlier += 1
            distinct += 1 / shoppers.history_counts[event]
            visits = max(visits, shoppers.visits_ago[event] + 1)
            oldest = max(oldest, shoppers.ages[event])
            newest = min(newest, shoppers.ages[event])
        else:
            repeats += shoppers.history_counts[event] > 0
    out[ALL.has_history] = earlier > 0
    out[ALL.history_events] = math.log1p(earlier)
    out[ALL.history_visits] = math.log1p(visits)
    out[ALL.history_repeat_share] = (earlier - distinct) / (earlier + 1)
    out[ALL.history_freshness] = max(NEVER - _log_minutes(newest), 0)
    out[ALL.history_days] = math.log1p(oldest)
    out[ALL.session_repeats] = math.log1p(repeats)
    out[ALL.session_repeat_share] = repeats / (len(events) - earlier + 0.5)
    return visits


@routine
def _own_events(shoppers: Shoppers, events: range, visits: int, items: Array, out: Array) -> None:
    """How often and how lately the shopper viewed, carted or bought the candidate itself."""
    table = item_table(len(items))
    candidates = np.full(len(table), NOTHING)
    for candidate in range(len(items) - 1, -1, -1):
        candidates[insert(table, items[candidate])] = candidate
    resemblance = _resemblance_of_visits(shoppers, events, visits)
    for event in events:
        candidate = candidates[slot(table, shoppers.items[event])]
        if candidate == NOTHING:
            continue
        own = out[candidate]
        age = shoppers.ages[event]
        visit = shoppers.visits_ago[event]
        freshness = NEVER - _log_minutes(age)
        own[ALL.freshness] = max(own[ALL.freshness], freshness)
        if VIEW <= shoppers.types[event] <= PURCHASE:
            kind = shoppers.types[event] - VIEW
            own[ALL.freshness_of_view + kind] = max(own[ALL.freshness_of_view + kind], freshness)
            own[(ALL.earlier_view if shoppers.in_history[event] else ALL.in_session_view) + kind] += 1
            own[ALL.earlier_7d_view + kind] += 0.5 ** (age / WEEK) * shoppers.in_history[event]
        if shoppers.in_history[event]:
            own[ALL.days_since_first] = max(own[ALL.days_since_first], age)
            own[ALL.days_since_last] = min(own[ALL.days_since_last], age) if own[ALL.earlier_events] else age
            own[ALL.earlier_events] += 1
            for place, half_life in enumerate(HALF_LIVES):
                own[ALL.earlier_events_1d + place] += 0.5 ** (age / half_life)
            for place in range(resemblance.shape[1]):
                own[ALL.in_like_visits + place] += resemblance[visit, place]
            for place, decay in enumerate((LAST_VISITS, MANY_VISITS)):
                own[ALL.share_of_last_visits + place] += decay**visit * (1 - decay) / (1 - decay**visits)

    for own in out:
        own[ALL.is_in_cart] = own[ALL.freshness_of_cart] > own[ALL.freshness_of_purchase]
        _take_logs(own[ALL.in_session_view : ALL.in_session_purchase + 1])
        count = own[ALL.earlier_events]
        if count:
            own[ALL.in_history] = 1
            own[ALL.share_of_visits] = count / (visits + 1)
            own[ALL.own_interval] = (own[ALL.days_since_first] - own[ALL.days_since_last]) / max(count - 1, 1)
            _take_logs(own[ALL.earlier_events : ALL.in_small_visits + 1])
            _take_logs(own[ALL.days_since_first : ALL.own_interval + 1])


@routine
def _resemblance_of_visits(shoppers: Shoppers, events: range, visits: int) -> Array:
    """(visits, 4): weights of the earlier visits, by how much of this session they had too, and by their size."""
    sizes = np.zeros(visits, np.float32)
    shared = np.zeros(visits, np.float32)
    for event in events:
        if shoppers.in_history[event]:
            sizes[shoppers.visits_ago[event]] += 1
            # An item that is in every visit says little of which one is being repeated.
            shared[shoppers.visits_ago[event]] += shoppers.is_in_session[event] / math.sqrt(
                shoppers.history_counts[event]
            )
    total = total_cubed = 1e-3
    for visit in range(visits):
        total += shared[visit]
        total_cubed += shared[visit] ** 3 / math.sqrt(sizes[visit])
    weights = np.zeros((visits, 4), np.float32)
    for visit in range(visits):
        weights[visit, 0] = shared[visit] / total
        weights[visit, 1] = shared[visit] ** 3 / math.sqrt(sizes[visit]) / total_cubed
        weights[visit, 2] = 10 * shared[visit] / sizes[visit]
        weights[visit, 3] = 10 / sizes[visit]
    return weights


@routine
def _likenesses(
    tables: tuple[Array, Array, Array, Array], shoppers: Shoppers, events: range, items: Array, out: Array
) -> None:
    """To the cart, and to the history."""
    embeddings, content, bounds, categories = tables
    own = shoppers.items[events.start : events.stop]
    weights = np.zeros((3, len(own)), np.float32)
    in_cart, lasting, lately = weights[0], weights[1], weights[2]
    table = item_table(len(own))
    by_category = np.zeros(len(table), np.float32)
    total = 1.0
    for place, event in enumerate(events):
        if shoppers.types[event] == CART:
            in_cart[place] = 0.5 ** shoppers.ages[event]
        if shoppers.in_history[event]:
            lasting[place] = MANY_VISITS ** shoppers.visits_ago[event]
            lately[place] = LAST_VISITS ** (2 * shoppers.visits_ago[event])
            by_category[insert(table, categories[own[place]])] += lasting[place] * (categories[own[place]] > 0)
            total += lasting[place]
    for candidate, item in enumerate(items):
        out[candidate, ALL.category_share_of_history] = math.sqrt(by_category[slot(table, categories[item])] / total)
    for way, column in enumerate((ALL.likeness_to_cart, ALL.embedding_like_history, ALL.embedding_like_last_visits)):
        _likeness(embeddings, ZERO, embeddings.shape[1] - 1, own, weights[way], items, out[:, column])
    for space in range(len(bounds) - 1):
        _likeness(content, bounds[space], bounds[space + 1], own, lasting, items, out[:, ALL.text_like_history + space])


@routine
def _likeness(vectors: Array, start: Any, end: int, own: Array, weights: Array, items: Array, out: Array) -> None:
    """The cosine of each of `items` with the weighted mean of the shopper's `own`, in a range of columns."""
    mean = np.zeros((1, end), np.float32)
    for place in range(len(own)):
        if weights[place] > 1e-9:
            for column in range(np.uint64(start), np.uint64(end)):
                mean[0, column] += weights[place] * vectors[own[place], column]
    norm = math.sqrt(dot(mean, ZERO, mean, ZERO, start, end))
    for candidate in range(len(items) if norm else 0):
        out[candidate] = dot(mean, ZERO, vectors, items[candidate], start, end) / norm


@routine
def _take_logs(values: Array) -> None:
    for place in range(len(values)):
        if values[place]:
            values[place] = math.log1p(values[place])


@routine
def _log_minutes(days: Any) -> float:
    return math.log1p(days * MINUTES)
