"""The gate: a model and its catalogue go live only if they do no worse than what is live.

Both are loaded from their folders and asked as a shop would ask them, on sessions that neither was trained on.
Products are compared and not their IDs: each is named as the challenger's catalogue names it.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Floats
from windowshop.models.data.succession import predecessors, renamed
from windowshop.models.evaluation.metrics import CUTOFFS, SELECTION_METRIC, gains
from windowshop.models.filters import Filters
from windowshop.models.query import Placement
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.steps.models.comparison import resample
from windowshop.pipelines.steps.models.gate.export import Days, Traffic, available, model_listing
from windowshop.pipelines.steps.models.gate.holdout import Reading, new_sessions, trusted_sessions
from windowshop.pipelines.steps.models.gate.replay import Examples
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.storage.store.history import Comparison, version_of

TRUSTED = "trusted"  # the sessions that the live model was accepted on
NEW = "new"
POPULARITY = "popularity"
TOLERANCE = 0.03  # of the live model's figure; two seeds of one model differ by about as much
LARGE_LOSS = 0.2  # likewise; it is not risked even where the sessions are too few to be sure of it
DAYS_TO_OVERRULE = 7


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    comparisons: list[Comparison] = field(default_factory=list)


class _Contestant:
    """A model that is asked, and answers, in the IDs of the `products`, of which it may offer the `common` ones."""

    def __init__(self, folder: Path, products: Catalogue, common: set[str]) -> None:
        self._model = SavedModel.load(folder).without_rules()
        own = self._model.recommender.catalogue
        rows = predecessors(own, products, self._model.counts).tolist()
        self._own_ids = {item: own.ids[row] for item, row in zip(products.ids, rows, strict=True) if row >= 0}
        new_ids = renamed(own, products)
        self._products = np.array([new_ids.get(item, item) for item in own.ids], dtype=object)  # by its own rows
        others = frozenset(one for one in available(own) if new_ids.get(one, one) not in common)
        self._allowed = self._model.listing.allowed(Filters(exclude=others))

    def ranks(self, part: Examples, placement: Placement = "next") -> Floats:
        """Of each target in the model's own list, which no merchandising rule has changed."""
        rows = np.array([self._model.listing.rows.get(self._own_ids.get(item, item), -1) for item in part.ids])
        lists = []
        for prefixes in part.prefixes(rows):
            asked = prefixes if self._model.recommender.repeats else prefixes.without_repeats()
            lists.append(self._model.placements.top(placement, asked, max(CUTOFFS), self._allowed))
        items, scores = map(np.concatenate, zip(*lists, strict=True))
        found = (self._products[items] == np.array(part.targets, dtype=object)[:, None]) & np.isfinite(scores)
        return np.where(found.any(1), found.argmax(1) + 1, np.inf)


def judge(challenger: Path, live: Path) -> Verdict:
    """`challenger` is a new model, or the live one with a new catalogue."""
    reading = Reading.of(challenger)
    products = reading.catalogue
    then = model_listing(live)
    # Which products are offered is for the export check to judge. Here both choose among the same ones.
    common = available(then, renamed(then, products)) & available(products)
    objective = ModelRecord.of(challenger).objective
    parts = {
        TRUSTED: Examples.of(trusted_sessions(live, challenger, reading), live, products, common, objective),
        NEW: Examples.of(new_sessions(live, challenger, reading), challenger, products, common, objective),
    }
    parts = {on: part for on, part in parts.items() if part.targets}
    if not parts:
        return Verdict(True, "It is the best on validation. There are no held-out sessions to compare it on.")
    # Each model is freed before the next is loaded.
    theirs = _ranks(_Contestant(live, products, common), parts)
    ours = _ranks(_Contestant(challenger, products, common), parts)
    rival = version_of(live)
    found = {on: _compared(rival, on, part, ours[on], theirs[on]) for on, part in parts.items()}
    comparisons = list(found.values())
    if not (worse := list(filter(_is_worse, comparisons))):
        return Verdict(True, f"It is no worse than {comparisons[0]}.", comparisons)
    if len(found) == 2 and found[NEW].low > 0 and _leads_on_most_days(parts[NEW], ours[NEW], theirs[NEW]):
        days = Traffic.accepted(live).days, Traffic.accepted(challenger).days
        if _old_shoppers_have_gone(found[TRUSTED], found[NEW], *days, set(parts[NEW].days.tolist())):
            return Verdict(True, f"Shoppers have changed, and it beats {found[NEW]}.", comparisons)
    return Verdict(False, f"It is worse than {worse[0]}.", comparisons)


def judge_first(challenger: Path, configured: Collection[str]) -> Verdict:
    """With nothing live, any model is better than none. Best sellers only show what it is worth."""
    reason = "It is the best on validation, and no other model was being served."
    reading = Reading.of(challenger)
    offered = available(reading.catalogue)
    objective = ModelRecord.of(challenger).objective
    part = Examples.of(reading.own_sessions(challenger), challenger, reading.catalogue, offered, objective)
    if not part.targets:
        return Verdict(True, reason)
    model = _Contestant(challenger, reading.catalogue, offered)
    found = _compared(POPULARITY, NEW, part, model.ranks(part), model.ranks(part, "trending"))
    if found.ours < found.theirs:
        other_way = "" if "spop" in configured else ", or add spop to `models`"
        reason += f" It does not beat {found}. Supply more events{other_way}."
    return Verdict(True, reason, [found])


def _is_worse(found: Comparison) -> bool:
    beyond_doubt = found.high < -TOLERANCE * found.theirs
    return beyond_doubt or (found.on == TRUSTED and found.ours < (1 - LARGE_LOSS) * found.theirs)


def _leads_on_most_days(part: Examples, ours: Floats, theirs: Floats) -> bool:
    days = np.unique(part.days, return_inverse=True)[1]
    leads = gains(ours, SELECTION_METRIC) - gains(theirs, SELECTION_METRIC)
    return bool(np.median(np.bincount(days, leads * part.weights)) > 0)


def _old_shoppers_have_gone(trusted: Comparison, new: Comparison, then: Days, now: Days, new_days: set[int]) -> bool:
    """A crawler comes on top of the shoppers, so the live model still serves as many of them a day as it did."""
    if len(now.keys() - then.keys()) < DAYS_TO_OVERRULE or not then:
        return False
    return new.theirs * fmean(now[day] for day in new_days) < trusted.ours * median(then.values())


def _ranks(model: _Contestant, parts: dict[str, Examples]) -> dict[str, Floats]:
    return {on: model.ranks(part) for on, part in parts.items()}


def _compared(rival: str, on: str, part: Examples, ours: Floats, theirs: Floats) -> Comparison:
    examples = pa.table({"session": part.sessions, "weight": part.weights})
    found = resample({"": [ours], rival: [theirs]}, examples, SELECTION_METRIC)
    lead = found.difference("", rival)
    figures = found.interval("").value, found.interval(rival).value
    metric = SELECTION_METRIC if part.objective == "next" else f"{SELECTION_METRIC} for {part.objective}"
    return Comparison(rival, on, found.sessions, *figures, lead.low, lead.high, metric)
