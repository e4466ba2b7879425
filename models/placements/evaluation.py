"""Each placement on its own task, against what a shop would show without a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from windowshop.models.data.likeness import Likeness
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions
from windowshop.models.evaluation import tasks
from windowshop.models.evaluation.metrics import is_returning
from windowshop.models.placements.baselines import Top, best_sellers, co_purchase, nothing, own_most_bought
from windowshop.models.placements.routing import Placements, Route
from windowshop.models.placements.sales import Sales
from windowshop.models.recommenders.base import Recommender
from windowshop.models.statistics import Difference, Resampled

SAMPLE = 2000  # questions of each task

Shoppers = Literal["all", "new", "returning"]
Lists = Callable[[Prefixes, int, Flags], Top]  # the best `k` of the allowed items for each prefix


@dataclass(frozen=True)
class PlacementScore:
    """Figures are fractions. Those of `next` are weighted as its targets are."""

    placement: Route
    shoppers: Shoppers
    metric: str
    examples: int
    value: float
    baselines: dict[str, float]
    best_baseline: str
    lead: Difference  # over that one, paired by session or customer
    over_best_sellers: Difference | None = None  # likewise


def evaluate_placements(
    model: Recommender[Any], learned_from: Sessions, held_out: Sessions, *, sample: int = SAMPLE, seed: int = 0
) -> list[PlacementScore]:
    """The baselines count in the sessions that `model` learned from. A task without any question is left out.

    So are all where there is no timeline. Scores by kind of shopper come only where a task has both kinds.
    """
    if held_out.timeline is None or not len(held_out):
        return []
    sales = Sales.of(learned_from, len(model.catalogue))
    kinds = Likeness(model.catalogue).kinds
    top = Placements(model, sales).top
    for_next = partial(top, "next")
    lately = partial(best_sellers, sales, repeats=model.repeats)
    own = partial(own_most_bought, sales, repeats=model.repeats)
    with_basket = partial(co_purchase, sales)
    # The first list of each is its best sellers.
    contests: dict[Route, tuple[tasks.Task, dict[str, Lists]]] = {
        "next": (
            tasks.next_product(held_out),
            {"best sellers lately": lately, "own most-bought": own, "co-purchase": with_basket},
        ),
        "for_you": (tasks.customers_purchases(held_out), {"best sellers lately": lately, "own most-bought": own}),
        "together": (
            tasks.completing_baskets(held_out, kinds),
            {
                "best sellers lately": partial(best_sellers, sales),
                "co-purchase": with_basket,
                "co-purchase of other categories": _by_category(with_basket, kinds, same=False),
                "next": for_next,
                "next of other categories": _by_category(for_next, kinds, same=False),
            },
        ),
        "similar": (
            tasks.alternatives(held_out, kinds),
            {"the category's best sellers": _by_category(partial(best_sellers, sales), kinds, same=True)},
        ),
        "trending": (
            tasks.visits_purchases(held_out),
            {"all-time best sellers": partial(best_sellers, replace(sales, recent=sales.overall))},
        ),
    }
    scores: list[PlacementScore] = []
    for route, (whole, baselines) in contests.items():
        if len((task := whole.sample(sample, seed)).prefixes):
            lists = {"": for_next if route == "for_you" else partial(top, route)} | baselines
            offered = model.catalogue.offered
            gains = {name: task.gains(*ask(task.prefixes, task.k, offered)) for name, ask in lists.items()}
            scores += _scores(route, task, gains)
    return scores


def _by_category(lists: Lists, kinds: Indices, *, same: bool) -> Lists:
    """With a filter for each prefix: only its own categories, or only the others."""

    def filtered(prefixes: Prefixes, k: int, allowed: Flags) -> Top:
        rows, items, _ = prefixes.entries()
        present = np.zeros((len(prefixes), kinds.max() + 1), dtype=bool)
        present[rows, kinds[items]] = kinds[items] > 0
        filters, groups = np.unique(present, axis=0, return_inverse=True)
        best, scores = nothing(len(prefixes), min(k, len(kinds)))
        for group, categories in enumerate(filters):
            asked = groups.ravel() == group
            best[asked], scores[asked] = lists(prefixes[asked], k, allowed & (categories[kinds] == same))
        return best, scores

    return filtered


def _scores(route: Route, task: tasks.Task, gains: dict[str, Floats]) -> Iterator[PlacementScore]:
    """`gains` has the model's under the empty name."""
    returning = is_returning(task.prefixes)
    groups: dict[Shoppers, Flags] = {"returning" if route == "for_you" else "all": np.ones_like(returning)}
    if 0 < returning.sum() < len(returning):
        groups |= {"new": ~returning, "returning": returning}
    for shoppers, rows in groups.items():
        own = {name: [gained[rows]] for name, gained in gains.items()}
        found = Resampled(own, task.shoppers[rows], weights=task.prefixes[rows].weights)
        baselines = {name: float(means[0]) for name, means in found.by_seed.items()}
        value = baselines.pop("")
        best = max(baselines, key=baselines.__getitem__)
        lead = found.difference("", best)
        gain = found.difference("", next(iter(baselines)))
        yield PlacementScore(route, shoppers, task.metric, found.examples, value, baselines, best, lead, gain)
