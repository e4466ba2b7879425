"""Choosing a model's settings on validation. Optuna keeps the study in a journal, so a stopped one goes on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from pydantic import ValidationError

from windowshop.models.errors import ModelError
from windowshop.pipelines.experiments.context import ExperimentContext, data_key, fault
from windowshop.pipelines.experiments.tuning.search import Space, size
from windowshop.pipelines.experiments.tuning.tuned import save_tuned, tuning_folder
from windowshop.pipelines.steps.models.comparison import best_first, validation_score
from windowshop.pipelines.steps.models.trials import Trials, ensure_trials
from windowshop.storage.store.disk import digest

RANDOM_TRIALS = 4  # before the sampler goes by what it has seen

Point = dict[str, int]  # a place in each key's list, since a value may be a list itself


@dataclass(frozen=True)
class Tried:
    changes: dict[str, Any]  # over the configured settings
    score: float | None = None
    seconds: float | None = None
    failure: str | None = None
    by_seed: Trials = field(default_factory=list)


@dataclass(frozen=True)
class Study:
    model: str
    trials: list[Tried]  # the first has the configured settings
    best: Tried


def tune(context: ExperimentContext, model: str, space: Space, budget: int, metric: str, *, grid: bool) -> Study:
    tried: dict[str, Tried] = {}  # by the settings that they come to; a repeat costs no budget

    def attempt(point: Point) -> float:
        changes = {key: space[key][point[key]] for key in space if key in point}
        try:
            key = digest(context.settings(model, changes).model_dump())
        except ValidationError as error:
            tried[digest(changes)] = Tried(changes, failure=fault(error))
            return 0
        if key not in tried:
            tried[key] = _validated(context, model, changes, metric, f"{model}, trial {len(tried) + 1}")
        return tried[key].score or 0

    attempt({})
    search = _stored_study(context, model, [space, metric, grid])
    trials = _trials(search, space, context.data.run.seed, grid=grid)
    while len(tried) < budget and (trial := next(trials, None)):
        search.tell(trial.number, attempt(trial.params), skip_if_finished=True)

    attempts = list(tried.values())
    if not (finished := {key: one.by_seed for key, one in tried.items() if not one.failure}):
        raise ModelError(f"Every trial of {model} failed. The first: {attempts[0].failure}")
    study = Study(model, attempts, tried[next(iter(best_first(finished, metric)))])
    save_tuned(context, model, study.best.changes, len(study.trials))
    return study


def _stored_study(context: ExperimentContext, model: str, search: object) -> optuna.Study:
    data = context.data_for(model)
    name = digest(data_key(data), data.run.all_seeds, context.settings(model, {}).identity(), search)
    journal = tuning_folder(context) / f"{model}.journal"
    journal.parent.mkdir(exist_ok=True)
    if journal.exists():  # a full disk can leave half a line, which Optuna would not get past
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
    storage = JournalStorage(JournalFileBackend(str(journal)))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(storage=storage, study_name=name, direction="maximize", load_if_exists=True)


def _trials(
    search: optuna.Study, space: Space, seed: int, *, grid: bool
) -> Iterator[optuna.Trial | optuna.trial.FrozenTrial]:
    """Those in the journal, an unfinished one included, and then new ones until the space has been covered."""
    places: dict[str, BaseDistribution] = {key: CategoricalDistribution(range(len(space[key]))) for key in space}
    stored = (trial for trial in search.get_trials() if trial.state != TrialState.WAITING)
    visited: list[Point] = []
    repeated = False
    for trial in stored:
        if trial.params.keys() == space.keys():  # unless it was stopped while it was being sampled
            repeated = trial.params in visited
            visited += [trial.params] * (not repeated)
            yield trial
    while len(visited) < size(space):
        # Seeded for each trial, so that a study which was stopped goes on as an undisturbed one.
        random = np.random.default_rng([seed, len(search.get_trials(deepcopy=False))])
        search.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=int(random.integers(2**32)))
        if grid or repeated:  # left to itself, the sampler would go on repeating
            points = ({key: int(random.integers(len(values))) for key, values in space.items()} for _ in count())
            search.enqueue_trial(next(point for point in points if point not in visited))
        new = search.ask(places)
        repeated = new.params in visited
        visited += [new.params] * (not repeated)
        yield new


def _validated(context: ExperimentContext, model: str, changes: dict[str, Any], metric: str, label: str) -> Tried:
    settings = context.settings(model, changes)
    try:
        trials = ensure_trials(context.data_for(model), settings, label, test=False, lock=context.trial_lock)
    except ModelError as error:
        return Tried(changes, failure=str(error))
    seconds = sum(trial.record.train_seconds for trial in trials)
    return Tried(changes, validation_score(trials, metric), seconds, by_seed=trials)
