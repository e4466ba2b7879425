"""From a trial to a saved model that is fit to serve, and the configured models side by side."""

import time
from dataclasses import asdict, dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from windowshop.models.data.sessions import Sessions
from windowshop.models.data.timeline import Timeline
from windowshop.models.histories import write_histories
from windowshop.models.model_folder import is_whole
from windowshop.models.placements import Sales
from windowshop.models.placements.evaluation import evaluate_placements
from windowshop.models.recommenders.base import Recommender
from windowshop.models.requests.dialect import Dialect
from windowshop.models.saved_model import SavedModel
from windowshop.models.trial import Selected, Trial, select
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features, fit_coding, read_catalogue
from windowshop.pipelines.steps.graph import EVENTS, SESSIONS
from windowshop.pipelines.steps.models.comparison import best_first, resample
from windowshop.pipelines.steps.models.gate.export import Traffic, save_details
from windowshop.pipelines.steps.models.gate.export_check import has_same_settings
from windowshop.pipelines.steps.models.gate.holdout import Holdout, Reading
from windowshop.pipelines.steps.models.records import DataHashes, Evaluation, Headline, ModelRecord
from windowshop.pipelines.steps.models.refresh import keep_coding, refreshed, whole_live
from windowshop.pipelines.steps.models.trials import ensure_trials, read_prices, read_split, train_trial, trial_key
from windowshop.pipelines.steps.tables import read_items, read_timeline
from windowshop.storage.errors import DataError
from windowshop.storage.redaction import redact_config
from windowshop.storage.sessions.customers import read_salt
from windowshop.storage.store.disk import file_digest, read_table, write_json
from windowshop.storage.store.history import version_of

HEADLINE_METRIC = "hit@20"


@dataclass(frozen=True)
class Trained:
    folder: Path
    reused: bool = True

    @property
    def name(self) -> str:
        return self.folder.parent.name

    @property
    def record(self) -> ModelRecord:
        return ModelRecord.of(self.folder)


def train(data: Dataset, name: str) -> Trained:
    """Make the current folder of a model. One that was trained on these sessions only takes in the catalogue."""
    registry = data.registry
    folder = _folder(data, name)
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


def trained_models(data: Dataset) -> dict[str, Trained]:
    """The configured models, all of which must come from the present split."""
    trained = {name: Trained(_folder(data, name)) for name in data.models}
    if stale := [name for name, model in trained.items() if not is_whole(model.folder)]:
        raise DataError(f"Not trained on the present data and settings: {', '.join(stale)}. Materialise that first.")
    return trained


def compare(data: Dataset) -> list[Trained]:
    """The configured models, best first. Their trials with further seeds are trained here."""
    trained = trained_models(data)
    trials = {name: ensure_trials(data, settings, name) for name, settings in data.models.items()}
    return [trained[name] for name in best_first(trials)]


def write_comparison(data: Dataset) -> dict[str, ModelRecord]:
    records = {model.name: model.record for model in compare(data)}
    write_json(Evaluation(models=records).model_dump(), data.layout.metadata("evaluation"))
    return records


def _folder(data: Dataset, name: str) -> Path:
    """Named by all that the model's training depends on, and by the catalogue that it serves."""
    key = trial_key(data, data.models[name], data.run.seed)
    return data.registry.version(name, key, current_features(data).catalogue)


def _fit(data: Dataset, name: str, folder: Path) -> None:
    split = read_split(data)
    trial = train_trial(data, data.models[name], data.run.seed, split)
    table = read_table(data.layout.table("sessions"))
    record = _record(data, name, trial, pc.max(table["time"]).as_py())
    record.placements = evaluate_placements(trial.model, split.learned_from, split.test)
    if split.published:  # its test file is never trained on
        table = table.filter(pc.not_equal(table["part"], "test"))
    live = whole_live(data.registry)
    timeline = read_timeline(data)
    prices = read_prices(data, current=True)
    sessions = Sessions.from_arrow(table, timeline).valued(data.run.objective, prices)
    holdout = Holdout.choose(table, sessions, Reading(split.catalogue, split.repeats), live)

    served = trial.model
    if data.run.hide_items or not split.published:  # or else the tested model has learned all that there is
        started = time.perf_counter()
        served = _refit(data, trial, holdout, timeline)
        record.refit_seconds = time.perf_counter() - started

    with data.registry.adding(folder) as draft:
        keep_coding(data, fit_coding(data, read_items(data), current_prices=not split.published), draft)
        holdout.save(draft, timeline, prices)
        comparable = live and has_same_settings(data.split, ModelRecord.of(live))
        Traffic.present(data).save(draft, Traffic.accepted(live).days if live and comparable else {})
        save_details(data, draft)
        if timeline:
            write_histories(draft, timeline, read_salt(data.layout))
        size = len(split.catalogue)
        dialect = Dialect(data.source.timezone, EVENTS.metadata(data.layout).types)
        sales = Sales.of(sessions, size)
        SavedModel(name, served, sessions.counts(size), record.model_dump(), sales, dialect, data.run.rules).save(draft)


def _refit(data: Dataset, trial: Trial, holdout: Holdout, timeline: Timeline | None) -> Recommender[Any]:
    """On all sessions but those that are held out."""
    table = holdout.table.filter(~holdout.held)
    start: Trial | Selected = trial
    if trial.model.refit_continues and pc.any(pc.equal(holdout.table["part"].filter(holdout.held), "train")).as_py():
        # It would carry on from a model that has seen some of them. That happens only in a small shop.
        start = select(trial.model.settings, read_split(data, table), data.run.seed)
    catalogue = read_catalogue(data, current_prices=not data.source.is_published_split)
    sessions = Sessions.from_arrow(table, timeline).valued(data.run.objective, read_prices(data, current=True))
    return start.model.refitted(sessions, catalogue, start.training)


def _record(data: Dataset, name: str, trial: Trial, until: datetime | None) -> ModelRecord:
    settings = data.models[name]
    split = SESSIONS.metadata(data.layout)
    features = current_features(data)
    config = data.source.model_dump(mode="json") | data.split.model_dump(mode="json")
    config |= data.run.model_dump(mode="json", include={"features", "seed", "hide_items"})
    test = resample({name: [trial.ranks["rank"].to_numpy()]}, trial.ranks, HEADLINE_METRIC)
    return ModelRecord(
        **dict(trial.record),
        dataset=data.name,
        protocol=split.protocol,
        split=split.hash,
        objective=data.run.objective,
        trial=trial_key(data, settings, data.run.seed),
        interval=Headline(metric=HEADLINE_METRIC, sessions=test.sessions, **asdict(test.interval(name))),
        until=until.isoformat() if until else None,
        config=redact_config(config | {"settings": settings.model_dump(mode="json")}),
        data=DataHashes(
            events=file_digest(data.layout.table("events")),
            products=file_digest(data.layout.table("products")),
            sessions=features.sessions,
            snapshot=features.snapshot,
            catalogue=features.catalogue,
        ),
        encoders=features.encoders,
        pca=features.pca,
        code=version("windowshop"),
    )
