"""Whether a newly trained model, the challenger, may take the place of the published one, the incumbent."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import rows_in
from windowshop.models.data.sessions import Floats, Indices, Sessions
from windowshop.models.evaluation.metrics import SELECTION_METRIC, gains, target_ranks
from windowshop.models.evaluation.popularity import popularity_ranks
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import ModelSettings
from windowshop.models.trial import Split
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import read_catalogue
from windowshop.pipelines.steps.models.comparison import resample, stored_ranks, validation_score
from windowshop.pipelines.steps.models.holdout import lost_share, new_sessions
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.models.training import Trained
from windowshop.pipelines.steps.models.trials import (
    Trials,
    ensure_trials,
    read_split,
    stored_trial,
)
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.registry import Comparison, version_of

POPULARITY = "popularity"
POPULARITY_MODEL = "spop"
VALIDATION = "validation"
NEW = "new"
FEWEST_SESSIONS = 30
MOST_SESSIONS = 10_000  # of the new ones, to judge by
# As shares of the incumbent's figure. Two seeds differ by the first; the second is not risked on thin evidence.
NEGLIGIBLE_LOSS = 0.01
LARGE_LOSS = 0.1
MOST_LOST = 0.1  # of the incumbent's sessions, from the end of the log; a changed filter takes far fewer


@dataclass(frozen=True)
class Incumbent:
    """Without its weights, which would take their memory from the models that are trained to judge by."""

    folder: Path  # with the present catalogue
    settings: ModelSettings
    record: ModelRecord
    beat_popularity_clearly: bool  # when it was published


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    comparisons: list[Comparison]


def judge(data: Dataset, challenger: Trained, incumbent: Incumbent | None) -> Verdict:
    name = challenger.name
    split = read_split(data)
    trials = ensure_trials(data, data.models[name], name)
    popularity = [_with_popularity(split, trials)]
    if incumbent is None:
        reason = "It is the best on validation, and no other model was being served."
        if shortfall := _short_of_popularity(name, popularity, clearly=False):
            reason += f" {shortfall} Supply more events, or add {POPULARITY_MODEL} to `models`."
        return Verdict(True, reason, popularity)
    table = read_table(data.layout.table("sessions"))
    rows = new_sessions(table, split.catalogue.ids, incumbent.folder)
    if len(rows) >= FEWEST_SESSIONS and len(table) >= 2 * FEWEST_SESSIONS:
        direct, newer = _on_holdout(data, challenger, incumbent, table, rows, repeats=split.repeats)
        popularity.append(newer)
    else:
        direct = _with_its_trials(data, challenger.record, incumbent, split, trials)
    # A thin shop's models never beat popularity beyond doubt. Where they used to, the data has gone bad,
    # unless tastes have changed and left the incumbent clearly behind.
    fault = _short_of_popularity(name, popularity, clearly=incumbent.beat_popularity_clearly and direct.low <= 0)
    if direct.high < -NEGLIGIBLE_LOSS * direct.theirs or direct.ours < (1 - LARGE_LOSS) * direct.theirs:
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


def _on_holdout(
    data: Dataset, challenger: Trained, incumbent: Incumbent, table: pa.Table, rows: Indices, *, repeats: bool
) -> tuple[Comparison, Comparison]:
    """With the incumbent and with popularity, on the later of the new sessions.

    The challenger has trained on these, and its trial's model is older than the incumbent. So a proxy model is fitted
    on all before them, which has some of the challenger's lead in time and none of the answers.
    """
    judged = rows[-np.clip(min(len(rows) // 2, len(table) // 10), FEWEST_SESSIONS, MOST_SESSIONS) :]
    order = np.argsort(table["time"].to_numpy(), kind="stable")
    earlier = Sessions.from_arrow(table.take(order[: max(1, np.flatnonzero(order == judged[0])[0])]))
    holdout = Sessions.from_arrow(table.take(judged))
    catalogue = read_catalogue(data, current_prices=True)
    examples = holdout.examples()
    sessions = np.searchsorted(holdout.offsets, examples.starts)

    proxy = create(data.models[challenger.name], catalogue, repeats=repeats, seed=data.run.seed)
    proxy.fit(earlier, epochs=challenger.record.epochs)
    ours = [target_ranks(proxy, examples)]
    del proxy
    served = SavedModel.load(incumbent.folder).recommender
    theirs = target_ranks(served, replace(examples, items=rows_in(served.catalogue, catalogue.ids)[examples.items]))
    popular = popularity_ranks(earlier, examples, catalogue.offered, repeats=repeats)
    return _paired(version_of(incumbent.folder), ours, [theirs], sessions), _paired(
        POPULARITY, ours, [popular], sessions
    )


def _with_its_trials(
    data: Dataset, record: ModelRecord, incumbent: Incumbent, split: Split, trials: Trials
) -> Comparison:
    """With the incumbent's trial if that was of the same examples, or else with its settings tried on these."""
    rival = version_of(incumbent.folder)
    theirs = [stored_trial(data, str(incumbent.record.trial))]
    if _examples(incumbent.record) != _examples(record) or not theirs[0].is_tested:
        rival = f"the settings of {rival}"
        theirs = ensure_trials(data, incumbent.settings, rival)
    return _on_validation(rival, split, trials, validation_score(theirs), stored_ranks(theirs))


def _examples(record: ModelRecord) -> object:
    """What decides the examples that its trial was scored on."""
    return record.data and record.config and (record.data.snapshot, *map(record.config.get, ("hide_items", "repeats")))


def _with_popularity(split: Split, trials: Trials) -> Comparison:
    validation, test = (
        popularity_ranks(split.train, examples, split.catalogue.offered, repeats=split.repeats)
        for examples in (split.compared_on, split.test.examples())
    )
    return _on_validation(POPULARITY, split, trials, float(gains(validation, SELECTION_METRIC).mean()), [test])


def _on_validation(rival: str, split: Split, trials: Trials, theirs: float, their_ranks: list[Floats]) -> Comparison:
    """The test figures choose nothing. Only the spread of a lead is taken from the ranks that trials keep."""
    sessions = trials[0].ranks["session"].to_numpy()
    test = _paired(rival, stored_ranks(trials), their_ranks, sessions)
    ours = validation_score(trials)
    scale = (len(sessions) / trials[0].record.validation["examples"]) ** 0.5
    low, high = (ours - theirs + scale * (limit - (test.ours - test.theirs)) for limit in (test.low, test.high))
    return Comparison(rival, VALIDATION, len(split.validation), ours, theirs, low, high, SELECTION_METRIC)


def _paired(rival: str, ours: list[Floats], theirs: list[Floats], sessions: Indices) -> Comparison:
    found = resample({"": ours, rival: theirs}, sessions, SELECTION_METRIC)
    lead = found.difference("", rival)
    figures = found.interval("").value, found.interval(rival).value
    return Comparison(rival, NEW, found.sessions, *figures, lead.low, lead.high, SELECTION_METRIC)
