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
MOST_ANSWERS = {"for_you": 30, "together": 6}  # of one question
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
    prefixes = fold.examples().sample(answers, seed)
    prefixes = prefixes[np.argsort(prefixes.lengths, kind="stable")]  # a chunk is padded to its longest session
    blind = None
    if prefixes.context:
        draws = np.random.default_rng(seed).random(len(prefixes))
        prefixes = replace(prefixes, context=prefixes.context.anonymous(draws < BARE + ANONYMOUS))
        blind = (draws < BARE) | (draws > 1 - UNTYPED)
    worth = np.ones(len(prefixes)) if prefixes.weights is None else prefixes.weights
    return Questions(prefixes, blind, np.arange(len(prefixes)), prefixes.targets, worth)


def _returning_customers(fold: Sessions, answers: int, seed: int) -> Questions:
    """Before a session's first event, all of its items are right."""
    openings = fold.openings()
    assert openings.context
    sessions = np.flatnonzero(openings.context.has_history)
    return _whole_sessions(fold, sessions, openings[sessions], MOST_ANSWERS["for_you"], answers, seed)


def _rests_of_baskets(fold: Sessions, answers: int, seed: int) -> Questions:
    """Given a few of a basket's items, all others are right. Half the questions give one, as a product's page does."""
    baskets = replace(fold.baskets(), weights=None)
    random = np.random.default_rng(seed)
    sessions, ends = spans(baskets.offsets[:-1] + 1, baskets.lengths.clip(max=MOST_ANSWERS["together"]))
    lengths = np.minimum(random.geometric(0.5, len(ends)).clip(max=LONGEST_CART), ends - baskets.offsets[sessions])
    prefixes = Prefixes(baskets.items, ends - lengths, ends)
    return _whole_sessions(baskets, sessions, prefixes, MOST_ANSWERS["together"], answers, seed)


def _whole_sessions(
    fold: Sessions, sessions: Indices, prefixes: Prefixes, most: int, answers: int, seed: int
) -> Questions:
    """Each prefix has the items of one of `sessions` as its answers, or a sample of about the `most`."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(sessions))
    order = order[fold.lengths[sessions[order]].clip(max=most).cumsum() <= answers]
    lengths = fold.lengths[sessions[order]]
    rows, places = spans(fold.offsets[sessions[order]], lengths)
    worth = np.ones(len(places)) if fold.weights is None else fold.weights[places]
    kept = random.random(len(rows)) * lengths[rows] < most
    return Questions(prefixes[order], None, rows[kept], fold.items[places[kept]], worth[kept])
