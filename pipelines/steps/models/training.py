"""Fit, select, test and refit."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from windowshop.models.data.sessions import Sessions
from windowshop.models.evaluation.metrics import SELECTION_METRIC, gains
from windowshop.models.saved_model import SavedModel, describe, is_whole
from windowshop.models.statistics import Resampled
from windowshop.models.trial import Trial, run_trial
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import feature_facts, fit_coding, read_catalogue
from windowshop.pipelines.steps.features.provenance import provenance
from windowshop.pipelines.steps.ingest import read_items
from windowshop.pipelines.steps.models import holdout as novelty
from windowshop.pipelines.steps.models.refresh import keep_coding, refreshed
from windowshop.pipelines.steps.models.trials import read_split, stored_trial, trial_key
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_json
from windowshop.storage.store.registry import version_of
from windowshop.storage.store.step_cache import recall

HEADLINE_METRIC = "hit@20"


@dataclass(frozen=True)
class Trained:
    folder: Path
    reused: bool = True

    @property
    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = describe(self.folder)["record"]
        return record


def train(data: Dataset, name: str) -> Trained:
    """Make the current folder of a model. One that was trained on these sessions only takes in the catalogue."""
    registry, folder = data.registry, _folder(data, name)
    with registry.lock():
        reused = any(refreshed(data, found) for found in registry.folders(version_of(folder)))
    if not reused:
        _fit(data, name, folder)
    registry.make_current(folder)
    return Trained(folder, reused)


def is_trained(data: Dataset, name: str) -> bool:
    """Whether the model exists for the present sessions, and for the features as they were last made."""
    try:
        return any(map(is_whole, data.registry.folders(version_of(_folder(data, name)))))
    except DataError:
        return False


def compare(data: Dataset) -> dict[str, Trained]:
    """The configured models, best on validation first. All must come from the present split."""
    trained = {name: Trained(_folder(data, name)) for name in data.models}
    if stale := [name for name, model in trained.items() if not is_whole(model.folder)]:
        raise DataError(f"Not trained on the present data and settings: {', '.join(stale)}. Materialise that first.")
    return dict(sorted(trained.items(), key=lambda pair: -pair[1].record["validation"][SELECTION_METRIC]))


def write_comparison(data: Dataset) -> dict[str, dict[str, Any]]:
    records = {name: model.record for name, model in compare(data).items()}
    write_json({"models": records}, data.layout.report("evaluation"))
    return records


def _folder(data: Dataset, name: str) -> Path:
    """Named by all that the model's training depends on, and by the catalogue that it serves."""
    key = trial_key(data, data.models[name], data.run.seed)
    return data.registry.version(name, key, feature_facts(data)["catalogue"])


def _fit(data: Dataset, name: str, folder: Path) -> None:
    settings, split, table = data.models[name], read_split(data), read_table(data.layout.table("sessions"))
    trial, key = run_trial(settings, split, data.run.seed), trial_key(data, settings, data.run.seed)
    stored_trial(data, key).write(trial)
    facts, until = recall(data.layout, "sessions"), pc.max(table["time"]).as_py()
    record = {"dataset": data.name, "protocol": facts["protocol"], "split": facts["hash"], "trial": key} | trial.record
    record |= {"interval": _interval(trial), "until": until and until.isoformat()}
    record |= provenance(data, name, feature_facts(data))
    # A published split's test file is never trained on, so its tested model is served, unless it lacks hidden items.
    table = table.filter(pc.not_equal(table["part"], "test")) if split.published else table
    served, everything, current_prices = trial.model, Sessions.from_arrow(table), not split.published
    if data.run.hide_items or not split.published:
        started = time.perf_counter()
        served = served.refitted(everything, read_catalogue(data, current_prices=current_prices), trial.training)
        record["refit_seconds"] = time.perf_counter() - started
    with data.registry.adding(folder) as draft:
        SavedModel(name, served, everything.counts(len(split.catalogue)), record).save(draft)
        keep_coding(data, fit_coding(data, read_items(data), current_prices=current_prices), draft)
        if until:
            novelty.mark(table, split.catalogue.ids, draft)


def _interval(trial: Trial) -> dict[str, Any]:
    ranks, sessions = (trial.ranks[column].to_numpy() for column in ("rank", "session"))
    found = Resampled({"": [gains(ranks, HEADLINE_METRIC)]}, sessions)
    return {"metric": HEADLINE_METRIC, "sessions": found.sessions} | asdict(found.interval(""))
