"""For each task, what the ranker is asked about a fold of sessions, and which items are the right answers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions, spans
from windowshop.models.recommenders.base import Task

# Requests come with less than training knows, so these shares of the examples do too.
BARE = 0.15  # neither the customer, nor types and times
ANONYMOUS = 0.1
UNTYPED = 0.1
USUAL_LENGTH = 10  # longer prefixes are asked about ever less, or a few wholesale orders would be all that is learned
MOST_ANSWERS = {"next": 6, "for_you": 30, "together": 6}  # of one question
LONGEST_CART = 4  # that `together` is asked about in training


@dataclass(frozen=True)
class Questions:
    """The answers to prefix `i` are the `items` of the entries whose `rows` are `i`."""

    prefixes: Prefixes
    blind: Flags | None  # whose types and times are withheld
    rows: Indices  # rises
    items: Indices
    worth: Floats

    def __getitem__(self, rows: slice) -> Self:
        first, last, _ = rows.indices(len(self.prefixes))
        entries = slice(*np.searchsorted(self.rows, [first, last]))
        blind = None if self.blind is None else self.blind[rows]
        return type(self)(
            self.prefixes[rows], blind, self.rows[entries] - first, self.items[entries], self.worth[entries]
        )


def ask(task: Task, fold: Sessions, answers: int, seed: int) -> Questions:
    """About so many `answers` at most."""
    return {"next": _next_items, "for_you": _returning_customers, "together": _rests_of_baskets}[task](
        fold, answers, seed
    )


def _next_items(fold: Sessions, answers: int, seed: int) -> Questions:
    if fold.timeline is None or fold.places is None:
        prefixes = _by_length(fold.examples().sample(answers, seed))
        return Questions(prefixes, None, np.arange(len(prefixes)), prefixes.targets, _worth(fold, prefixes.ends))
    random = np.random.default_rng(seed)
    prefixes = replace(fold, first_targets=np.ones_like(fold.first_targets)).examples()
    prefixes = prefixes[random.random(len(prefixes)) * prefixes.lengths < USUAL_LENGTH]
    # The lines of one order have no order, so each of the rest is as right as the next.
    times = fold.timeline.events.times[fold.places]
    is_last_of_time = np.diff(times, append=np.inf) != 0
    is_last_of_time[fold.offsets[1:] - 1] = True
    lasts = np.flatnonzero(is_last_of_time)

    def tied(asked: Prefixes) -> Indices:
        counts: Indices = lasts[np.searchsorted(lasts, asked.ends)] + 1 - asked.ends
        return counts

    prefixes = prefixes[random.permutation(len(prefixes))]
    prefixes = _by_length(prefixes[tied(prefixes).clip(max=MOST_ANSWERS["next"]).cumsum() <= answers])
    rows, places = _sampled(prefixes.ends, tied(prefixes), MOST_ANSWERS["next"], random)
    worth = _worth(fold, places) / tied(prefixes).clip(max=MOST_ANSWERS["next"])[rows]
    draws = random.random(len(prefixes))
    assert prefixes.context is not None
    prefixes = replace(prefixes, context=prefixes.context.anonymous(draws < BARE + ANONYMOUS))
    return Questions(prefixes, (draws < BARE) | (draws > 1 - UNTYPED), rows, fold.items[places], worth)


def _returning_customers(fold: Sessions, answers: int, seed: int) -> Questions:
    """Before a session's first event, all of its items are right."""
    openings = fold.openings()
    assert openings.context is not None
    sessions = np.flatnonzero(openings.context.has_history)
    return _whole_sessions(fold, sessions, openings[sessions], MOST_ANSWERS["for_you"], answers, seed)


def _rests_of_baskets(fold: Sessions, answers: int, seed: int) -> Questions:
    """Given a few of a basket's items, all others are right. Half the questions give one, as a product's page does."""
    baskets = replace(fold.baskets(), weights=None)
    random = np.random.default_rng(seed)
    sessions, ends = spans(baskets.offsets[:-1] + 1, baskets.lengths.clip(max=MOST_ANSWERS["together"]))
    lengths = np.minimum(random.geometric(0.5, len(ends)).clip(max=LONGEST_CART), ends - baskets.offsets[sessions])
    context = baskets.openings().context
    assert context is not None
    prefixes = Prefixes(
        baskets.items, ends - lengths, ends, context[sessions].anonymous(random.random(len(ends)) < BARE)
    )
    return _whole_sessions(baskets, sessions, prefixes, MOST_ANSWERS["together"], answers, seed)


def _whole_sessions(
    fold: Sessions, sessions: Indices, prefixes: Prefixes, most: int, answers: int, seed: int
) -> Questions:
    """Each prefix has the items of one of `sessions` as its answers, or a sample of the `most`."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(sessions))
    order = order[fold.lengths[sessions[order]].clip(max=most).cumsum() <= answers]
    rows, places = _sampled(fold.offsets[sessions[order]], fold.lengths[sessions[order]], most, random)
    return Questions(prefixes[order], None, rows, fold.items[places], _worth(fold, places))


def _sampled(starts: Indices, lengths: Indices, most: int, random: np.random.Generator) -> tuple[Indices, Indices]:
    """As `spans`, with at most so many of each range, from a random place on and round to its start."""
    rows, steps = spans(random.integers(lengths), lengths.clip(max=most))
    return rows, starts[rows] + steps % lengths[rows]


def _worth(fold: Sessions, places: Indices) -> Floats:
    return np.ones(len(places)) if fold.weights is None else fold.weights[places]


def _by_length(prefixes: Prefixes) -> Prefixes:
    """A chunk is padded to its longest session."""
    return prefixes[np.argsort(prefixes.lengths, kind="stable")]
