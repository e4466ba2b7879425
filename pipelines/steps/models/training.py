"""From a trial to a saved model that is fit to serve, and the configured models side by side."""

import time
from dataclasses import asdict, dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import pyarrow.compute as pc

from windowshop.models.data.sessions import Sessions
from windowshop.models.saved_model import SavedModel, is_whole
from windowshop.models.trial import Trial
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features, fit_coding, read_catalogue
from windowshop.pipelines.steps.graph import SESSIONS
from windowshop.pipelines.steps.models.comparison import best_first, resample
from windowshop.pipelines.steps.models.holdout import mark_sessions
from windowshop.pipelines.steps.models.records import DataHashes, Headline, ModelRecord
from windowshop.pipelines.steps.models.refresh import keep_coding, refreshed
from windowshop.pipelines.steps.models.trials import ensure_trials, read_split, train_trial, trial_key
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import file_digest, read_table, write_json
from windowshop.storage.store.registry import version_of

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
    models = {name: record.model_dump() for name, record in records.items()}
    write_json({"models": models}, data.layout.metadata("evaluation"))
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

    # A published split's test file is never trained on, so its tested model is served, unless it lacks hidden items.
    if split.published:
        table = table.filter(pc.not_equal(table["part"], "test"))
    everything = Sessions.from_arrow(table)
    current_prices = not split.published
    served = trial.model
    if data.run.hide_items or not split.published:
        started = time.perf_counter()
        served = served.refitted(everything, read_catalogue(data, current_prices=current_prices), trial.training)
        record.refit_seconds = time.perf_counter() - started

    with data.registry.adding(folder) as draft:
        SavedModel(name, served, everything.counts(len(split.catalogue)), record.model_dump()).save(draft)
        keep_coding(data, fit_coding(data, read_items(data), current_prices=current_prices), draft)
        if record.until:
            mark_sessions(table, split.catalogue.ids, draft)


def _record(data: Dataset, name: str, trial: Trial, until: datetime | None) -> ModelRecord:
    settings = data.models[name]
    split = SESSIONS.metadata(data.layout)
    features = current_features(data)
    config = data.source.model_dump(mode="json") | data.split.model_dump(mode="json")
    config |= data.run.model_dump(mode="json", include={"features", "seed", "hide_items"})
    test = resample({name: [trial.ranks["rank"].to_numpy()]}, trial.ranks["session"].to_numpy(), HEADLINE_METRIC)
    return ModelRecord(
        **dict(trial.record),
        dataset=data.name,
        protocol=split.protocol,
        split=split.hash,
        trial=trial_key(data, settings, data.run.seed),
        interval=Headline(metric=HEADLINE_METRIC, sessions=test.sessions, **asdict(test.interval(name))),
        until=until.isoformat() if until else None,
        config=config | {"settings": settings.model_dump(mode="json")},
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
