"""The gate: a model and its catalogue go live only if they do no worse than what is live.

Both are loaded from their folders and asked as a shop would ask them, on sessions that neither was trained on.
Products are compared and not their IDs: each is named as the challenger's catalogue names it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Floats, Indices
from windowshop.models.data.succession import predecessors, renamed
from windowshop.models.evaluation.metrics import CUTOFFS, SELECTION_METRIC, gains
from windowshop.models.filters import Filters
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.steps.models.comparison import resample
from windowshop.pipelines.steps.models.export import Days, Traffic, available, day_numbers, model_listing
from windowshop.pipelines.steps.models.holdout import Reading, new_sessions, trusted_sessions
from windowshop.storage.store.history import Comparison, version_of

TRUSTED = "trusted"  # the sessions that the live model was accepted on
NEW = "new"
POPULARITY = "popularity"
TOLERANCE = 0.03  # of the live model's figure; two seeds of one model differ by about as much
LARGE_LOSS = 0.2  # likewise; it is not risked even where the sessions are too few to be sure of it
TARGETS_PER_SESSION = 10  # the last ones, so that a long session decides no more than others
DAYS_TO_OVERRULE = 7


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    comparisons: list[Comparison] = field(default_factory=list)


@dataclass(frozen=True)
class _Examples:
    on: str
    prefixes: list[list[str]]
    targets: list[str]
    sessions: Indices
    days: Indices


class _Contestant:
    """A model that is asked, and answers, in the IDs of the `products`, of which it may offer the `common` ones."""

    def __init__(self, folder: Path, products: Catalogue, common: set[str]) -> None:
        self._model = SavedModel.load(folder)
        own = self._model.recommender.catalogue
        rows = predecessors(own, products, self._model.counts).tolist()
        self._own_ids = {item: own.ids[row] for item, row in zip(products.ids, rows, strict=True) if row >= 0}
        new_ids = renamed(own, products)
        self._products = [new_ids.get(item, item) for item in own.ids]  # by its own rows
        self._filters = Filters(exclude=frozenset(one for one in available(own) if new_ids.get(one, one) not in common))

    def recommend(self, prefixes: list[list[str]], k: int = max(CUTOFFS)) -> list[list[str]]:
        sessions = [[self._own_ids.get(item, item) for item in prefix] for prefix in prefixes]
        rows = self._model.listing.rows
        lists = self._model.recommend_each(sessions, k, filters=self._filters)
        return [[self._products[rows[item]] for item in items] for items in lists]


def judge(challenger: Path, live: Path) -> Verdict:
    """`challenger` is a new model, or the live one with a new catalogue."""
    reading = Reading.of(challenger)
    products = reading.catalogue
    then = model_listing(live)
    # Which products are offered is for the export check to judge. Here both choose among the same ones.
    common = available(then, renamed(then, products)) & available(products)
    sessions = {TRUSTED: trusted_sessions(live, challenger, reading), NEW: new_sessions(live, challenger, reading)}
    parts = [part for on, table in sessions.items() if (part := _examples(on, table, common)).targets]
    if not parts:
        return Verdict(True, "It is the best on validation. There are no held-out sessions to compare it on.")
    # Each model is freed before the next is loaded.
    theirs = _ranks(_Contestant(live, products, common), parts)
    ours = _ranks(_Contestant(challenger, products, common), parts)
    rival = version_of(live)
    found = {part.on: _compared(rival, part, ours[part.on], theirs[part.on]) for part in parts}
    comparisons = list(found.values())
    if not (worse := list(filter(_is_worse, comparisons))):
        return Verdict(True, f"It is no worse than {comparisons[0]}.", comparisons)
    if len(found) == 2 and found[NEW].low > 0 and _leads_on_most_days(parts[-1], ours[NEW], theirs[NEW]):
        days = Traffic.accepted(live).days, Traffic.accepted(challenger).days
        if _old_shoppers_have_gone(found[TRUSTED], found[NEW], *days, set(parts[-1].days.tolist())):
            return Verdict(True, f"Shoppers have changed, and it beats {found[NEW]}.", comparisons)
    return Verdict(False, f"It is worse than {worse[0]}.", comparisons)


def judge_first(challenger: Path) -> Verdict:
    """With nothing live, any model is better than none. Best sellers only show what it is worth."""
    reason = "It is the best on validation, and no other model was being served."
    reading = Reading.of(challenger)
    offered = available(reading.catalogue)
    part = _examples(NEW, reading.own_sessions(challenger), offered)
    if not part.targets:
        return Verdict(True, reason)
    model = _Contestant(challenger, reading.catalogue, offered)
    [best_sellers] = model.recommend([[]], 2 * max(CUTOFFS))
    popular = [[item for item in best_sellers if reading.repeats or item not in prefix] for prefix in part.prefixes]
    ours = _places(model.recommend(part.prefixes), part.targets)
    found = _compared(POPULARITY, part, ours, _places(popular, part.targets))
    if found.ours < found.theirs:
        reason += f" It does not beat {found}. Supply more events, or add spop to `models`."
    return Verdict(True, reason, [found])


def _is_worse(found: Comparison) -> bool:
    beyond_doubt = found.high < -TOLERANCE * found.theirs
    return beyond_doubt or (found.on == TRUSTED and found.ours < (1 - LARGE_LOSS) * found.theirs)


def _leads_on_most_days(part: _Examples, ours: Floats, theirs: Floats) -> bool:
    days = np.unique(part.days, return_inverse=True)[1]
    return bool(np.median(np.bincount(days, gains(ours, SELECTION_METRIC) - gains(theirs, SELECTION_METRIC))) > 0)


def _old_shoppers_have_gone(trusted: Comparison, new: Comparison, then: Days, now: Days, new_days: set[int]) -> bool:
    """A crawler comes on top of the shoppers, so the live model still serves as many of them a day as it did."""
    if len(now.keys() - then.keys()) < DAYS_TO_OVERRULE or not then:
        return False
    return new.theirs * fmean(now[day] for day in new_days) < trusted.ours * median(then.values())


def _examples(on: str, table: pa.Table, offered: set[str]) -> _Examples:
    sessions = table["items"].to_pylist()
    places = [
        (row, place)
        for row, items in enumerate(sessions)
        for place in range(max(1, len(items) - TARGETS_PER_SESSION), len(items))
        if items[place] in offered
    ]
    rows = np.array([row for row, _ in places], dtype=np.int64)
    prefixes = [sessions[row][:place] for row, place in places]
    return _Examples(
        on, prefixes, [sessions[row][place] for row, place in places], rows, day_numbers(table["time"])[rows]
    )


def _ranks(model: _Contestant, parts: list[_Examples]) -> dict[str, Floats]:
    return {part.on: _places(model.recommend(part.prefixes), part.targets) for part in parts}


def _places(lists: Sequence[list[str]], targets: list[str]) -> Floats:
    pairs = zip(lists, targets, strict=True)
    return np.array([items.index(target) + 1 if target in items else np.inf for items, target in pairs])


def _compared(rival: str, part: _Examples, ours: Floats, theirs: Floats) -> Comparison:
    found = resample({"": [ours], rival: [theirs]}, pa.table({"session": part.sessions}), SELECTION_METRIC)
    lead = found.difference("", rival)
    figures = found.interval("").value, found.interval(rival).value
    return Comparison(rival, part.on, found.sessions, *figures, lead.low, lead.high, SELECTION_METRIC)
