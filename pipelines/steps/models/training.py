"""From a trial to a saved model that is fit to serve, and the configured models side by side."""

import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from windowshop.models.data.catalogue import rows_in
from windowshop.models.data.price_levels import Coding
from windowshop.models.data.succession import follow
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
from windowshop.pipelines.steps.models.gate.holdout import Holdout, News, Reading
from windowshop.pipelines.steps.models.material import Material
from windowshop.pipelines.steps.models.plan import FullTraining, Plan, earlier_training, present_plan, settle_plan
from windowshop.pipelines.steps.models.records import CarriedOn, DataHashes, Evaluation, Headline, ModelRecord, Tested
from windowshop.pipelines.steps.models.refresh import keep_coding, read_coding, refreshed, shop_as_coded, whole_live
from windowshop.pipelines.steps.models.trials import (
    Lock,
    Trials,
    ensure_trials,
    read_split,
    stored_trials,
    train_trial,
    trial_key,
)
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.errors import DataError
from windowshop.storage.redaction import redact_config
from windowshop.storage.sessions.customers import read_salt
from windowshop.storage.store.disk import file_digest, write_json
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
    """Make the current folder of a model. One that the plan has trained already only takes in the catalogue."""
    registry = data.registry
    plan = settle_plan(data)
    folder = _folder(data, plan, name)
    with registry.lock():
        reused = any(refreshed(data, found) for found in registry.folders(version_of(folder)))
    if not reused and plan.carries_on(name):
        _carry_on(data, next(filter(is_whole, registry.folders(str(plan.parent)))), folder)
    elif not reused:
        _fit(data, folder)
    registry.make_current(folder)
    return Trained(folder, reused)


def is_trained(data: Dataset, name: str) -> bool:
    """Whether the model exists for the present sessions, and for the features as they were last made."""
    try:
        return any(map(is_whole, data.registry.folders(present_plan(data).version(data, name))))
    except DataError:
        return False


def trained_models(data: Dataset) -> dict[str, Trained]:
    """The configured models, all of which must be as the present data calls for."""
    plan = present_plan(data)
    trained = {name: Trained(_folder(data, plan, name)) for name in data.models}
    if stale := [name for name, model in trained.items() if not is_whole(model.folder)]:
        raise DataError(f"Not trained on the present data and settings: {', '.join(stale)}. Materialise that first.")
    return trained


def compare(data: Dataset) -> list[Trained]:
    """The configured models, best first. Their trials with further seeds are trained here."""
    trained = trained_models(data)
    return [trained[name] for name in ranked_trials(data, earlier_training(data))]


def ranked_trials(data: Dataset, earlier: FullTraining | None, lock: Lock = nullcontext) -> dict[str, Trials]:
    """Best first, and all of one split: that of the `earlier` training, or the present one, trained where missing."""
    return best_first(
        {
            name: stored_trials(data, settings, earlier.key)
            if earlier
            else ensure_trials(data, settings, name, lock=lock)
            for name, settings in data.models.items()
        }
    )


def write_comparison(data: Dataset) -> dict[str, ModelRecord]:
    records = {model.name: model.record for model in compare(data)}
    write_json(Evaluation(models=records).model_dump(), data.layout.metadata("evaluation"))
    return records


def _folder(data: Dataset, plan: Plan, name: str) -> Path:
    """Named by all that the model's training depends on, and by the catalogue that it serves."""
    return data.registry.version(name, plan.keys[name], current_features(data).catalogue)


def _fit(data: Dataset, folder: Path) -> None:
    material = Material.read(data)
    split = read_split(data, material)
    trial = train_trial(data, data.models[folder.parent.name], data.run.seed, split)
    record = _record(data, folder, trial, material)
    record.placements = evaluate_placements(trial.model, split.learned_from, split.test)
    if split.published:  # its test file is never trained on
        material = material.filter(~material.is_part("test"))
    seen = material.is_part("train") if trial.model.refit_continues else None
    holdout = Holdout.choose(material, Reading(split.catalogue, split.repeats), whole_live(data.registry), seen)

    served = trial.model
    if data.run.hide_items or not split.published:  # or else the tested model has learned all that there is
        started = time.perf_counter()
        kept = material.filter(~holdout.held)
        start: Trial | Selected = trial
        if seen is not None and (seen & holdout.held).any():  # as after a flood of new sessions
            start = select(served.settings, read_split(data, kept), data.run.seed)
        catalogue = read_catalogue(data, current_prices=not split.published)
        served = start.model.refitted(kept.sessions, catalogue, start.training)
        record.refit_seconds = time.perf_counter() - started
    _save(data, folder, served, record, fit_coding(data, read_items(data), current_prices=not split.published), holdout)


def _carry_on(data: Dataset, parent: Path, folder: Path) -> None:
    """Items keep the parent's rows, and categories and prices its numbers. What is new comes at the end."""
    saved = SavedModel.load(parent)
    model = saved.recommender
    items = read_items(data)
    coding = read_coding(parent).extended(fit_coding(data, items, current_prices=True))
    shop = shop_as_coded(data, parent, saved, coding)
    catalogue = follow(model.catalogue, shop, saved.counts, for_training=True)
    material = Material.read(data).renumbered(rows_in(catalogue, shop.ids), len(catalogue))
    news = News.to(parent, material.table, catalogue.ids)
    holdout = Holdout.choose(material, Reading(catalogue, model.repeats), parent, news.seen(material))
    is_new = news.is_unlearned[~holdout.held]

    record = ModelRecord.model_validate(saved.record)
    days, sessions = news.since_full_training(record)
    carried_on = CarriedOn(parent=version_of(parent), new_sessions=int(is_new.sum()), days=days, sessions=sessions)
    model.seed = data.run.seed + sessions  # so that each night samples other old sessions
    started = time.perf_counter()
    model = model.carried_on(material.filter(~holdout.held).sessions, catalogue, is_new)
    changes = {"carried_on": carried_on, "refit_seconds": time.perf_counter() - started}
    record = record.model_copy(update=_provenance(data, folder.parent.name, material) | changes)
    _save(data, folder, model, record, coding, holdout)


def _save(
    data: Dataset, folder: Path, model: Recommender[Any], record: ModelRecord, coding: Coding, holdout: Holdout
) -> None:
    live = whole_live(data.registry)
    sessions = holdout.material.sessions
    size = len(model.catalogue)
    with data.registry.adding(folder) as draft:
        keep_coding(data, coding, draft)
        holdout.save(draft)
        comparable = live and has_same_settings(data.split, ModelRecord.of(live))
        Traffic.present(data).save(draft, Traffic.accepted(live).days if live and comparable else {})
        save_details(data, draft)
        if sessions.timeline:
            write_histories(draft, sessions.timeline, read_salt(data.layout))
        dialect = Dialect(data.source.timezone, EVENTS.metadata(data.layout).types)
        sales = Sales.of(sessions, size)
        name = folder.parent.name
        SavedModel(name, model, sessions.counts(size), record.model_dump(), sales, dialect, data.run.rules).save(draft)


def _record(data: Dataset, folder: Path, trial: Trial, material: Material) -> ModelRecord:
    name = folder.parent.name
    split = SESSIONS.metadata(data.layout)
    test = resample({name: [trial.ranks["rank"].to_numpy()]}, trial.ranks, HEADLINE_METRIC)
    start, end = _span(material.filter(material.is_part("test")))
    trained_until = _span(material.filter(material.is_part("train")))[1]
    return ModelRecord(
        **dict(trial.record),
        **_provenance(data, name, material),
        dataset=data.name,
        protocol=split.protocol,
        split=split.hash,
        objective=data.run.objective,
        trial=trial_key(data, data.models[name], data.run.seed),
        interval=Headline(metric=HEADLINE_METRIC, sessions=test.sessions, **asdict(test.interval(name))),
        tested=Tested(version=version_of(folder), trained_until=trained_until, start=start, end=end),
    )


def _provenance(data: Dataset, name: str, material: Material) -> dict[str, Any]:
    """The keys of a record that say what the model was made from."""
    features = current_features(data)
    config = data.source.model_dump(mode="json") | data.split.model_dump(mode="json")
    config |= data.run.model_dump(mode="json", include={"features", "seed", "hide_items"})
    return {
        "until": _span(material)[1],
        "config": redact_config(config | {"settings": data.models[name].model_dump(mode="json")}),
        "data": DataHashes(
            events=file_digest(data.layout.table("events")),
            products=file_digest(data.layout.table("products")),
            sessions=features.sessions,
            snapshot=features.snapshot,
            catalogue=features.catalogue,
        ),
        "encoders": features.encoders,
        "pca": features.pca,
        "code": version("windowshop"),
    }


def _span(material: Material) -> tuple[str | None, str | None]:
    """The times of the first session and the last."""
    times = pc.min_max(material.table["time"]).as_py()
    return times["min"] and times["min"].isoformat(), times["max"] and times["max"].isoformat()
