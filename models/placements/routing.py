"""Who answers for a placement, the model or a count, and with what reasons."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np

from windowshop.models.data.catalogue import rows_in
from windowshop.models.data.likeness import Likeness
from windowshop.models.data.masks import ByMask, narrowed
from windowshop.models.data.sessions import Flags, Indices, Prefixes
from windowshop.models.data.timeline import PURCHASE, UNKNOWN
from windowshop.models.errors import ModelError
from windowshop.models.placements.baselines import Top, best_sellers, co_purchase, nothing, own_most_bought, top_of
from windowshop.models.placements.explanations import Evidence, Kind
from windowshop.models.placements.sales import OFTEN, Sales
from windowshop.models.placements.similar import Similar
from windowshop.models.query import Placement
from windowshop.models.recommenders.base import Recommender

Route = Literal[Placement, "for_you"]
PLACEMENTS = get_args(Placement)


class Placements:
    def __init__(self, recommender: Recommender[Any], sales: Sales) -> None:
        self.recommender = recommender
        self._counted = sales
        self._offered = ByMask(partial(narrowed, recommender.catalogue.offered))

    @cached_property
    def products(self) -> Indices:
        """The row that serves each item. It is another where products have merged since the training."""
        catalogue = self.recommender.catalogue
        return rows_in(catalogue, catalogue.ids) if "aliases" in catalogue.listing else np.arange(len(catalogue))

    @cached_property
    def sales(self) -> Sales:
        return self._counted.grown(len(self.products)).merged(self.products)

    def top(self, placement: Placement, prefixes: Prefixes, k: int, allowed: Flags | None = None) -> Top:
        """As `Recommender.top`. An empty prefix gets what is for its customer, or else what is trending."""
        routes = list(_routes(placement, prefixes))
        if len(routes) == 1:
            return self._top(routes[0][0], prefixes, k, allowed)
        items, scores = nothing(len(prefixes), min(k, len(self.recommender.catalogue)))
        for route, rows in routes:
            items[rows], scores[rows] = self._top(route, prefixes[rows], k, allowed)
        return items, scores

    def reasons(self, placement: Placement, prefixes: Prefixes, items: Indices) -> list[list[list[Evidence]]]:
        """For each prefix and each of its `items` (prefixes, k): one reason or more, the strongest first."""
        found: dict[int, list[list[Evidence]]] = {}
        for route, rows in _routes(placement, prefixes):
            places = np.arange(len(prefixes))[rows].tolist()
            found.update(zip(places, self._reasons(route, prefixes[rows], items[rows]), strict=True))
        return [found[row] for row in range(len(prefixes))]

    @cached_property
    def _similar(self) -> Similar:
        return Similar(self.recommender.catalogue, self.sales)

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self.recommender.catalogue)

    def _top(self, route: Route, prefixes: Prefixes, k: int, allowed: Flags | None) -> Top:
        model = self.recommender
        if route == "next":
            return model.top(prefixes, k, allowed)
        if (route == "for_you" or route == "together") and route in model.learned_tasks:
            return model.top_for(route, prefixes, k, allowed)
        allowed = self._offered(allowed)
        if route == "for_you":
            return own_most_bought(self.sales, prefixes, k, allowed)
        if route == "together":
            return co_purchase(self.sales, prefixes, k, allowed, last=self._likeness.look_alikes)
        if route == "similar":
            return top_of(self._similar.score, len(allowed), prefixes, k, allowed, repeats=model.repeats)
        return best_sellers(self.sales, prefixes, k, allowed, repeats=model.repeats)

    def _reasons(self, route: Route, prefixes: Prefixes, items: Indices) -> list[Any]:
        model = self.recommender
        if route == "next":
            return model.reasons(prefixes, items)
        if (route == "for_you" or route == "together") and route in model.learned_tasks:
            return model.reasons(prefixes, items, route)
        return [
            [
                found or self._how_it_sells(item)
                for found, item in zip(self._evidence(route, prefix, row), row.tolist(), strict=True)
            ]
            for prefix, row in zip(prefixes.chunks(1), items, strict=True)
        ]

    def _evidence(self, route: Route, prefix: Prefixes, items: Indices) -> list[list[Evidence]]:
        """What ties each of `items` to one shopper. There may be nothing."""
        found: dict[int, Evidence] = {}
        own = prefix.entries()[1]
        if route == "similar":
            return self._similar.evidence(int(own[-1]), items)
        if route == "for_you" and prefix.context is not None:
            _, events, _ = prefix.context.known()
            found |= dict.fromkeys(events.items[events.types == UNKNOWN].tolist(), ("viewed_before", None))
            found |= dict.fromkeys(events.items[events.types == PURCHASE].tolist(), ("bought_before", None))
        if route == "together":
            often: Kind = "bought_with" if self.sales.has_purchases else "often_with"
            owners, partners, counts = self.sales.bought_with.of(own)
            shown = np.flatnonzero(np.isin(partners, items))
            for at in shown[np.argsort(counts[shown], kind="stable")].tolist():  # the strongest stays
                found[int(partners[at])] = often if counts[at] >= OFTEN else "chosen_with", int(own[owners[at]])
        return [[found[item]] if item in found else [] for item in items.tolist()]

    def _how_it_sells(self, item: int) -> list[Evidence]:
        holds: dict[Kind, Flags] = {"popular": self.sales.is_popular, "trending": self.sales.is_rising}
        return [(kind, None) for kind in holds if holds[kind][item]] or [("also_offered", None)]


def check_placement(placement: str) -> None:
    if placement not in PLACEMENTS:
        raise ModelError(f"The placement must be one of {', '.join(PLACEMENTS)}.")


def _routes(placement: Placement, prefixes: Prefixes) -> Iterator[tuple[Route, Flags | slice]]:
    check_placement(placement)
    has_items = prefixes.ends > prefixes.starts
    if len(has_items) and (placement == "trending" or np.count_nonzero(has_items) == len(has_items)):
        yield placement, slice(None)
        return
    is_known = ~has_items & (prefixes.context is not None and prefixes.context.has_history)
    routes: dict[Route, Flags] = {"trending": ~has_items & ~is_known, "for_you": is_known}
    if has_items.any():
        routes[placement] = has_items
    yield from ((route, rows) for route, rows in routes.items() if rows.any())
