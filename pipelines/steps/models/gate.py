"""Whether a newly trained model, the challenger, may take the place of the published one, the incumbent."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from windowshop.models.data.following import rows_in
from windowshop.models.data.sessions import Floats, Indices, Sessions
from windowshop.models.evaluation.metrics import SELECTION_METRIC, gains, target_ranks
from windowshop.models.evaluation.popularity import popularity_ranks
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import ModelSettings
from windowshop.models.statistics import Resampled
from windowshop.models.trial import Split
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import read_catalogue
from windowshop.pipelines.steps.models.holdout import lost_share, new_sessions
from windowshop.pipelines.steps.models.trials import StoredTrial, ensure_trial, read_split, stored_trial
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.registry import version_of

POPULARITY, POPULARITY_MODEL = "popularity", "spop"
VALIDATION, NEW = "validation", "new"
FEWEST_SESSIONS, MOST_SESSIONS = 30, 10_000  # of the new ones, to judge by
# As shares of the incumbent's figure. Two seeds differ by the first; the second is not risked on thin evidence.
NEGLIGIBLE_LOSS, LARGE_LOSS = 0.01, 0.1
MOST_LOST = 0.1  # of the incumbent's sessions, from the end of the log; a changed filter takes far fewer


@dataclass(frozen=True)
class Comparison:
    """The challenger's figure and a rival's on the same sessions, with the 95% limits of its lead."""

    rival: str
    on: str
    sessions: int
    ours: float
    theirs: float
    low: float
    high: float
    metric: str = SELECTION_METRIC

    @property
    def is_worse(self) -> bool:
        return self.high < -NEGLIGIBLE_LOSS * self.theirs or self.ours < (1 - LARGE_LOSS) * self.theirs

    def __str__(self) -> str:
        figures = f"{self.metric} {self.ours:.2%} against {self.theirs:.2%}"
        return f"{self.rival} ({figures} on {self.sessions:,} {self.on} sessions)"


@dataclass(frozen=True)
class Incumbent:
    """Without its weights, which would take their memory from the models that are trained to judge by."""

    folder: Path  # with the present catalogue
    settings: ModelSettings
    record: dict[str, Any]
    beat_popularity_clearly: bool  # when it was published


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    comparisons: list[Comparison]


def judge(data: Dataset, name: str, record: dict[str, Any], incumbent: Incumbent | None) -> Verdict:
    split, trial = read_split(data), ensure_trial(data, data.models[name], data.run.seed)
    popularity = [_with_popularity(split, trial)]
    if incumbent is None:
        reason = "It is the best on validation, and no other model was being served."
        if shortfall := _short_of_popularity(name, popularity, clearly=False):
            reason += f" {shortfall} Supply more events, or add {POPULARITY_MODEL} to `models`."
        return Verdict(True, reason, popularity)

    table = read_table(data.layout.table("sessions"))
    rows = new_sessions(table, split.catalogue.ids, incumbent.folder)
    if len(rows) >= FEWEST_SESSIONS and len(table) >= 2 * FEWEST_SESSIONS:
        direct, newer = _on_new_sessions(data, name, record, incumbent, table, rows, repeats=split.repeats)
        popularity.append(newer)
    else:
        direct = _with_its_trial(data, record, incumbent, split, trial, popularity[0])
    # A thin shop's models never beat popularity beyond doubt. Where they used to, the data has gone bad,
    # unless tastes have changed and left the incumbent clearly behind.
    fault = _short_of_popularity(name, popularity, clearly=incumbent.beat_popularity_clearly and direct.low <= 0)
    if direct.is_worse:
        fault = f"It is worse than {direct}. {fault}".strip()
    if lost_share(table, incumbent.folder) > MOST_LOST:  # unchanged settings then only tie with themselves
        early = f"Its events end well before those of {version_of(incumbent.folder)}, as when an export is cut short."
        fault = f"{early} {fault}".strip()
    return Verdict(
        not fault, fault or f"It is the best on validation, and no worse than {direct}.", [*popularity, direct]
    )


def _short_of_popularity(name: str, comparisons: list[Comparison], *, clearly: bool) -> str:
    """Why it does not beat popularity, if so. The last of the `comparisons` is on the newest sessions."""
    if name == POPULARITY_MODEL:  # it cannot beat itself
        return ""
    if comparisons[-1].ours <= comparisons[-1].theirs:
        return f"It does not beat {comparisons[-1]}."
    if clearly and all(found.low <= 0 for found in comparisons):
        return f"It does not beat {comparisons[-1]} beyond doubt, as the published model did."
    return ""


def _on_new_sessions(
    data: Dataset,
    name: str,
    record: dict[str, Any],
    incumbent: Incumbent,
    table: pa.Table,
    rows: Indices,
    *,
    repeats: bool,
) -> tuple[Comparison, Comparison]:
    """With the incumbent and with popularity, on the later of the new sessions.

    The challenger has trained on these, and its trial's model is older than the incumbent. So a stand-in is fitted
    on all before them, which has some of the challenger's lead in time and none of the answers.
    """
    judged = rows[-np.clip(min(len(rows) // 2, len(table) // 10), FEWEST_SESSIONS, MOST_SESSIONS) :]
    order = np.argsort(table["time"].to_numpy(), kind="stable")
    earlier = Sessions.from_arrow(table.take(order[: max(1, np.flatnonzero(order == judged[0])[0])]))
    held_out, catalogue = Sessions.from_arrow(table.take(judged)), read_catalogue(data, current_prices=True)
    stand_in = create(data.models[name], catalogue, repeats=repeats, seed=data.run.seed)
    stand_in.fit(earlier, epochs=record["epochs"])

    examples = held_out.examples()
    ours, sessions = target_ranks(stand_in, examples), np.searchsorted(held_out.offsets, examples.starts)
    del stand_in
    served = SavedModel.load(incumbent.folder).recommender
    theirs = target_ranks(served, replace(examples, items=rows_in(served.catalogue, catalogue.ids)[examples.items]))
    popular = popularity_ranks(earlier, examples, catalogue.offered, repeats=repeats)
    direct = _paired(version_of(incumbent.folder), ours, theirs, sessions)
    return direct, _paired(POPULARITY, ours, popular, sessions)


def _with_its_trial(
    data: Dataset,
    record: dict[str, Any],
    incumbent: Incumbent,
    split: Split,
    trial: StoredTrial,
    popularity: Comparison,
) -> Comparison:
    """With the incumbent's trial if that was of the same examples, or else with its settings tried on these."""
    old, rival = incumbent.record, version_of(incumbent.folder)
    if "data" in old:
        same = old["data"]["snapshot"] == record["data"]["snapshot"]
        same &= all(old["config"][key] == record["config"][key] for key in ("hide_items", "repeats"))
    else:
        same = old["split"] == record["split"] and not data.run.hide_items
    if not same:
        theirs = ensure_trial(data, incumbent.settings, data.run.seed)
        old, rival = theirs.record, f"the settings of {rival}"
    elif "trial" not in old or not (theirs := stored_trial(data, old["trial"])).exists:
        # Without its ranks, the doubt is taken to be that of the comparison with popularity.
        figure = old["validation"][SELECTION_METRIC]
        shift = popularity.theirs - figure
        return replace(popularity, rival=rival, theirs=figure, low=popularity.low + shift, high=popularity.high + shift)
    return _on_validation(rival, split, trial, old["validation"][SELECTION_METRIC], theirs.ranks["rank"].to_numpy())


def _with_popularity(split: Split, trial: StoredTrial) -> Comparison:
    validation, test = (
        popularity_ranks(split.train, examples, split.catalogue.offered, repeats=split.repeats)
        for examples in (split.compared_on, split.test.examples())
    )
    return _on_validation(POPULARITY, split, trial, float(gains(validation, SELECTION_METRIC).mean()), test)


def _on_validation(rival: str, split: Split, trial: StoredTrial, theirs: float, their_ranks: Floats) -> Comparison:
    """The test figures choose nothing. Only the spread of a lead is taken from the ranks that trials keep."""
    ranks, validation = trial.ranks, trial.record["validation"]
    test = _paired(rival, ranks["rank"].to_numpy(), their_ranks, ranks["session"].to_numpy())
    ours, scale = validation[SELECTION_METRIC], (len(ranks) / validation["examples"]) ** 0.5
    low, high = (ours - theirs + scale * (limit - (test.ours - test.theirs)) for limit in (test.low, test.high))
    return Comparison(rival, VALIDATION, len(split.validation), ours, theirs, low, high)


def _paired(rival: str, ours: Floats, theirs: Floats, sessions: Indices) -> Comparison:
    found = Resampled({"": [gains(ours, SELECTION_METRIC)], rival: [gains(theirs, SELECTION_METRIC)]}, sessions)
    lead = found.difference("", rival)
    return Comparison(
        rival, NEW, found.sessions, found.interval("").value, found.interval(rival).value, lead.low, lead.high
    )
