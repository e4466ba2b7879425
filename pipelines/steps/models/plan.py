"""Whether a run trains every model from nothing, or only carries the live one on.

A *full training* fits and tests all models on one split. The runs after it carry the best of them on with the new
sessions. The other models rest, and all figures stay those of the full training. The choice is stored, because it
depends on what was live when it was made.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.succession import regrouped
from windowshop.models.model_folder import is_whole
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Recommender
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features
from windowshop.pipelines.steps.graph import EVENTS, ITEM_FEATURES, SESSIONS, TRAINING_CODE_VERSION
from windowshop.pipelines.steps.inputs import REFIT, forgotten_keys, last_refit
from windowshop.pipelines.steps.models.comparison import best_first
from windowshop.pipelines.steps.models.gate.export import model_listing, present_listing
from windowshop.pipelines.steps.models.gate.holdout import News
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.models.refresh import whole_live
from windowshop.pipelines.steps.models.trials import SplitKey, Trials, split_key, stored_trials, trial_key
from windowshop.storage.redaction import redact_config
from windowshop.storage.sessions.summary import SplitReport
from windowshop.storage.store.disk import DamagedError, digest, read_json, read_table, write_json
from windowshop.storage.store.history import version_of

MOST_CHANGED = 0.05  # of the sessions that the live model was made from
MOST_TURNOVER = 0.5  # of the full training's sessions; more may neither come nor go
MOST_REGROUPED = 0.01  # of the events that the live model has learned


class FullTraining(BaseModel):
    key: SplitKey
    split: SplitReport
    recipe: dict[str, str]  # a hash of each thing that carrying on cannot follow, by what to say once it has changed


class Plan(BaseModel):
    inputs: str  # a hash of what it was made for
    reason: str
    full: FullTraining  # this run's, or the one that the live model descends from
    keys: dict[str, str]  # of each model's version
    parent: str | None = None  # the version that is carried on

    def version(self, data: Dataset, name: str) -> str:
        return version_of(data.registry.version(name, self.keys.get(name, "")))

    def carries_on(self, name: str) -> bool:
        return self.parent is not None and self.parent.partition("/")[0] == name


def settle_plan(data: Dataset) -> Plan:
    """The plan for the present data, which is made and stored unless the last one still holds."""
    last = stored_plan(data)
    if last and last.inputs == _inputs(data) and _is_feasible(data, last):
        return last
    live = whole_live(data.registry)
    if obstacle := next(_obstacles(data, last, live), None):
        plan = _from_nothing(data, f"Trained from nothing, because {obstacle}.")
    else:
        assert last and live
        plan = _carrying_on(data, last.full, live)
    write_json(plan.model_dump(), data.layout.metadata("plan"))
    return plan


def present_plan(data: Dataset) -> Plan:
    """As `settle_plan` left it. Until then, only a full training on the present data counts."""
    last = stored_plan(data)
    return last if last and last.inputs == _inputs(data) else _from_nothing(data, "")


def stored_plan(data: Dataset) -> Plan | None:
    path = data.layout.metadata("plan")
    with suppress(DamagedError, ValidationError):  # the next run trains from nothing, and writes it anew
        return Plan.model_validate(read_json(path)) if path.exists() else None
    return None


def earlier_training(data: Dataset) -> FullTraining | None:
    """The one that the figures come from, unless that is of the present split, or lacks some of the `seeds`."""
    plan = present_plan(data)
    return plan.full if plan.parent and _tested(data, plan.full) else None


def ask_for_full_training(data: Dataset) -> None:
    write_json({"request": secrets.token_hex(8)}, data.layout.metadata(REFIT))


def _from_nothing(data: Dataset, reason: str) -> Plan:
    full = FullTraining(key=split_key(data), split=SESSIONS.metadata(data.layout), recipe=_recipe(data))
    return Plan(inputs=_inputs(data), reason=reason, full=full, keys=_trial_keys(data))


def _carrying_on(data: Dataset, full: FullTraining, live: Path) -> Plan:
    inputs = _inputs(data)
    parent = version_of(live)
    reason = f"Carried {parent} on, because only some of the data has changed and no full training is due."
    keys = _trial_keys(data, full.key) | {live.parent.name: digest(inputs, parent)}
    return Plan(inputs=inputs, reason=reason, full=full, keys=keys, parent=parent)


def _trial_keys(data: Dataset, split: SplitKey | None = None) -> dict[str, str]:
    return {name: trial_key(data, settings, data.run.seed, split) for name, settings in data.models.items()}


def _inputs(data: Dataset) -> str:
    return digest(_trial_keys(data), forgotten_keys(data), last_refit(data), data.run.carry_on_days > 0)


def _recipe(data: Dataset) -> dict[str, str]:
    features = current_features(data)
    run = data.run.model_dump(include={"seed", "hide_items", "objective"})
    events = data.source.model_dump(mode="json", include={"events"}, exclude={"events": {"path"}})
    code = [TRAINING_CODE_VERSION, *(step.code_version for step in (EVENTS, SESSIONS, ITEM_FEATURES))]
    parts = {
        "a customer was forgotten": forgotten_keys(data),
        "`refit` asked for it": last_refit(data),
        "`models` has changed": sorted(data.models),
        "the code has changed": (code, {name: settings.code_identity() for name, settings in data.models.items()}),
        "a model's settings have changed": {name: settings.model_dump() for name, settings in data.models.items()},
        "the config has changed": (run, redact_config(events), data.split.model_dump(), features.price_levels),
        "an encoder has changed": features.encoders,
        "the PCA has changed": features.pca,
    }
    return {change: digest(part) for change, part in parts.items()}


def _tested(data: Dataset, full: FullTraining) -> dict[str, Trials]:
    """Each model's trials, or none if any is missing."""
    trials = {name: stored_trials(data, settings, full.key) for name, settings in data.models.items()}
    return trials if all(trial.is_tested for own in trials.values() for trial in own) else {}


def _is_on_disk(data: Dataset, version: str) -> bool:
    return any(map(is_whole, data.registry.folders(version)))


def _is_feasible(data: Dataset, plan: Plan) -> bool:
    if plan.parent is None:
        return True
    live = whole_live(data.registry)
    can_be_made = live is not None and version_of(live) == plan.parent
    return bool(_tested(data, plan.full)) and all(
        (can_be_made and plan.carries_on(name)) or _is_on_disk(data, plan.version(data, name)) for name in data.models
    )


def _obstacles(data: Dataset, last: Plan | None, live: Path | None) -> Iterator[str]:
    """What stands against carrying on. Take only the first: each test relies on those before it."""
    if data.source.is_published_split or data.split.protocol != "default":
        yield "a published split or protocol is for comparing models"
    if not data.run.carry_on_days:
        yield "`carry_on_days` is 0"
    if live is None:
        yield "no model is live yet"
    if last is None:
        yield "the store has no record of a full training"
    assert live and last
    yield from (change for change, now in _recipe(data).items() if last.full.recipe.get(change) != now)
    yield from _obstacles_of_models(data, last, live)
    yield from _obstacles_of_data(data, last.full, live)


def _obstacles_of_models(data: Dataset, last: Plan, live: Path) -> Iterator[str]:
    name = live.parent.name
    made = last.version(data, name)
    was_judged = any(entry.version == made for entry in data.registry.history().entries)
    was_stopped = last.parent == version_of(live) and not was_judged
    # What the gate has turned away once, the same step from the same model would most likely bring again.
    if made != version_of(live) and not was_stopped:
        yield "the last run's model is not the live one"
    if type(create(data.models[name], Catalogue.of([""]), repeats=False)).carried_on is Recommender.carried_on:
        yield f"the live model, {name}, cannot carry on"
    trials = _tested(data, last.full)
    if not (trials and all(_is_on_disk(data, last.version(data, other)) for other in data.models.keys() - {name})):
        yield "a model or a seed is missing from the last full training"
    if name != next(iter(best_first(trials))):
        yield f"the live model, {name}, was not the best in the last full training"


def _obstacles_of_data(data: Dataset, full: FullTraining, live: Path) -> Iterator[str]:
    if current_features(data).changes:
        yield "most products have changed"
    shop = present_listing(data)
    counts = read_table(live / "items.parquet", ["count"])["count"].to_numpy()
    if counts[regrouped(model_listing(live), shop)].sum() > MOST_REGROUPED * counts.sum():
        yield "products are grouped otherwise"
    table = read_table(data.layout.table("sessions"))
    news = News.to(live, table, shop.ids)
    days, added = news.since_full_training(ModelRecord.of(live))
    if news.changed_share > MOST_CHANGED:
        yield f"{news.changed_share:.0%} of the earlier sessions have changed, come late or gone"
    if days > data.run.carry_on_days:
        yield f"more days have come since the last full training than `carry_on_days` ({data.run.carry_on_days})"
    if max(added, full.split.sessions - (len(table) - added)) > MOST_TURNOVER * full.split.sessions:
        yield "the sessions that have come or gone since the last full training are more than half as many as it had"
