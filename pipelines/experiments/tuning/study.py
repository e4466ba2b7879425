"""Choosing a model's settings on validation.

Each finished trial is a file, and the study itself lives in memory. Its samplers are seeded, so after a kill it asks
for the same trials again, finds them done, and goes on where it was.
"""

import logging
from dataclasses import dataclass
from typing import Any

import optuna
from pydantic import ValidationError

from windowshop.models.errors import ModelError
from windowshop.models.trial import select
from windowshop.pipelines.experiments.context import ExperimentContext, fault
from windowshop.pipelines.experiments.tuning.search import Space, size
from windowshop.pipelines.experiments.tuning.tuned import save_tuned
from windowshop.pipelines.steps.models.trials import read_split, trial_key
from windowshop.storage.store.disk import digest, read_json, write_json

RANDOM_TRIALS = 4  # before the sampler goes by what it has seen

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tried:
    changes: dict[str, Any]  # over the configured settings
    score: float | None = None
    seconds: float | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Study:
    model: str
    trials: list[Tried]  # the first has the configured settings

    @property
    def best(self) -> Tried:
        return max((trial for trial in self.trials if trial.score is not None), key=lambda trial: trial.score or 0)


def tune(context: ExperimentContext, model: str, space: Space, budget: int, metric: str, *, grid: bool) -> Study:
    tried: dict[str, Tried] = {}
    visited: set[tuple[int, ...]] = set()

    def attempt(changes: dict[str, Any]) -> float:
        try:
            key = digest(context.settings(model, changes).model_dump())
        except ValidationError as error:
            tried[digest(changes)] = Tried(changes, failure=fault(error))
            return 0
        if key not in tried:
            tried[key] = _validated(context, model, changes, metric, f"{model}, trial {len(tried) + 1}")
        return tried[key].score or 0

    # Optuna picks places in the lists, since a value may be a list itself.
    places, seed = {key: range(len(values)) for key, values in space.items()}, context.data.run.seed % 2**32
    random = optuna.samplers.RandomSampler(seed)
    guided = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)

    def objective(trial: optuna.Trial) -> float:
        point, before = tuple(trial.suggest_categorical(key, places[key]) for key in space), len(tried)
        visited.add(point)
        score = attempt({key: space[key][place] for key, place in zip(space, point, strict=True)})
        if not grid:  # a repeat costs no budget, and left to itself the guided sampler would go on repeating
            trial.study.sampler = guided if len(tried) > before else random
        return score

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GridSampler(places, seed) if grid else guided
    search = optuna.create_study(direction="maximize", sampler=sampler)
    attempt({})
    while len(tried) < budget and len(visited) < size(space):
        search.optimize(objective, n_trials=1)

    study = Study(model, list(tried.values()))
    if all(trial.failure for trial in study.trials):
        raise ModelError(f"Every trial of {model} failed. The first: {study.trials[0].failure}")
    save_tuned(context, model, study.best.changes, len(study.trials))
    return study


def _validated(context: ExperimentContext, model: str, changes: dict[str, Any], metric: str, name: str) -> Tried:
    data, settings = context.data_for(model), context.settings(model, changes)
    with context.trial_lock():
        path = data.layout.folder / "tuning" / "trials" / f"{trial_key(data, settings, data.run.seed)}.json"
        if not path.exists():
            log.info(f"training {name}")
            try:
                selected = select(settings, read_split(data), data.run.seed)
            except ModelError as error:
                return Tried(changes, failure=str(error))
            write_json({"validation": selected.validation, "seconds": selected.seconds}, path)
        record = read_json(path)
    return Tried(changes, record["validation"][metric], record["seconds"])
